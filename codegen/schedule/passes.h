/* The scheduler's passes, in the order of passes.def. Each returns whether it changed the function. */
#pragma once

#include "codegen/target/target.h"
#include "compiler/ir/ir.h"
