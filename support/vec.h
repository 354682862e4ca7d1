/* A growable array in an arena. A zeroed one is empty. Pushing may move the items.
 *
 *   VEC(Op *) loads = {0};
 *   VEC_PUSH(&arena, &loads, op);
 *   VEC_FOR(load, &loads) visit(*load); */
#pragma once

#include "support/arena.h"

#define VEC(T)                                                                                                         \
    struct {                                                                                                           \
        T *items;                                                                                                      \
        int count, capacity;                                                                                           \
    }

/* Returns `items`, or a larger copy of them, with room for one more. */
__attribute__((returns_nonnull)) void *vec_reserve(Arena *arena, void *items, int count, int *capacity,
                                                   size_t item_bytes);

#define VEC_PUSH(arena, vec, ...)                                                                                      \
    do {                                                                                                               \
        __typeof__(*(vec)->items) pushed_ = (__VA_ARGS__);                                                             \
        (vec)->items = (__typeof__((vec)->items))vec_reserve(arena, (void *)(vec)->items, (vec)->count,                \
                                                             &(vec)->capacity, sizeof pushed_);                        \
        (vec)->items[(vec)->count++] = pushed_;                                                                        \
    } while (0)

#define VEC_FOR(item, vec)                                                                                             \
    for (__typeof__(*(vec)->items) *item = (vec)->items; (item) && (item) < (vec)->items + (vec)->count; (item)++)

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
