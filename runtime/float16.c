/* Conversions for the two 16-bit float formats, which differ only in how many bits the fraction has. */
#include "runtime/kiln.h"

#include <math.h>

enum { F16_FRACTION_BITS = 10, BF16_FRACTION_BITS = 7, SIGN_BIT = 0x8000 };

static int infinity_bits(int fraction_bits) { return SIGN_BIT - (1 << fraction_bits); }
/* Of the normal numbers. */
static int least_exponent(int fraction_bits) { return 2 - (1 << (14 - fraction_bits)); }

static uint16_t narrow(double value, int fraction_bits) {
    int sign = signbit(value) ? SIGN_BIT : 0, infinity = infinity_bits(fraction_bits);
    if (!isfinite(value))
        return (uint16_t)(sign | infinity | (isnan(value) ? 1 << (fraction_bits - 1) : 0));
    int least = least_exponent(fraction_bits), exponent = value == 0 || ilogb(value) < least ? least : ilogb(value);
    // The leading 1 of a normal number, and a carry from rounding, both add to the exponent's field.
    int bits = ((exponent - least) << fraction_bits) + (int)nearbyint(ldexp(fabs(value), fraction_bits - exponent));
    return (uint16_t)(sign | (bits < infinity ? bits : infinity));
}

static float widen(uint16_t bits, int fraction_bits) {
    int magnitude = bits & (SIGN_BIT - 1), infinity = infinity_bits(fraction_bits);
    int scale = magnitude >> fraction_bits ? (magnitude >> fraction_bits) - 1 : 0;
    float value = magnitude > infinity ? NAN : INFINITY;
    if (magnitude < infinity)
        value = ldexpf((float)(magnitude - (scale << fraction_bits)),
                       scale + least_exponent(fraction_bits) - fraction_bits);
    return bits & SIGN_BIT ? -value : value;
}

kiln_f16 kiln_to_f16(double value) { return narrow(value, F16_FRACTION_BITS); }

kiln_bf16 kiln_to_bf16(double value) { return narrow(value, BF16_FRACTION_BITS); }

float kiln_from_f16(kiln_f16 bits) { return widen(bits, F16_FRACTION_BITS); }

float kiln_from_bf16(kiln_bf16 bits) { return widen(bits, BF16_FRACTION_BITS); }
