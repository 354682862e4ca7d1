/* A kernel's parameters, as C declares them. */
#include "codegen/host/emitter.h"

#include "compiler/ir/memory.h"

#include <string.h>

enum { LINE_COLUMNS = 120 };

const char **name_parameters(Names *names, const OpList *params) {
    const char **spellings = ARENA_ARRAY(names->taken.arena, const char *, params->count);
    for (int i = 0; i < params->count; i++)
        spellings[i] = names_take(names, op_result(params->items[i], 0)->name);
    return spellings;
}

const char *parameter_type(Arena *arena, const Op *param) {
    const Value *value = op_result(param, 0);
    if (param->kind == OP_PARAM)
        return arena_printf(arena, "%s ", c_type(value->type));
    return arena_printf(arena, "%s%s *", array_is_read_only(value) ? "const " : "", c_type(value->type));
}

void write_list(Text *out, const char *opening, const char *const *items, int count, const char *closing) {
    size_t column = strlen(opening), indent = column;
    text_puts(out, opening);
    if (indent > LINE_COLUMNS / 2)
        indent = strspn(opening, " ") + 8;
    for (int i = 0; i < count; i++) {
        size_t width = strlen(items[i]) + (i + 1 < count ? 1 : strlen(closing));
        if (i > 0 && column + 1 + width > LINE_COLUMNS) {
            text_printf(out, "\n%*s", (int)indent, "");
            column = indent;
        } else if (i > 0) {
            text_puts(out, " ");
            column++;
        }
        text_printf(out, "%s%s", items[i], i + 1 < count ? "," : "");
        column += width;
    }
    text_printf(out, "%s\n", closing);
}

void write_signature(Text *out, const char *before, const char *name, const OpList *params, const char *const *names,
                     const char *after) {
    Arena *arena = out->arena;
    const char **items = ARENA_ARRAY(arena, const char *, params->count + 1);
    items[0] = "kiln_stream *stream";
    for (int i = 0; i < params->count; i++)
        items[i + 1] = arena_printf(arena, "%s%s", parameter_type(arena, params->items[i]), names[i]);
    write_list(out, arena_printf(arena, "%skiln_status %s(", before, name), items, params->count + 1,
               arena_printf(arena, ")%s", after));
}
