#include "support/intern.h"

#include <string.h>

const char *intern(Map *table, const char *chars, size_t length) {
    for (uint64_t key = hash_bytes(chars, length);; key++) {
        void **slot = map_slot(table, key);
        if (!*slot)
            *slot = arena_strndup(table->arena, chars, length);
        const char *held = *slot;
        if (strncmp(held, chars, length) == 0 && strlen(held) <= length)
            return held;
    }
}
