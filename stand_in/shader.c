#include "stand_in/shader.h"

#include "stand_in/rules.h"
#include "system/cache.h"
#include "system/embed.h"
#include "system/process.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

EMBED(metal_stdlib, METAL_STDLIB_PATH);

enum { MARK_BYTES = 16 };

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
    StringList folders = strings_split(&arena, path ? path : "", ":");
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
    StringList command = {0}, fixed = strings_split(arena, flags, " ");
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

/* Kernels that clang compiles together. Threadgroup variables are all that it puts in .bss, and it keeps their order,
 * so each kernel's lie between two marks. */
typedef struct {
    Text text;
    int count;
    void *library;
} Unit;

static void add_mark(Unit *unit) {
    text_printf(&unit->text,
                "extern \"C\" __kernel UNCHECKED void kiln_stand_in_mark_%d(__global ulong *at) {\n"
                "    __local ulong2 mark;\n    *at = (ulong)&mark;\n}\n",
                unit->count);
}

static Unit unit_begin(Arena *arena) {
    Unit unit = {.text.arena = arena};
    text_puts(&unit.text, "#include <metal_stdlib>\n");
    add_mark(&unit);
    return unit;
}

/* Returns an error, or NULL. */
static const char *unit_add(Unit *unit, const char *source, Signature *signature) {
    Text entry = {.arena = unit->text.arena};
    const Token *tokens = tokenize(entry.arena, source);
    const char *error = rules_check(entry.arena, tokens);
    error = error ? error : signature_read(entry.arena, tokens, signature, &entry);
    if (error)
        return error;
    text_printf(&unit->text, "namespace source_%d {\n#line 1 \"program_source\"\n%s\n", unit->count, source);
    text_printf(&unit->text, "extern \"C\" UNCHECKED void kiln_stand_in_entry_%d%s}\n", unit->count++,
                text_string(&entry));
    add_mark(unit);
    return NULL;
}

static const char *unit_load(Unit *unit) {
    Arena *arena = unit->text.arena;
    Diagnostics diags = {.arena = arena};
    Text key = {.arena = arena};
    cache_key_add(&key, clang_name(), strlen(clang_name()));
    cache_key_add(&key, flags, sizeof flags);
    cache_key_add(&key, metal_stdlib, metal_stdlib_bytes);
    cache_key_add(&key, unit->text.chars, unit->text.length);
    unit->library = cache_load(&key, &diags, run_clang, &unit->text);
    return unit->library ? NULL : diags.list.items[0].message;
}

static char *find_mark(const Unit *unit, int index) {
    char *mark;
    ((void (*)(char **))dlsym(unit->library, arena_printf(unit->text.arena, "kiln_stand_in_mark_%d", index)))(&mark);
    return mark;
}

static void unit_find(const Unit *unit, int index, Shader *shader) {
    Arena *arena = unit->text.arena;
    shader->threadgroup_memory = find_mark(unit, index) + MARK_BYTES;
    shader->threadgroup_bytes = (size_t)(find_mark(unit, index + 1) - shader->threadgroup_memory);
    shader->entry = (KernelEntry)dlsym(unit->library, arena_printf(arena, "kiln_stand_in_entry_%d", index));
}

static struct {
    Arena arena;
    StringList sources;
    VEC(Shader) shaders;
} ahead;

void shader_compile_ahead(const char *const *sources, int count) {
    Unit unit = unit_begin(&ahead.arena);
    Shader *shaders = ARENA_ARRAY(&ahead.arena, Shader, count);
    for (int i = 0; i < count; i++)
        if (unit_add(&unit, sources[i], &shaders[i].signature))
            return;
    if (unit_load(&unit))
        return;
    for (int i = 0; i < count; i++) {
        unit_find(&unit, i, &shaders[i]);
        VEC_PUSH(&ahead.arena, &ahead.sources, sources[i]);
        VEC_PUSH(&ahead.arena, &ahead.shaders, shaders[i]);
    }
}

const char *shader_compile(Shader *shader, const char *source) {
    int place = strings_find(&ahead.sources, source);
    if (place >= 0) {
        *shader = ahead.shaders.items[place];
        return NULL;
    }
    Unit unit = unit_begin(&shader->arena);
    const char *error = unit_add(&unit, source, &shader->signature);
    error = error ? error : unit_load(&unit);
    shader->library = unit.library;
    if (!error)
        unit_find(&unit, 0, shader);
    return error;
}

void shader_destroy(Shader *shader) {
    if (shader->library)
        dlclose(shader->library);
    arena_release(&shader->arena);
}
