#include "stand_in/shader.h"

#include "cli/cache.h"
#include "cli/embed.h"
#include "cli/process.h"
#include "stand_in/rules.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

EMBED(metal_stdlib, METAL_STDLIB_PATH);

/* Any optimisation would stop a scalar threadgroup variable from being shared. Structs cannot be copied without the
 * generic address space. rules.c checks the attributes. The sanitizers' hooks are in metal_stdlib. */
static const char flags[] =
    "-x clcpp -cl-std=clc++2021 -cl-no-stdinc -nostdinc -cl-single-precision-constant"
    " -Xclang -cl-ext=-all,+cl_khr_fp16,+__opencl_c_generic_address_space -O0 -ffp-contract=off -fno-common"
    " -Wno-unknown-attributes -Werror=pre-c++17-compat -fbracket-depth=2048 -fno-caret-diagnostics"
    " -fsanitize=thread,array-bounds,signed-integer-overflow,integer-divide-by-zero,float-cast-overflow"
    " -fno-sanitize-thread-func-entry-exit -fno-sanitize-link-runtime -fPIC -shared -nostdlib -Wl,-Bsymbolic";

static const char *clang_name(void) {
    const char *name = environment("KILN_CLANG");
    return name ? name : "clang-22";
}

bool shader_can_compile(void) {
    Arena arena = {0};
    const char *name = clang_name(), *path = environment("PATH");
    bool found = strchr(name, '/') && access(name, X_OK) == 0;
    StringList folders = words_split(&arena, path ? path : "", ":");
    VEC_FOR(folder, &folders)
        found |= access(arena_printf(&arena, "%s/%s", *folder, name), X_OK) == 0;
    arena_release(&arena);
    return found;
}

static bool run_clang(void *context, Outputs *temporary, const char *path) {
    const Text *source = context;
    Arena *arena = source->arena;
    outputs_write(temporary, "metal_stdlib", metal_stdlib, metal_stdlib_bytes);
    outputs_write(temporary, "kernel.metal", source->chars, source->length);
    StringList command = {0}, fixed = words_split(arena, flags, " ");
    VEC_PUSH(arena, &command, clang_name());
    VEC_FOR(flag, &fixed)
        VEC_PUSH(arena, &command, *flag);
    const char *places[] = {"-I", temporary->staging, "-o", path, outputs_stage(temporary, "kernel.metal"), "-lgcc"};
    for (int i = 0; i < COUNT_OF(places); i++)
        VEC_PUSH(arena, &command, places[i]);
    if (temporary->failed)
        return false;
    Text output = {.arena = arena};
    int status = process_run(&command, &output);
    if (status < 0)
        diag_error(temporary->diags, (Span){0}, "cannot run '%s': %s", clang_name(), strerror(errno));
    else if (status)
        diag_error(temporary->diags, (Span){0}, "%s", text_string(&output));
    return status == 0;
}

static const char *load(Shader *shader, Text *source) {
    Diagnostics diags = {.arena = &shader->arena};
    Text key = {.arena = &shader->arena};
    cache_key_add(&key, clang_name(), strlen(clang_name()));
    cache_key_add(&key, flags, sizeof flags);
    cache_key_add(&key, metal_stdlib, metal_stdlib_bytes);
    cache_key_add(&key, source->chars, source->length);
    shader->library = cache_load(&key, &diags, run_clang, source);
    if (!shader->library)
        return diags.list.items[0].message;
    char *bounds[2];
    ((void (*)(char **))dlsym(shader->library, "kiln_stand_in_threadgroup_memory"))(bounds);
    shader->threadgroup_memory = bounds[0];
    shader->threadgroup_bytes = (size_t)(bounds[1] - bounds[0]);
    shader->entry = (KernelEntry)dlsym(shader->library, "kiln_stand_in_entry");
    return NULL;
}

const char *shader_compile(Shader *shader, const char *source) {
    Arena *arena = &shader->arena;
    Text whole = {.arena = arena};
    text_printf(&whole, "#line 1 \"program_source\"\n%s", source);
    const Token *tokens = tokenize(arena, source);
    const char *error = rules_check(arena, tokens);
    error = error ? error : signature_read(arena, tokens, &shader->signature, &whole);
    return error ? error : load(shader, &whole);
}

void shader_destroy(Shader *shader) {
    if (shader->library)
        dlclose(shader->library);
    arena_release(&shader->arena);
}
