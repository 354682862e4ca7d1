/* A hash table from 64-bit keys, or from pointers, to pointers. Start one as `Map map = {.arena = &arena}`.
 * It cannot be iterated, so no output can depend on an address. */
#pragma once

#include "support/arena.h"

#include <stdint.h>

typedef struct MapEntry MapEntry;
typedef struct {
    Arena *arena;
    MapEntry *entries;
    size_t count, capacity;
} Map;

/* The key's value, or NULL. */
void *map_find(const Map *map, uint64_t key);
/* Where the key's value is kept: NULL at first. Valid until the next insertion. */
void **map_slot(Map *map, uint64_t key);

static inline void *map_get(const Map *map, const void *key) { return map_find(map, (uintptr_t)key); }
static inline void map_put(Map *map, const void *key, void *value) { *map_slot(map, (uintptr_t)key) = value; }

uint64_t hash_mix(uint64_t hash, uint64_t word);
uint64_t hash_bytes(const void *bytes, size_t length);
