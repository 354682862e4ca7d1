/* For the schedules that rebuild a nest of loops in another order, with tables in scratch between its phases.
 *
 * A cursor stands in the new code, where some of the old loops have an index. Asked for an old value, it reads that
 * from its table if it has one, and otherwise computes it anew. */
#pragma once

#include "codegen/schedule/survey/survey.h"

/* Some neighbouring indices of an old loop. Their *places* count from 0. */
typedef struct {
    const Op *loop;
    Value *first, *count;
    Value *last; // If it is set, the places past this index repeat it.
} Part;

/* An element for each place of `minor`, and of `major` unless that is NULL. */
typedef struct {
    Value *array;
    const Op *major, *minor;
    Value *pitch;
} Table;

typedef struct {
    const Survey *s;
    const Op *nest;  // What is defined outside it stays as it is.
    Builder scratch; // Where tables are declared.
    int64_t scratch_bytes;
    Map tables;             // From an old value to its Table.
    const Dependence *deps; // With `overruns`: of the old nest.
    const Op *overruns;     // A loop that the new code may take outside its range, so that its loads need guards.
} Rebuild;

typedef struct Cursor Cursor;
struct Cursor {
    Rebuild *rebuild;
    const Cursor *outer;
    Builder b;
    Map values; // From old values to new ones, and from old loops to their places.
};

/* Whether a cursor could compute all that `op` uses, and `op` itself: those only read what the grid does not write. */
bool can_rebuild(const Survey *s, const Op *nest, const Op *op);

Cursor cursor_at(const Cursor *outer, Builder b);
/* Builds a loop over 0..count, and returns a cursor in it. */
Cursor cursor_loop(Cursor *c, OpKind kind, Value *count, Layout layout, const char *name);
/* The same over a part's places, where its old loop has an index. */
Cursor cursor_enter(Cursor *c, OpKind kind, Part part, Layout layout);
static inline Op *cursor_owner(const Cursor *c) { return c->b.region->owner; }
/* In the old loop itself, narrowed to a part: gives it its place. */
void cursor_resume(Cursor *c, Part part);
Value *cursor_value(Cursor *c, Value *old);
/* Adds a copy of an old accumulator to the cursor's `reduce`, and returns its total. It also drops the terms that
 * `live` does not hold for, unless that is NULL, and is relative to no maximum. */
Value *cursor_accumulate(Cursor *c, const Op *accumulator, Value *live);

Part part_whole(Builder *b, const Op *loop);
/* The n-th run of `size` indices in first..end. */
Part part_nth(Builder *b, const Op *loop, Value *first, Value *end, Value *n, Value *size);
/* Confines the old loop to the part. */
void part_narrow(Part part, Op *loop);

Table *table_create(Rebuild *rebuild, Type type, const Op *major, const Op *minor, Value *pitch, int64_t elements);
Value *table_load(Cursor *c, const Table *table);
void table_store(Cursor *c, const Table *table, Value *value);
/* Stores an old value, which cursors read from the table from now on. */
void table_keep(Cursor *c, Table *table, Value *old);

static inline bool has_many_registers(const Target *target) { return target->simd_registers >= 32; }
static inline Layout lanes_layout(const Target *target, int vectors) {
    return (Layout){.vector = 1, .spread = target->simd_lanes, .spacing = 1, .repeat = vectors};
}
static inline Layout slots_layout(int slots) {
    return (Layout){.vector = 1, .spread = 1, .spacing = 1, .repeat = slots};
}
static inline Monoid monoid_of(const Op *accumulator) { return (Monoid)op_attr(accumulator, ATTR_MONOID, 0); }
