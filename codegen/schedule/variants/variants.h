/* The variants of one grid: copies of it, each with its own layouts, in a chain of host `if`s. The first whose
 * condition holds runs, and the last must need none. */
#pragma once

#include "codegen/schedule/survey/contiguity.h"
#include "codegen/schedule/survey/survey.h"

/* That the loops of a nest may multiply up to. */
enum { MAX_SLOTS = 128 };

/* What a variant assumes of its vector accesses. */
typedef enum {
    FLAVOUR_WHOLE,  // Arrays, rows and ranges all start on a vector.
    FLAVOUR_RAGGED, // Only the arrays do. Tiles are shifted to suit each row, and its ends move an element at a time.
    FLAVOUR_SCALAR, // Nothing.
} Flavour;

typedef struct {
    const Survey *original;
    Builder head; // For conditions: before the whole chain.
    Builder next; // Where the next variant goes.
    bool complete;
} Variants;

/* A variant being made. */
typedef struct {
    Survey survey; // Of its own copy of the grid.
    Flavour flavour;
    Value *condition;
    int threads, cluster;
    Text description; // For `explain`, and the launcher's comments.
} Variant;

Variants variants_start(const Survey *original);
/* False if no launch could reach it. Otherwise the caller gives layouts to the axes and the team loops of its copy,
 * sets its threads, and calls variant_finish. */
bool variant_start(Variants *variants, Variant *variant, Flavour flavour, Value *condition);
/* Gives the other loops their layouts and the accesses their vectors, and adds what those need to the condition. */
void variant_finish(Variants *variants, Variant *variant);
/* Makes a finished grid that stands at `next` the chain's next link. */
void variants_append(Variants *variants, Op *grid, Value *condition);
/* Removes the original grid. */
void variants_finish(Variants *variants);
/* Keeps it instead. The chain must be empty. */
void variants_abandon(Variants *variants);

/* Whether a flavour could run, and could take a launch that the flavours before it leave, with this vector on this
 * loop of the original. */
bool flavour_is_useful(const Survey *s, const Op *loop, int vector, Flavour flavour);

/* Makes a grid the `else` of a new host `if`, and returns a cursor in the other branch. */
Builder add_alternative(Op *grid, Value *condition);

/* Conditions, built at the head. */
Value *variants_always(Variants *variants);
Value *variants_extent_at_most(Variants *variants, const Op *loop, int64_t most);
Value *variants_points_at_most(Variants *variants, int64_t most);
Value *variants_extent_exceeds(Variants *variants, const Op *loop, int64_t most);
Value *variants_points_exceed(Variants *variants, int64_t most);
Value *variants_both(Variants *variants, Value *a, Value *b);
