#include "cli/call/from_text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

// ---- Scalars

bool integer_fits(Type to, Type from, Bits bits) {
    if (type_is_signed(from) && (int64_t)bits < 0)
        return (int64_t)bits >= (int64_t)bits_least(to);
    return bits <= bits_greatest(to);
}

static const char *parse_bool(const char *text, Arena *arena, Bits *bits) {
    *bits = strcasecmp(text, "true") == 0 || strcmp(text, "1") == 0;
    if (*bits || strcasecmp(text, "false") == 0 || strcmp(text, "0") == 0)
        return NULL;
    return arena_printf(arena, "'%s' is not 'true' or 'false'", text);
}

static const char *parse_float(const char *text, Type type, Arena *arena, Bits *bits) {
    char *end;
    errno = 0;
    double value = strtod(text, &end);
    if (end == text || *end)
        return arena_printf(arena, "'%s' is not a number", text);
    bool infinity_meant = isinf(value) && errno != ERANGE;
    *bits = bits_from_double(type, value);
    if (isinf(bits_to_double(type, *bits)) && !infinity_meant)
        return arena_printf(arena, "%s is too large for %s", text, type_name(type));
    return NULL;
}

static const char *parse_integer(const char *text, Type type, Arena *arena, Bits *bits) {
    bool negative = text[0] == '-';
    const char *digits = text + (negative || text[0] == '+');
    char *end;
    errno = 0;
    uint64_t magnitude = strtoull(digits, &end, strncasecmp(digits, "0x", 2) == 0 ? 16 : 10);
    if (!isdigit((unsigned char)digits[0]) || *end)
        return arena_printf(arena, "'%s' is not an integer", text);
    *bits = negative ? -magnitude : magnitude;
    if (!errno && magnitude <= (negative ? -bits_least(type) : bits_greatest(type)))
        return NULL;
    Text message = {.arena = arena};
    text_printf(&message, "%s does not fit %s, which holds ", text, type_name(type));
    bits_print(&message, type, bits_least(type));
    text_puts(&message, " to ");
    bits_print(&message, type, bits_greatest(type));
    return text_string(&message);
}

const char *scalar_from_text(const char *text, Type type, Arena *arena, Bits *bits) {
    if (type == TYPE_BOOL)
        return parse_bool(text, arena, bits);
    return type_is_float(type) ? parse_float(text, type, arena, bits) : parse_integer(text, type, arena, bits);
}

// ---- Lists

#define SPACES " \t\r\n"

typedef struct {
    Arena *arena;
    const char *at;
    NestedList *list;
    bool sized[MAX_RANK]; // Whether a list at this depth has ended.
} Parser;

static bool accept(Parser *parser, char token) {
    parser->at += strspn(parser->at, SPACES);
    bool found = *parser->at == token;
    parser->at += found;
    return found;
}

static const char *expected(Parser *parser, const char *what) {
    if (!*parser->at)
        return "a closing ']' is missing; quote a list that has spaces in it";
    return arena_printf(parser->arena, "expected %s before '%.20s'", what, parser->at);
}

/* The first element or empty list settles the rank. */
static const char *settle_rank(Parser *parser, int rank) {
    Shape *shape = &parser->list->shape;
    shape->rank = shape->rank ? shape->rank : rank;
    return shape->rank == rank ? NULL : "its elements are nested to different depths";
}

static const char *parse_element(Parser *parser, int depth) {
    size_t length = strcspn(parser->at, "[]," SPACES);
    if (length == 0)
        return expected(parser, "a value");
    VEC_PUSH(parser->arena, &parser->list->elements, arena_strndup(parser->arena, parser->at, length));
    parser->at += length;
    return settle_rank(parser, depth);
}

/* After its opening bracket. */
static const char *parse_list(Parser *parser, int axis) {
    if (axis == MAX_RANK)
        return arena_printf(parser->arena, "it has more than %d axes", MAX_RANK);
    int size = 0;
    for (bool more = true; !accept(parser, ']'); more = accept(parser, ','), size++) {
        if (!more)
            return expected(parser, "',' or ']'");
        const char *error = accept(parser, '[') ? parse_list(parser, axis + 1) : parse_element(parser, axis + 1);
        if (error)
            return error;
    }
    int64_t *agreed = &parser->list->shape.sizes[axis];
    if (parser->sized[axis] && *agreed != size)
        return arena_printf(parser->arena, "its rows differ in length: %d, then %d", (int)*agreed, size);
    parser->sized[axis] = true;
    *agreed = size;
    return size == 0 ? settle_rank(parser, axis + 1) : NULL;
}

const char *nested_list_from_text(const char *text, Arena *arena, NestedList *list) {
    *list = (NestedList){0};
    Parser parser = {.arena = arena, .at = text, .list = list};
    const char *error = accept(&parser, '[') ? parse_list(&parser, 0) : expected(&parser, "'['");
    return error || accept(&parser, '\0') ? error : expected(&parser, "nothing more");
}
