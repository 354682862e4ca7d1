/* What Metal forbids and clang's C++ for OpenCL accepts. Section numbers are those of the Metal Shading Language
 * Specification. A kernel's parameters are signature.h's to check. */
#pragma once

#include "stand_in/tokens.h"

/* The first breach, or NULL. */
const char *rules_check(Arena *arena, const Token *tokens);
