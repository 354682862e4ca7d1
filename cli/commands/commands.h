/* The subcommands, each in the file of its name. */
#pragma once

#include "cli/compile/load.h"

extern const Command command_build, command_run, command_emit, command_opt, command_check, command_explain,
    command_verify, command_bench, command_tune;
