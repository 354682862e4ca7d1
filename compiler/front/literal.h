/* Numbers that have no type yet. A literal, or a constant made of literals, is exact (an integer) or a double until it
 * meets a type, so `x * (1.0 / 3.0)` is as precise as x. */
#pragma once

#include "compiler/ir/ops.h"
#include "compiler/ir/type.h"

typedef struct {
    Type type; // What it is alone: bool, i64 or f32.
    union {
        __int128 integer; // A bool too.
        double real;
    };
} Literal;

static inline Literal literal_integer(__int128 integer) { return (Literal){.type = TYPE_I64, .integer = integer}; }
static inline Literal literal_float(double real) { return (Literal){.type = TYPE_F32, .real = real}; }
static inline Literal literal_bool(bool truth) { return (Literal){.type = TYPE_BOOL, .integer = truth}; }
/* The literal that equals a typed value. */
Literal literal_from_bits(Type type, Bits bits);

/* Reads `true`, `false`, or a number with an optional sign. False if the text is none, or is beyond every type. */
bool literal_from_text(const char *text, Literal *literal);
const char *literal_text(Arena *arena, Literal literal);

double literal_real(Literal literal);
/* Whether the type's range holds it. Rounding is allowed; overflow is not. */
bool literal_fits(Literal literal, Type type);
/* As a cast converts it. */
Bits literal_convert(Literal literal, Type type);

/* Applies an elementwise op, in floating point if the op or any operand asks for that. False if an integer is
 * divided by zero, or overflows 128 bits. */
bool literal_fold(OpKind kind, const Literal *operands, Literal *result);
