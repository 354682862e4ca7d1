/* Small integer arithmetic for sizes and counts. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

static inline int64_t min_i64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max_i64(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t clamp_i64(int64_t x, int64_t least, int64_t most) { return min_i64(max_i64(x, least), most); }
/* For a >= 0 and b > 0. */
static inline int64_t cdiv_i64(int64_t a, int64_t b) { return a / b + (a % b != 0); }
static inline bool is_power_of_two(int64_t x) { return x > 0 && (x & (x - 1)) == 0; }
/* Rounded down, for x > 0. */
static inline int log2_i64(int64_t x) { return 63 - __builtin_clzll((uint64_t)x); }
/* The least power of two that is at least x, for x <= 2^62. */
static inline int64_t next_power_of_two(int64_t x) { return x <= 1 ? 1 : (int64_t)2 << log2_i64(x - 1); }
