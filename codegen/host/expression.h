/* The IR's scalars and arithmetic as C expressions. Where C's operator means something else, as `+` does when it
 * overflows, the expression calls a small function that is defined once in the file. */
#pragma once

#include "compiler/ir/ir.h"

/* From the tightest. */
typedef enum { LEVEL_ATOM, LEVEL_NOT, LEVEL_COMPARISON, LEVEL_AND, LEVEL_ANY } Level;

typedef struct {
    const char *text;
    Level level;
} Expression;

/* The definitions that the file's expressions need. Start both fields with an arena. */
typedef struct {
    Text text;
    Map defined;
} Helpers;

typedef enum {
    OVERFLOW_WRAPS,
    OVERFLOW_STICKS, // In i64 arithmetic it gives INT64_MIN, and so does an operand of INT64_MIN.
} Overflow;

const char *c_type(Type type);
/* As in KILN_F32: the prefix, then the word in capitals. */
const char *c_enumerator(Arena *arena, const char *prefix, const char *word);
const char *c_string(Arena *arena, const char *string);
/* Makes any text safe in a `//` comment. */
const char *c_comment(Arena *arena, const char *string);

static inline Expression c_atom(const char *text) { return (Expression){text, LEVEL_ATOM}; }
/* In parentheses if it binds more loosely than `loosest`. */
const char *c_operand(Arena *arena, Expression x, Level loosest);

Expression c_constant(Helpers *helpers, Type type, Bits bits);
Expression c_elementwise(Helpers *helpers, const Op *op, const Expression *operands, Overflow overflow);
/* Between a scalar or an array and the uint64_t that carries it. */
const char *c_to_slot(Helpers *helpers, const Value *value, Expression x);
const char *c_scalar_from_slot(Helpers *helpers, Type type, const char *slot);
