#include "cli/compile/library.h"

#include "system/cache.h"
#include "system/embed.h"
#include "system/process.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

EMBED(runtime_header, RUNTIME_HEADER_PATH);
EMBED(runtime_archive, RUNTIME_ARCHIVE_PATH);

/* The linker's flags: those around the runtime's archive, and those that leave its symbols to the program. */
#ifdef __APPLE__
static const char before_archive[] = "-Wl,-all_load", after_archive[] = "";
static const char use_loaded_runtime[] = "-Wl,-undefined,dynamic_lookup";
#else
static const char before_archive[] = "-Wl,--whole-archive";
static const char after_archive[] = "-Wl,--no-whole-archive -Wl,-Bsymbolic -ldl -lpthread";
static const char use_loaded_runtime[] = "";
#endif

// ---- Compiling

static void push_words(Arena *arena, StringList *command, const char *text) {
    StringList words = strings_split(arena, text, " \t");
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
    outputs_write(temporary, "kiln.h", runtime_header, runtime_header_bytes);
    StringList command = compiler_command(job->arena);
    const char *places[] = {"-I", temporary->staging, "-o", path};
    for (int i = 0; i < COUNT_OF(places); i++)
        VEC_PUSH(job->arena, &command, places[i]);
    VEC_FOR(folder, &job->options.front.include_dirs) { // For what imported C headers include.
        VEC_PUSH(job->arena, &command, "-I");
        VEC_PUSH(job->arena, &command, *folder);
    }
    VEC_FOR(input, inputs)
        VEC_PUSH(job->arena, &command, *input);
    VEC_FOR(word, extra)
        VEC_PUSH(job->arena, &command, *word);
    push_words(job->arena, &command, "-lm");
    return !temporary->failed && run_compiler(job, &command);
}

void library_link(Generated generated, Outputs *outputs, const char *name) {
    Job *job = generated.job;
    generated.file.folder = NULL; // This copy is compiled in another folder.
    generated.header = generated.source = (Text){.arena = job->arena};
    outputs->failed = outputs->failed || !host_emit(&generated.file, job->diags, &generated.header, &generated.source);
    if (outputs->failed)
        return;
    Outputs temporary = outputs_begin(outputs->folder, job->diags);
    StringList inputs = generated_write(&generated, &temporary);
    outputs_write(&temporary, "libkiln.a", runtime_archive, runtime_archive_bytes);
    StringList runtime = {0};
    push_words(job->arena, &runtime, before_archive);
    VEC_PUSH(job->arena, &runtime, outputs_stage(&temporary, "libkiln.a"));
    push_words(job->arena, &runtime, after_archive);
    outputs->failed = !compile(job, &inputs, &runtime, &temporary, outputs_stage(outputs, name));
    outputs_discard(&temporary);
}

// ---- Loading

static Text cache_key(const Generated *generated) {
    Text key = {.arena = generated->job->arena};
    StringList command = compiler_command(key.arena);
    VEC_FOR(word, &command)
        cache_key_add(&key, *word, strlen(*word));
    cache_key_add(&key, runtime_header, runtime_header_bytes);
    const Text *files[] = {&generated->header, &generated->source, &generated->object};
    for (int i = 0; i < COUNT_OF(files); i++)
        cache_key_add(&key, files[i]->chars, files[i]->length);
    return key;
}

static bool build_library(void *context, Outputs *temporary, const char *path) {
    const Generated *generated = context;
    StringList inputs = generated_write(generated, temporary), extra = {0};
    push_words(generated->job->arena, &extra, use_loaded_runtime);
    return compile(generated->job, &inputs, &extra, temporary, path);
}

const kiln_function *library_load(const Pipeline *lowered) {
    Job *job = lowered->job;
    Generated generated = generated_start(job, "kernel");
    generated_add(&generated, lowered);
    if (!generate_all(&generated))
        return NULL;
    Text key = cache_key(&generated);
    void *library = cache_load(&key, job->diags, build_library, &generated);
    if (!library)
        return NULL;
    const kiln_function *function =
        dlsym(library, host_descriptor_symbol(&generated.file, lowered->functions.items[0]));
    if (!function)
        job_fail(job, "cannot load the compiled kernel: %s", dlerror());
    return function;
}
