/* An integer as a constant plus multiples of other values, such as 2·i + N − 1. The equality holds modulo 2^64. */
#pragma once

#include "compiler/ir/builder.h"

enum { AFFINE_MAX_TERMS = 12 };

typedef struct {
    Value *value;
    int64_t factor; // Never 0.
} AffineTerm;

typedef struct {
    int64_t constant;
    int num_terms;
    AffineTerm terms[AFFINE_MAX_TERMS];
} Affine;

/* Looks through i64 sums, differences, and products with constants. Anything else is a term of its own. */
Affine affine_of(Value *value);
/* sum += factor · other. False, with `sum` unspecified, if the terms do not fit or a factor overflows. */
bool affine_add(Affine *sum, const Affine *other, int64_t factor);
/* 0 if the value is no term. */
int64_t affine_factor(const Affine *affine, const Value *value);
Value *build_affine(Builder *b, const Affine *affine);
