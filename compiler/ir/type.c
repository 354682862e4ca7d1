#include "compiler/ir/type.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    int bytes;
} types[NUM_TYPES] = {
    {"bool", 1}, {"i8", 1},  {"i16", 2}, {"i32", 4},  {"i64", 8}, {"u8", 1},  {"u16", 2},
    {"u32", 4},  {"u64", 8}, {"f16", 2}, {"bf16", 2}, {"f32", 4}, {"f64", 8},
};

const char *type_name(Type type) { return types[type].name; }

int type_bytes(Type type) { return types[type].bytes; }

bool type_from_name(const char *name, Type *type) {
    for (int i = 0; i < NUM_TYPES; i++)
        if (strcmp(types[i].name, name) == 0) {
            *type = (Type)i;
            return true;
        }
    return false;
}

Type type_widened(Type type) {
    if (type == TYPE_BOOL || type_bytes(type) >= 4)
        return type;
    return type_is_float(type) ? TYPE_F32 : TYPE_I32;
}

Bits bits_wrap(Type type, uint64_t raw) {
    if (type == TYPE_BOOL)
        return (raw & 0xff) != 0;
    int spare = 64 - 8 * type_bytes(type);
    return type_is_signed(type) ? (Bits)((int64_t)(raw << spare) >> spare) : raw << spare >> spare;
}

/* The two 16-bit floats differ only in where the exponent ends. */
static int fraction_bits(Type half) { return half == TYPE_F16 ? 10 : 7; }
static int exponent_bias(Type half) { return half == TYPE_F16 ? 15 : 127; }
static Bits half_infinity(Type half) { return (Bits)(2 * exponent_bias(half) + 1) << fraction_bits(half); }

/* For an exponent from -1022 to 1023. Many times faster than ldexp. */
static double power_of_two(int exponent) { return bits_to_double(TYPE_F64, (Bits)(exponent + 1023) << 52); }

static Bits half_from_double(Type half, double value) {
    int fraction = fraction_bits(half), least_exponent = 1 - exponent_bias(half);
    Bits sign = signbit(value) ? 0x8000 : 0, infinity = half_infinity(half);
    if (isnan(value))
        return sign | infinity | (Bits)1 << (fraction - 1);
    if (isinf(value))
        return sign | infinity;
    int exponent = fabs(value) < power_of_two(least_exponent) ? least_exponent : ilogb(value);
    // The rounded significand's leading bit, and any carry out of it, add into the exponent field.
    Bits significand = (Bits)nearbyint(fabs(value) * power_of_two(fraction - exponent));
    Bits magnitude = ((Bits)(exponent - least_exponent) << fraction) + significand;
    return sign | (magnitude < infinity ? magnitude : infinity);
}

static double half_to_double(Type half, Bits bits) {
    int fraction = fraction_bits(half);
    Bits magnitude = bits & 0x7fff, one = (Bits)1 << fraction;
    int exponent = (int)(magnitude >> fraction);
    double value;
    if (magnitude >= half_infinity(half))
        value = magnitude == half_infinity(half) ? INFINITY : NAN;
    else if (exponent == 0)
        value = (double)magnitude * power_of_two(1 - exponent_bias(half) - fraction);
    else
        value = (double)(one | (magnitude & (one - 1))) * power_of_two(exponent - exponent_bias(half) - fraction);
    return bits & 0x8000 ? -value : value;
}

Bits bits_from_double(Type float_type, double value) {
    if (float_type == TYPE_F64)
        return bits_load(TYPE_F64, &value);
    if (float_type == TYPE_F32)
        return bits_load(TYPE_F32, &(float){(float)value});
    return half_from_double(float_type, value);
}

