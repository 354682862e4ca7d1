/* Scalar types, and their values as bits. */
#pragma once

#include "support/text.h"

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    TYPE_BOOL,
    TYPE_I8,
    TYPE_I16,
    TYPE_I32,
    TYPE_I64,
    TYPE_U8,
    TYPE_U16,
    TYPE_U32,
    TYPE_U64,
    TYPE_F16,
    TYPE_BF16,
    TYPE_F32,
    TYPE_F64,
} Type;
enum { NUM_TYPES = TYPE_F64 + 1 };

/* A scalar of a known type. A signed integer is sign-extended; everything else is zero-extended; a bool is 0 or 1. */
typedef uint64_t Bits;

const char *type_name(Type type);
bool type_from_name(const char *name, Type *type);
int type_bytes(Type type); // In memory; a bool takes one.

static inline bool type_is_float(Type type) { return type >= TYPE_F16; }
static inline bool type_is_integer(Type type) { return type >= TYPE_I8 && type <= TYPE_U64; }
static inline bool type_is_signed(Type type) { return type >= TYPE_I8 && type <= TYPE_I64; }
static inline bool type_is_unsigned(Type type) { return type >= TYPE_U8 && type <= TYPE_U64; }
/* The type that arithmetic on `type` happens in: i32 for small integers, f32 for small floats. */
Type type_widened(Type type);

/* Keeps the bits that the type has, and extends them as `Bits` requires. */
Bits bits_wrap(Type type, uint64_t raw);
Bits bits_from_double(Type float_type, double value); // To nearest, ties to even.
double bits_to_double(Type type, Bits bits);
/* The language's cast: integers wrap, floats round to nearest, float to integer truncates and saturates. */
Bits bits_convert(Type to, Type from, Bits bits);
Bits bits_least(Type type);    // −inf for a float.
Bits bits_greatest(Type type); // +inf for a float.
Bits bits_largest_finite(Type float_type);

Bits bits_load(Type type, const void *address);
void bits_store(Type type, void *address, Bits bits);
/* The shortest text that reads back as the same value. A float always has a point, an exponent, `inf` or `nan`. */
void bits_print(Text *out, Type type, Bits bits);
