/* What the files of the Metal emitter share. Scalar code and control flow are the host emitter's. */
#pragma once

#include "codegen/host/body.h"

/* Metal's name for an integer type or f32, to which a vector's length can be added. A bool is kept in a byte, and a
 * 16-bit float as its bits. */
const char *metal_stored_type(Type type);

// ---- scalar.c

extern const ExpressionDialect metal_expressions;

// ---- access.c

void metal_scratch(Body *b, const Op *op);
void metal_read(Body *b, const Op *op);
void metal_write(Body *b, const Op *op);
void metal_update(Body *b, const Op *op);

// ---- collective.c

void metal_shuffle(Body *b, const Op *op, bool lanes_are_renumbered);
void metal_barrier(Body *b, const Op *op);

// ---- matrix.c

/* Defines `kiln_lane` and `metal_lane`, which turn one numbering into the other. The ops need Kiln's in `lane`. */
void metal_define_lanes(Body *b);
void metal_load_matrix(Body *b, const Op *op);
void metal_mma(Body *b, const Op *op);
Expression metal_pack(Body *b, const Op *op);
void metal_unpack(Body *b, const Op *op);
