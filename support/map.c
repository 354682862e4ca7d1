#include "support/map.h"

#include <stdbool.h>

struct MapEntry {
    uint64_t key;
    void *value;
    bool used;
};

uint64_t hash_mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ (hash >> 29);
}

uint64_t hash_bytes(const void *bytes, size_t length) {
    uint64_t hash = length;
    for (size_t i = 0; i < length; i++)
        hash = hash_mix(hash, ((const unsigned char *)bytes)[i]);
    return hash;
}

/* The key's entry, or the free one where it belongs. */
static MapEntry *probe(const Map *map, uint64_t key) {
    size_t at = hash_mix(hash_mix(0, key), 0) & (map->capacity - 1);
    while (map->entries[at].used && map->entries[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

static void grow(Map *map) {
    Map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 16;
    map->entries = ARENA_ARRAY(map->arena, MapEntry, map->capacity);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].used)
            *probe(map, old.entries[i].key) = old.entries[i];
}

void *map_find(const Map *map, uint64_t key) { return map->capacity ? probe(map, key)->value : NULL; }

void **map_slot(Map *map, uint64_t key) {
    if (2 * map->count >= map->capacity)
        grow(map);
    MapEntry *entry = probe(map, key);
    map->count += !entry->used;
    entry->used = true;
    entry->key = key;
    return &entry->value;
}
