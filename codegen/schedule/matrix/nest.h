/* A grid as the matrix unit sees it: one loop takes the unit's rows, and some sums are matrix products.
 *
 *   grid h, i, d {                        i: the rows
 *     reduce j {                          j: the columns of the first product, and the depth of the second
 *       s = reduce e { q[i,e] * k[j,e] }  e: the depth of the first
 *       accumulate bf16(s) * v[j,d]       d: the columns of the second
 *
 * Columns and depths all spread over a quad, the four lanes that share a row. So no value may vary with two such loops,
 * but for a contraction's terms, which never exist, and its operands, which are staged in shared memory. Every other
 * loop either spreads over the quad too, or takes one index at a time in the whole block. */
#pragma once

#include "codegen/schedule/survey/dependence.h"
#include "codegen/schedule/survey/layout.h"
#include "compiler/ir/matrix.h"

enum { QUAD_LANES = 4 };

typedef struct Sheet Sheet;

typedef struct {
    Value *value;    // An f16, bf16 or i8.
    bool is_staged;  // Otherwise each thread computes its own part in registers.
    Sheet *sheet;    // Where it is staged: see staging.h.
    bool transposed; // The sheet's lines do not run along the depth.
} Factor;

typedef struct {
    Factor left, right; // Only the left one varies with the rows, and only the right one with the columns.
    bool negated;
} Product;

/* An `accumulate` whose term is a sum of products. */
typedef struct {
    Op *op, *depth, *columns;
    VEC(Product) products;
    bool is_filtered; // It may leave out an index of the depth for all rows, between two that it takes.
} Contraction;

typedef struct {
    Op *grid, *rows;
    Arena *arena;
    Dependence deps;
    OpList axes;
    OpList loops; // All the parallel ones, in the order of a walk.
    VEC(Contraction) contractions;
    Map quads, slices, needed;
} Nest;

/* Of a grid whose `grid`s are exactly its axes. Returns NULL, or why these rows do not suit the matrix unit. */
const char *nest_analyse(Nest *nest, Op *grid, Op *rows, Arena *arena);
/* Whether it has the form of a contraction, whatever its factors vary with. */
bool op_sums_products(Op *op, Arena *arena);
/* NULL if the op is none. */
Contraction *nest_contraction(const Nest *nest, const Op *op);
bool nest_holds_contraction(const Nest *nest, const Op *op);

static inline bool nest_is_quad(const Nest *nest, const Op *loop) { return map_get(&nest->quads, loop) != NULL; }
bool nest_is_columns(const Nest *nest, const Op *loop);
/* The bytes of a factor of the contractions over this loop; 0 if there are none. */
int nest_depth_bytes(const Nest *nest, const Op *loop);
/* Whether threads compute the op in registers: all but what only serves staged factors and contractions' terms. */
static inline bool nest_needs(const Nest *nest, const Op *op) { return map_get(&nest->needed, op) != NULL; }
/* Whether a loop's range differs from row to row. */
static inline bool nest_is_ragged(const Nest *nest, const Op *loop) {
    return loop != nest->rows && op_is_within(loop, nest->rows) &&
           dependence_of_range(&nest->deps, loop) & loop_bit(&nest->deps, nest->rows);
}
static inline bool nest_host_knows_range(const Nest *nest, const Op *loop) {
    return !value_is_inside(loop_lo(loop), nest->grid) && !value_is_inside(loop_hi(loop), nest->grid);
}
/* Whether an end of a range rises by 0 or 1 from each row to the next. */
bool nest_end_creeps(Nest *nest, Value *end);
/* Whether a value that `user` takes is a slice, and the same for all of a block's threads. */
bool nest_is_uniform(Nest *nest, Value *value, const Op *user);
/* Whether one tile covers a loop of constant range. */
bool nest_is_whole(const Nest *nest, const Op *loop);

// ---- slices.c. A slice is a value that any thread can compute at any indices: arithmetic, and loads of arrays that
// the grid does not write. Such a load tests its own indices. Its predicate is ignored, since what a load gives where
// that is false is either not used or follows a fault.

bool value_is_slice(Nest *nest, Value *value);
/* The loops that a value varies with; for a slice, regardless of predicates. */
LoopSet value_loops(Nest *nest, Value *value);
static inline bool value_spans(Nest *nest, Value *value, const Op *loop) {
    return (value_loops(nest, value) & loop_bit(&nest->deps, loop)) != 0;
}
OpList slice_loads(const Nest *nest, Value *value);
/* Whether two slices are equal once the index of each loop in `a_loops` stands for that of its like in `b_loops`. */
bool slices_match(const Nest *nest, Value *a, Op *const a_loops[2], Value *b, Op *const b_loops[2]);
