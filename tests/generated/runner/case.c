#include "tests/generated/runner/case.h"

#include "cli/commands/commands.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void read_bytes(FILE *file, void *bytes, size_t count) {
    if (count && fread(bytes, 1, count, file) != count)
        abort();
}

static int64_t read_number(FILE *file) {
    int64_t number;
    read_bytes(file, &number, sizeof number);
    return number;
}

/* With a zero after it. */
static Array read_blob(FILE *file, Arena *arena) {
    Array blob = {.type = TYPE_U8, .shape = {1, {read_number(file) + 1}}};
    array_allocate(&blob, arena);
    read_bytes(file, blob.data, (size_t)--blob.shape.sizes[0]);
    return blob;
}

static bool read_options(Case *c, FILE *file) {
    Arena *arena = c->job.arena;
    StringList words = strings_split(arena, read_blob(file, arena).data, " ");
    const char *more[] = {"--kernel", c->name, arena_printf(arena, "%s.tile", c->name), NULL};
    for (int i = 0; i < COUNT_OF(more); i++)
        VEC_PUSH(arena, &words, more[i]);
    c->processors = (int)read_number(file);
    c->keeps_variants = read_number(file);
    c->is_heavy = read_number(file);
    c->most_ops = (int)read_number(file);
    return options_parse(&c->job.options, &command_verify, (char *const *)words.items, c->job.diags);
}

/* A name, the bytes of an array, and then the values of that parameter and of any strides after it. */
static void read_argument(Call *call, FILE *file, Arena *arena) {
    const char *name = read_blob(file, arena).data;
    int position = 0;
    while (param_role(call->params.items[position]) == ROLE_STRIDE ||
           strcmp(param_name(call->params.items[position]), name) != 0) {
        position++;
        assert(position < call->params.count);
    }
    call->arrays[position] = read_blob(file, arena);
    for (int64_t i = 0, count = read_number(file); i < count; i++) {
        call->scalars[position + i] = (Bits)read_number(file);
        call->known[position + i] = true;
    }
    if (call->params.items[position]->kind == OP_ARRAY) // Known arrays are taken to be aligned.
        call->known[position] = call->scalars[position] % ARRAY_ALIGNMENT == 0;
}

static void read_call(Case *c, FILE *file) {
    Arena *arena = c->job.arena;
    Function *fn = c->job.functions.items[0];
    OpList params = function_params(fn, arena);
    c->initial = (Call){fn, params, ARENA_ARRAY(arena, Array, params.count), ARENA_ARRAY(arena, Bits, params.count),
                        ARENA_ARRAY(arena, bool, params.count)};
    for (int64_t count = read_number(file); count > 0; count--)
        read_argument(&c->initial, file, arena);
}

bool case_load(Case *c, const char *name) {
    Arena *arena = calloc(1, sizeof *arena);
    Diagnostics *diags = ARENA_NEW(arena, Diagnostics);
    diags->arena = arena;
    *c = (Case){.name = name, .job = {.arena = arena, .diags = diags, .module = module_create(diags)}};
    FILE *file = fopen(arena_printf(arena, "%s.args", name), "rb");
    if (!file)
        return job_fail(&c->job, "cannot read '%s.args'", name);
    bool loaded = read_options(c, file) && job_load(&c->job);
    if (loaded)
        read_call(c, file);
    fclose(file);
    return loaded;
}

void case_destroy(Case *c) {
    module_destroy(c->job.module);
    arena_release(c->job.arena);
    free(c->job.arena);
}
