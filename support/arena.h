/* Memory that is freed in bulk. A zeroed Arena is empty and ready to use. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

typedef struct ArenaChunk ArenaChunk;
typedef struct {
    ArenaChunk *newest;
} Arena;

/* Zeroed, and aligned for any scalar. Never NULL: running out of memory ends the process with status 1. */
__attribute__((returns_nonnull)) void *arena_alloc(Arena *arena, size_t bytes);
void arena_release(Arena *arena);

char *arena_strndup(Arena *arena, const char *chars, size_t length);
__attribute__((format(printf, 2, 3))) char *arena_printf(Arena *arena, const char *format, ...);
__attribute__((format(printf, 2, 0))) char *arena_vprintf(Arena *arena, const char *format, va_list args);

#define ARENA_NEW(arena, T) ((T *)arena_alloc(arena, sizeof(T)))
#define ARENA_ARRAY(arena, T, count) ((T *)arena_alloc(arena, sizeof(T) * (size_t)(count)))
