#include "support/source.h"

#include "support/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

Source *source_from_text(Arena *arena, const char *path, const char *text, size_t length) {
    size_t mark = length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    Source *source = ARENA_NEW(arena, Source);
    source->path = arena_strndup(arena, path, strlen(path));
    source->length = length - mark;
    source->text = arena_strndup(arena, text + mark, source->length);
    return source;
}

Source *source_read(Arena *arena, const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file)
        return NULL;
    Arena scratch = {0};
    Text text = {.arena = &scratch};
    char block[16384];
    while (text.length <= SOURCE_MAX_BYTES && !feof(file) && !ferror(file))
        text_append(&text, block, fread(block, 1, sizeof block, file));
    int error = ferror(file) ? errno : text.length > SOURCE_MAX_BYTES ? EFBIG : 0;
    fclose(file);
    Source *source = error ? NULL : source_from_text(arena, path, text_string(&text), text.length);
    arena_release(&scratch);
    errno = error;
    return source;
}

const char *source_read_problem(Arena *arena, const char *kind, const char *path) {
    if (errno == EFBIG)
        return arena_printf(arena, "%s'%s' is larger than the limit of %d MiB", kind, path, SOURCE_MAX_BYTES >> 20);
    return arena_printf(arena, "cannot read %s'%s': %s", kind, path, strerror(errno));
}
