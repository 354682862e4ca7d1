#include "system/cache.h"

#include "system/process.h"

#include <dlfcn.h>
#include <llvm-c/blake3.h>
#include <stdio.h>
#include <string.h>

static const char *cache_folder(Arena *arena) {
    if (environment("KILN_CACHE_DIR"))
        return environment("KILN_CACHE_DIR");
    if (environment("XDG_CACHE_HOME"))
        return arena_printf(arena, "%s/kiln", environment("XDG_CACHE_HOME"));
    return environment("HOME") ? arena_printf(arena, "%s/.cache/kiln", environment("HOME")) : NULL;
}

void cache_key_add(Text *key, const char *bytes, size_t length) {
    text_printf(key, "%zu:", length);
    text_append(key, length ? bytes : "", length);
}

static const char *cache_name(const Text *key, Arena *arena) {
    llvm_blake3_hasher hasher;
    llvm_blake3_hasher_init(&hasher);
    llvm_blake3_hasher_update(&hasher, key->chars, key->length);
    uint8_t digest[LLVM_BLAKE3_OUT_LEN];
    llvm_blake3_hasher_finalize(&hasher, digest, sizeof digest);
    Text name = {.arena = arena};
    for (int i = 0; i < COUNT_OF(digest); i++)
        text_printf(&name, "%02x", digest[i]);
    text_puts(&name, ".so");
    return text_string(&name);
}

/* Follows the library in an entry. The loader crashes on a file that a power cut or a copy left incomplete. */
static const char end_mark[] = "kiln-cache 1";

static bool is_whole(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file)
        return false;
    char end[sizeof end_mark];
    bool read = fseek(file, -(long)sizeof end, SEEK_END) == 0 && fread(end, sizeof end, 1, file) == 1;
    fclose(file);
    return read && memcmp(end, end_mark, sizeof end) == 0;
}

/* The cache only saves time, so a failure to write it goes unreported. A rival writer stores the same bytes. */
static void cache_store(Arena *arena, const char *folder, const char *name, const char *built) {
    Diagnostics ignored = {.arena = arena};
    Outputs outputs = outputs_begin(folder, &ignored);
    outputs_copy(&outputs, name, built);
    outputs_write(&outputs, name, end_mark, sizeof end_mark);
    outputs_commit(&outputs);
}

static void *open_library(const char *path) { return dlopen(path, RTLD_NOW | RTLD_LOCAL); }

void *cache_load(const Text *key, Diagnostics *diags, CacheBuilder build, void *context) {
    const char *folder = cache_folder(diags->arena), *name = cache_name(key, diags->arena);
    const char *kept = folder ? arena_printf(diags->arena, "%s/%s", folder, name) : NULL;
    void *library = kept && is_whole(kept) ? open_library(kept) : NULL;
    if (library)
        return library;
    Outputs temporary = outputs_begin_temporary(diags);
    const char *built = outputs_stage(&temporary, name);
    if (build(context, &temporary, built)) {
        if (kept) {
            cache_store(diags->arena, folder, name, built);
            library = is_whole(kept) ? open_library(kept) : NULL;
        }
        library = library ? library : open_library(built);
        if (!library)
            diag_error(diags, (Span){0}, "cannot load the compiled kernel: %s", dlerror());
    }
    outputs_discard(&temporary);
    return library;
}
