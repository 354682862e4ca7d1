#include "support/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* AddressSanitizer is told where each allocation ends, and a gap follows it. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { GAP_BYTES = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes) (void)0
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes) (void)0
enum { GAP_BYTES = 0 };
#endif

enum { FIRST_CHUNK_BYTES = 2 << 10, LARGEST_CHUNK_BYTES = 1 << 20 };

struct ArenaChunk {
    ArenaChunk *older;
    size_t used, capacity;
    alignas(max_align_t) char bytes[];
};

static _Noreturn void out_of_memory(void) {
    fputs("kiln: error: out of memory\n", stderr);
    exit(1);
}

/* Chunks double in size, so that a pass's short-lived arena stays cheap. */
static void add_chunk(Arena *arena, size_t bytes) {
    size_t capacity = arena->newest ? 2 * arena->newest->capacity : FIRST_CHUNK_BYTES;
    if (capacity > LARGEST_CHUNK_BYTES)
        capacity = LARGEST_CHUNK_BYTES;
    if (capacity < bytes)
        capacity = bytes;
    ArenaChunk *chunk = calloc(1, sizeof *chunk + capacity);
    if (!chunk)
        out_of_memory();
    chunk->older = arena->newest;
    chunk->capacity = capacity;
    arena->newest = chunk;
    ASAN_POISON_MEMORY_REGION(chunk->bytes, capacity);
}

void *arena_alloc(Arena *arena, size_t bytes) {
    if (bytes > SIZE_MAX / 4)
        out_of_memory();
    size_t room = (bytes + GAP_BYTES + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (!arena->newest || arena->newest->capacity - arena->newest->used < room)
        add_chunk(arena, room);
    void *memory = arena->newest->bytes + arena->newest->used;
    arena->newest->used += room;
    ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    return memory;
}

void arena_release(Arena *arena) {
    while (arena->newest) {
        ArenaChunk *chunk = arena->newest;
        arena->newest = chunk->older;
        free(chunk);
    }
}

char *arena_strndup(Arena *arena, const char *chars, size_t length) {
    return memcpy(arena_alloc(arena, length + 1), chars, length);
}

char *arena_vprintf(Arena *arena, const char *format, va_list args) {
    va_list again;
    va_copy(again, args);
    size_t bytes = (size_t)vsnprintf(NULL, 0, format, args) + 1;
    char *chars = arena_alloc(arena, bytes);
    vsnprintf(chars, bytes, format, again);
    va_end(again);
    return chars;
}

char *arena_printf(Arena *arena, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *chars = arena_vprintf(arena, format, args);
    va_end(args);
    return chars;
}
