/* What a reduction needs of an earlier one in the same region, and of the ops between the two. */
#pragma once

#include "compiler/ir/ir.h"

typedef struct {
    Op *first, *second;
    Map late; // The values and ops, up to and inside the second, that need a result of the first.
} Dependence;

/* `second` may also lie inside a later op of the region, but not for dependence_find_inputs. */
Dependence dependence_between(Arena *arena, Op *first, Op *second);
static inline bool value_is_late(const Dependence *d, const Value *value) { return map_get(&d->late, value) != NULL; }
static inline bool op_is_late(const Dependence *d, const Op *op) { return map_get(&d->late, op) != NULL; }

/* Lists, last first, the ops between the two that the second needs and that are not late. Returns NULL if they and the
 * second can all move up to the first, or else the reason, in the source's terms. */
const char *dependence_find_inputs(const Dependence *d, OpList *inputs);
