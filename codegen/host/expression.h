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

typedef enum { FOR_BOOL = 1, FOR_SIGNED = 2, FOR_UNSIGNED = 4, FOR_FLOAT = 8 } TypeClass;
enum { FOR_INTEGER = FOR_SIGNED | FOR_UNSIGNED, FOR_ALL = FOR_BOOL | FOR_INTEGER | FOR_FLOAT };

/* The body of a function of a, b and c. $T is their type, $U its unsigned twin, $W its width, and $f libm's suffix.
 * A float op with no row is libm's function of the same name. */
typedef struct {
    OpKind kind;
    unsigned types;
    const char *body;
} Recipe;

typedef struct Helpers Helpers;

/* Where a dialect differs from C. It has C's names for integer types, but no macros for their limits. */
typedef struct {
    const Recipe *recipes; // They come before C's. The last has no body.
    const char *(*bitcast_body)(Arena *arena, Type to);
    /* From a 16-bit float to f32, or to one from any other type. */
    Expression (*cast_16_bits)(Helpers *helpers, Type to, Type from, Expression x);
} ExpressionDialect;

/* The definitions that the file's expressions need. Start the first two fields with an arena. */
struct Helpers {
    Text text;
    Map defined;
    const ExpressionDialect *dialect; // NULL for C.
};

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
Expression c_plain_cast(Arena *arena, Type to, Expression x);
Expression c_bitcast(Helpers *helpers, Type to, Type from, Expression x);
/* Calls a function named like `f32_WORD_i32`, with a recipe's body. */
Expression c_convert_by_helper(Helpers *helpers, Type to, Type from, const char *word, const char *body, Expression x);
/* For an op whose operands all have this type. */
Expression c_arithmetic(Helpers *helpers, OpKind kind, Type type, const Expression *operands, Overflow overflow);
Expression c_elementwise(Helpers *helpers, const Op *op, const Expression *operands, Overflow overflow);
/* Between a scalar or an array and the uint64_t that carries it. */
const char *c_to_slot(Helpers *helpers, const Value *value, Expression x);
const char *c_scalar_from_slot(Helpers *helpers, Type type, const char *slot);
