/* The command line: what it may hold, and what it asked for. One table of options serves the parser and the help. */
#pragma once

#include "codegen/cpu/cpu.h"
#include "codegen/target/target.h"
#include "compiler/front/front.h"

typedef struct Job Job;

typedef enum {
    COMMAND_BUILD = 1 << 0,
    COMMAND_RUN = 1 << 1,
    COMMAND_EMIT = 1 << 2,
    COMMAND_OPT = 1 << 3,
    COMMAND_CHECK = 1 << 4,
    COMMAND_EXPLAIN = 1 << 5,
    COMMAND_VERIFY = 1 << 6,
    COMMAND_BENCH = 1 << 7,
    COMMAND_TUNE = 1 << 8,
    COMMANDS_ALL = (1 << 9) - 1,
    COMMANDS_WITH_FOR = COMMAND_BUILD | COMMAND_EMIT,
    COMMANDS_THAT_TIME = COMMAND_BENCH | COMMAND_TUNE,
    COMMANDS_WITH_VALUES = COMMAND_RUN | COMMAND_EXPLAIN | COMMAND_VERIFY | COMMANDS_THAT_TIME,
} CommandBit;

typedef struct {
    const char *name;
    CommandBit bit;
    bool (*run)(Job *job); // False after an error.
    const char *operands, *summary, *description, *example;
} Command;

/* What `--target` names: the things that can run a kernel. */
typedef enum { ENGINE_CUDA, ENGINE_CPU, ENGINE_METAL, ENGINE_INTERP, ENGINE_SIM, NUM_ENGINES } Engine;
typedef enum { EMIT_AST, EMIT_INTERFACE, EMIT_IR, EMIT_LLVM, EMIT_PTX, EMIT_METAL } EmitKind;

typedef struct {
    const Command *command;
    const char *file;
    StringList values; // Each has the form NAME=VALUE.
    FrontOptions front;
    StringList disabled, passes;
    unsigned engines;   // Bit n for Engine n; 0 for the command's default.
    const Target *arch; // NULL for the command's default.
    CpuModel cpu;
    EmitKind emit;
    const char *after, *depfile, *function, *output, *prefix, *save, *tuning;
    double seconds; // That `tune` may search for.
    bool no_optional_passes, unchecked, strict, shared, stats, help;
} Options;

/* Reads the words after the command's name. False after an error. */
bool options_parse(Options *options, const Command *command, char *const *words, Diagnostics *diags);
void options_print_help(Text *out, const Command *command);

const char *engine_name(Engine engine);
static inline bool options_name_engine(const Options *options, Engine engine) { return options->engines >> engine & 1; }
