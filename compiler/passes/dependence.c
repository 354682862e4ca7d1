#include "compiler/passes/dependence.h"

#include "compiler/ir/memory.h"
#include "compiler/passes/regions.h"

static void add_values(Map *set, const ValueList *values) {
    VEC_FOR(value, values)
        map_put(set, *value, *value);
}

static bool mark_late(Dependence *d, Op *op) {
    bool late = false;
    VEC_FOR(use, &op->operands)
        late |= value_is_late(d, (*use)->value);
    VEC_FOR(region, &op->regions)
        FOR_OPS(inner, *region)
            late |= mark_late(d, inner);
    if (late) {
        map_put(&d->late, op, op);
        add_values(&d->late, &op->results);
    }
    return late;
}

Dependence dependence_between(Arena *arena, Op *first, Op *second) {
    Dependence d = {first, second, {.arena = arena}};
    add_values(&d.late, &first->results);
    Op *op = first;
    do {
        op = op->next;
        mark_late(&d, op);
    } while (!op_is_within(second, op));
    return d;
}

/* What the ops that are to move use. */
typedef struct {
    Map values;
    ValueList arrays;
} Needs;

static void add_needs(Needs *needs, const Op *op) {
    if (op_has(op, READS) && !map_get(&needs->values, access_array(op)))
        VEC_PUSH(needs->values.arena, &needs->arrays, access_array(op));
    VEC_FOR(use, &op->operands)
        map_put(&needs->values, (*use)->value, (*use)->value);
    VEC_FOR(region, &op->regions)
        FOR_OPS(inner, *region)
            add_needs(needs, inner);
}

static bool is_needed(const Needs *needs, const Op *op) {
    VEC_FOR(result, &op->results)
        if (map_get(&needs->values, *result))
            return true;
    return false;
}

const char *dependence_find_inputs(const Dependence *d, OpList *inputs) {
    Arena *arena = d->late.arena;
    Needs needs = {.values.arena = arena};
    add_needs(&needs, d->second);
    for (Op *op = d->second->prev; op != d->first; op = op->prev) {
        VEC_FOR(array, &needs.arrays)
            if (op_may_write(op, *array))
                return arena_printf(arena, "'%s' is written between them", (*array)->name ? (*array)->name : "scratch");
        if (op_is_late(d, op) || !is_needed(&needs, op))
            continue;
        if (!op_only_computes(op))
            return "it needs a statement between them that cannot move";
        add_needs(&needs, op);
        VEC_PUSH(arena, inputs, op);
    }
    return NULL;
}