double bits_to_double(Type type, Bits bits) {
    if (type == TYPE_F32) {
        float value;
        memcpy(&value, &(uint32_t){(uint32_t)bits}, sizeof value);
        return value;
    }
    if (type == TYPE_F64) {
        double value;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    if (type_is_float(type))
        return half_to_double(type, bits);
    return type_is_signed(type) ? (double)(int64_t)bits : (double)bits;
}

Bits bits_least(Type type) {
    if (type_is_float(type))
        return bits_from_double(type, -INFINITY);
    return type_is_signed(type) ? ~bits_greatest(type) : 0;
}

Bits bits_greatest(Type type) {
    if (type_is_float(type))
        return bits_from_double(type, INFINITY);
    return type == TYPE_BOOL ? 1 : UINT64_MAX >> (64 - 8 * type_bytes(type) + type_is_signed(type));
}

Bits bits_largest_finite(Type float_type) { return bits_greatest(float_type) - 1; }

static Bits integer_from_double(Type to, double value) {
    if (isnan(value))
        return 0;
    if (value <= bits_to_double(to, bits_least(to)))
        return bits_least(to);
    if (value >= bits_to_double(to, bits_greatest(to)))
        return bits_greatest(to);
    return type_is_signed(to) ? (Bits)(int64_t)value : (Bits)value;
}

/* Bits that a double would round away are folded into one sticky bit, so that narrowing it rounds only once. */
static Bits float_from_integer(Type to, Type from, Bits bits) {
    bool negative = type_is_signed(from) && (int64_t)bits < 0;
    uint64_t magnitude = negative ? -bits : bits;
    if (to != TYPE_F64 && magnitude >> DBL_MANT_DIG && magnitude & 0x7ff)
        magnitude = (magnitude & ~(uint64_t)0x7ff) | 0x800;
    return bits_from_double(to, negative ? -(double)magnitude : (double)magnitude);
}

Bits bits_convert(Type to, Type from, Bits bits) {
    if (to == from)
        return bits;
    if (to == TYPE_BOOL)
        return bits_to_double(from, bits) != 0;
    if (!type_is_float(from))
        return type_is_float(to) ? float_from_integer(to, from, bits) : bits_wrap(to, bits);
    double value = bits_to_double(from, bits);
    return type_is_float(to) ? bits_from_double(to, value) : integer_from_double(to, value);
}

/* Every host that Kiln runs on is little-endian. */
/* A constant size makes each copy one instruction. */
static inline void copy_element(void *to, const void *from, Type type) {
    switch (type_bytes(type)) {
    case 1: memcpy(to, from, 1); break;
    case 2: memcpy(to, from, 2); break;
    case 4: memcpy(to, from, 4); break;
    default: memcpy(to, from, 8);
    }
}

Bits bits_load(Type type, const void *address) {
    uint64_t raw = 0;
    copy_element(&raw, address, type);
    return bits_wrap(type, raw);
}

void bits_store(Type type, void *address, Bits bits) { copy_element(address, &bits, type); }

static void print_float(Text *out, Type type, Bits bits) {
    double value = bits_to_double(type, bits);
    if (!isfinite(value)) {
        text_puts(out, isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
        return;
    }
    // Starting at the number of whole digits writes 100.0 rather than 1e+02.
    int digits = fabs(value) >= 1 && fabs(value) < 1e15 ? (int)log10(fabs(value)) + 1 : 1;
    char spelled[32];
    do
        snprintf(spelled, sizeof spelled, "%.*g", digits++, value);
    while (digits <= DBL_DECIMAL_DIG && bits_from_double(type, strtod(spelled, NULL)) != bits);
    text_printf(out, "%s%s", spelled, strpbrk(spelled, ".e") ? "" : ".0");
}

void bits_print(Text *out, Type type, Bits bits) {
    if (type == TYPE_BOOL)
        text_puts(out, bits ? "true" : "false");
    else if (type_is_float(type))
        print_float(out, type, bits);
    else if (type_is_signed(type))
        text_printf(out, "%" PRId64, (int64_t)bits);
    else
        text_printf(out, "%" PRIu64, bits);
}
