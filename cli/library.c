#include "cli/library.h"

#include "cli/process.h"

#include <dlfcn.h>
#include <errno.h>
#include <llvm-c/blake3.h>
#include <stdlib.h>
#include <string.h>

/* The runtime's header and archive are inside the program, so that it works wherever it is copied. */
#define EMBED(name, path)                                                                                              \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n" #name "_end:\n.popsection");                    \
    extern const char name[] __attribute__((visibility("hidden"))), name##_end[] __attribute__((visibility("hidden")))

EMBED(runtime_header, RUNTIME_HEADER_PATH);
EMBED(runtime_archive, RUNTIME_ARCHIVE_PATH);

#define EMBEDDED_BYTES(name) ((uintptr_t)name##_end - (uintptr_t)(name))

/* NULL if it is unset or empty. */
static const char *environment(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

// ---- Compiling

static void push_words(Arena *arena, StringList *command, const char *text) {
    StringList words = words_split(arena, text, " \t");
    VEC_FOR(word, &words)
        VEC_PUSH(arena, command, *word);
}

static StringList compiler_command(Arena *arena) {
    StringList command = {0};
    push_words(arena, &command, environment("CC") ? environment("CC") : "");
    push_words(arena, &command, command.count ? "" : "cc");
    push_words(arena, &command, "-O1 -fPIC -shared");
    return command;
}

static bool run_compiler(Job *job, const StringList *command) {
    Text output = {.arena = job->arena};
    int status = process_run(command, &output);
    if (status < 0)
        return job_fail(job, "cannot run the C compiler '%s': %s; install one, or name it in CC", command->items[0],
                        strerror(errno));
    return status == 0 || job_fail(job, "the C compiler '%s' failed with status %d%s%s", command->items[0], status,
                                   output.length ? ":\n" : "", text_string(&output));
}

/* Puts the runtime's header among the temporary files. `extra` follows the inputs. */
static bool compile(Job *job, const StringList *inputs, const StringList *extra, Outputs *temporary, const char *path) {
    outputs_write(temporary, "kiln.h", runtime_header, EMBEDDED_BYTES(runtime_header));
    StringList command = compiler_command(job->arena);
    const char *places[] = {"-I", temporary->staging, "-o", path};
    for (int i = 0; i < COUNT_OF(places); i++)
        VEC_PUSH(job->arena, &command, places[i]);
    VEC_FOR(input, inputs)
        VEC_PUSH(job->arena, &command, *input);
    VEC_FOR(word, extra)
        VEC_PUSH(job->arena, &command, *word);
    push_words(job->arena, &command, "-lm");
    return !temporary->failed && run_compiler(job, &command);
}

void library_link(Job *job, const StringList *inputs, Outputs *outputs, const char *name) {
    if (outputs->failed)
        return;
    Outputs temporary = outputs_begin(outputs->folder, job->diags);
    outputs_write(&temporary, "libkiln.a", runtime_archive, EMBEDDED_BYTES(runtime_archive));
    StringList runtime = {0};
    push_words(job->arena, &runtime, "-Wl,--whole-archive");
    VEC_PUSH(job->arena, &runtime, outputs_stage(&temporary, "libkiln.a"));
    push_words(job->arena, &runtime, "-Wl,--no-whole-archive -Wl,-Bsymbolic -ldl -lpthread");
    outputs->failed = !compile(job, inputs, &runtime, &temporary, outputs_stage(outputs, name));
    outputs_discard(&temporary);
}

// ---- The cache

static const char *cache_folder(Arena *arena) {
    if (environment("KILN_CACHE_DIR"))
        return environment("KILN_CACHE_DIR");
    if (environment("XDG_CACHE_HOME"))
        return arena_printf(arena, "%s/kiln", environment("XDG_CACHE_HOME"));
    return environment("HOME") ? arena_printf(arena, "%s/.cache/kiln", environment("HOME")) : NULL;
}

static void hash_piece(llvm_blake3_hasher *hasher, const char *bytes, size_t length) {
    llvm_blake3_hasher_update(hasher, &length, sizeof length);
    llvm_blake3_hasher_update(hasher, bytes, length);
}

/* A hash of all that goes into the library. */
static const char *cache_name(const Generated *generated) {
    Arena *arena = generated->job->arena;
    llvm_blake3_hasher hasher;
    llvm_blake3_hasher_init(&hasher);
    StringList command = compiler_command(arena);
    VEC_FOR(word, &command)
        hash_piece(&hasher, *word, strlen(*word));
    hash_piece(&hasher, runtime_header, EMBEDDED_BYTES(runtime_header));
    const Text *files[] = {&generated->header, &generated->source, &generated->object};
    for (int i = 0; i < COUNT_OF(files); i++)
        hash_piece(&hasher, files[i]->chars, files[i]->length);
    uint8_t digest[LLVM_BLAKE3_OUT_LEN];
    llvm_blake3_hasher_finalize(&hasher, digest, sizeof digest);
    Text name = {.arena = arena};
    for (int i = 0; i < COUNT_OF(digest); i++)
        text_printf(&name, "%02x", digest[i]);
    text_puts(&name, ".so");
    return text_string(&name);
}

/* The cache only saves time, so a failure to write it goes unreported. A rival writer stores the same bytes. */
static void cache_store(Arena *arena, const char *folder, const char *name, const char *built) {
    Diagnostics ignored = {.arena = arena};
    Outputs outputs = outputs_begin(folder, &ignored);
    outputs_copy(&outputs, name, built);
    outputs_commit(&outputs);
}

static void *open_library(const char *path) { return dlopen(path, RTLD_NOW | RTLD_LOCAL); }

static void *build_library(const Generated *generated, const char *folder, const char *name) {
    Job *job = generated->job;
    Outputs temporary = outputs_begin_temporary(job->diags);
    StringList inputs = generated_write(generated, &temporary);
    const char *built = outputs_stage(&temporary, name);
    void *library = NULL;
    if (compile(job, &inputs, &(StringList){0}, &temporary, built)) {
        if (folder) {
            cache_store(job->arena, folder, name, built);
            library = open_library(arena_printf(job->arena, "%s/%s", folder, name));
        }
        library = library ? library : open_library(built);
        if (!library)
            job_fail(job, "cannot load the compiled kernel: %s", dlerror());
    }
    outputs_discard(&temporary);
    return library;
}

const kiln_function *library_load(const Pipeline *lowered) {
    Job *job = lowered->job;
    Generated generated = generated_start(job, "kernel");
    generated_add(&generated, lowered);
    if (!generate_all(&generated))
        return NULL;
    const char *folder = cache_folder(job->arena), *name = cache_name(&generated);
    void *library = folder ? open_library(arena_printf(job->arena, "%s/%s", folder, name)) : NULL;
    library = library ? library : build_library(&generated, folder, name);
    if (!library)
        return NULL;
    const kiln_function *function =
        dlsym(library, host_descriptor_symbol(&generated.file, lowered->functions.items[0]));
    if (!function)
        job_fail(job, "cannot load the compiled kernel: %s", dlerror());
    return function;
}
