#include "stand_in/signature.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    Arena *arena;
    Signature *signature;
    Text *entry;
    char position_width; // The last character of the first position's type.
} Reader;

/* `TYPE name [[attribute…]]`. */
typedef struct {
    const Token *first, *name, *attribute;
} Parameter;

static long number_at(const Token *token) { return strtol(token->text, NULL, 0); }

static const char *read_buffer(Reader *r, Parameter p) {
    long index = number_at(p.attribute + 2);
    if (!token_is(p.name - 1, "* &"))
        return "a buffer argument must be a pointer or a reference";
    if (index < 0 || index >= MAX_BUFFERS)
        return "a buffer's index must be from 0 to 30";
    if (r->signature->bound >> index & 1)
        return "two arguments have one buffer index";
    bool is_written = true;
    text_printf(r->entry, "%s(", token_is(p.name - 1, "&") ? "*" : "");
    for (const Token *token = p.first; token < p.name - 1; token++) {
        is_written &= !token_is(token, "const constant");
        text_printf(r->entry, "%s ", token->text);
    }
    text_printf(r->entry, "*)buffers[%ld]", index);
    r->signature->bound |= 1U << index;
    r->signature->written |= (uint32_t)is_written << index;
    return NULL;
}

static const char *read_position(Reader *r, Parameter p) {
    static const char *const attributes[NUM_POSITIONS] = {"threadgroup_position_in_grid", "thread_position_in_grid",
                                                          "thread_position_in_threadgroup thread_index_in_threadgroup",
                                                          "simdgroup_index_in_threadgroup",
                                                          "thread_index_in_simdgroup"};
    int position = 0;
    while (position < NUM_POSITIONS && !token_is(p.attribute, attributes[position]))
        position++;
    const char *type = p.name[-1].text;
    if (position == NUM_POSITIONS || !token_is(p.name - 1, "uint uint2 uint3 ushort ushort2 ushort3"))
        return "this argument's attribute does not suit its type";
    if (strstr(p.attribute->text, "position")) {
        if (r->position_width && r->position_width != type[strlen(type) - 1])
            return "position arguments must all have one width";
        r->position_width = type[strlen(type) - 1];
    }
    text_printf(r->entry, token_is(p.name - 1, "uint ushort") ? "(%s)positions[%d]" : "%s{positions[%d]}", type,
                position);
    return NULL;
}

/* `at` is just inside the list's parenthesis. */
static const char *read_parameters(Reader *r, const Token *at) {
    for (bool more = !token_is(at, ")"); more; more = token_is(at++, ",")) {
        Parameter p = {.first = at};
        while (*at->text && !token_opens_attributes(at) && !token_is(at, ", )"))
            at++;
        if (!token_opens_attributes(at))
            return token_error(r->arena, at, "a kernel's argument needs an attribute");
        p.name = at - 1;
        p.attribute = at + 2;
        const char *problem = token_is(p.attribute, "buffer") ? read_buffer(r, p) : read_position(r, p);
        if (problem)
            return token_error(r->arena, at, "%s", problem);
        while (*at->text && !(token_is(at - 1, "]") && token_is(at - 2, "]")))
            at++;
        text_puts(r->entry, token_is(at, ",") ? ", " : "");
    }
    return NULL;
}

const char *signature_read(Arena *arena, const Token *tokens, Signature *signature, Text *entry) {
    *signature = (Signature){.max_threads = MAX_THREADS};
    const Token *at = tokens;
    for (; *at->text && !token_is(at, "kernel"); at++)
        if (token_is(at, "max_total_threads_per_threadgroup"))
            signature->max_threads = (int)number_at(at + 2);
    if (!token_is(at + 1, "void") || !token_is(at + 3, "("))
        return token_error(arena, at, "expected 'kernel void NAME('");
    if (signature->max_threads < 1 || signature->max_threads > MAX_THREADS)
        return token_error(arena, at, "a threadgroup has from 1 to %d threads", MAX_THREADS);
    signature->name = at[2].text;
    text_printf(entry, "(const ulong *buffers, const uint *positions) {\n    %s(", signature->name);
    const char *error = read_parameters(&(Reader){arena, signature, entry, 0}, at + 4);
    text_puts(entry, ");\n}\n");
    return error;
}
