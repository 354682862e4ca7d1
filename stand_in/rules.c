#include "stand_in/rules.h"

#include "support/map.h"

#include <ctype.h>
#include <string.h>

static const char address_spaces[] = "device constant threadgroup thread";
static const char attributes[] = "buffer max_total_threads_per_threadgroup threadgroup_position_in_grid"
                                 " thread_position_in_grid thread_position_in_threadgroup thread_index_in_threadgroup"
                                 " simdgroup_index_in_threadgroup thread_index_in_simdgroup";
static const char scalar_types[] = "void bool char short int long uchar ushort uint ulong half bfloat float size_t"
                                   " int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t";

typedef struct {
    Arena *arena;
    Map declared_types;
} Checker;

static uint64_t hash_of(const Token *token) { return hash_bytes(token->text, strlen(token->text)); }

static bool is_type(const Checker *c, const Token *token) {
    size_t length = strlen(token->text);
    bool is_vector = length > 1 && strchr("234", token->text[length - 1]);
    Token element = {is_vector ? arena_strndup(c->arena, token->text, length - 1) : token->text, 0};
    return token_is(&element, scalar_types) || token_is(token, "atomic_int atomic_uint atomic_float") ||
           map_find(&c->declared_types, hash_of(token));
}

static void note_types(Checker *c, const Token *token) {
    if (token_is(token, "struct class union using"))
        *map_slot(&c->declared_types, hash_of(token + 1)) = c;
    for (const Token *at = token; token_is(token, "typedef") && *at->text && !token_is(at, ";"); at++)
        if (token_is(at + 1, ", ;"))
            *map_slot(&c->declared_types, hash_of(at)) = c;
}

/* At a `*` or an `&`. After a type's name, neither can be an operator. */
static bool lacks_address_space(const Checker *c, const Token *token) {
    while (token_is(token - 1, "const volatile"))
        token--;
    if (!is_type(c, token - 1))
        return false;
    for (token -= 2; token_is(token, "const volatile unsigned signed");)
        token--;
    return !token_is(token, address_spaces);
}

static bool opens_lambda(const Token *token) {
    return token_is(token, "[") && !token_opens_attributes(token) && token_is(token - 1, "= ( , { ; } ? : return");
}

static bool is_long_long(const Token *token) {
    if (isdigit((unsigned char)token->text[0]))
        return strstr(token->text, "ll") || strstr(token->text, "LL");
    return token_is(token, "long") && token_is(token + 1, "long");
}

static const char *breach_at(const Checker *c, const Token *token) {
    if (token_is(token, "goto"))
        return "Metal has no 'goto' (section 1.5.4)";
    if (token_is(token, "struct class") && token_is(token + 2, ":") && !token_is(token - 1, "enum"))
        return "Metal has no derived classes (section 1.5.4)";
    if (opens_lambda(token))
        return "Metal 3.1 has no lambdas (section 1.5.4)";
    if (is_long_long(token))
        return "Metal has no 'long long' (section 2.1)";
    if (token_is(token, "vertex fragment main threadgroup_imageblock ray_data object_data") ||
        strncmp(token->text, "__", 2) == 0)
        return arena_printf(c->arena, "Metal reserves the name '%s'", token->text);
    if (token_is(token, "* &") && lacks_address_space(c, token))
        return "a pointer or a reference needs an address space (section 4)";
    if (token_opens_attributes(token) && !token_is(token + 2, attributes))
        return arena_printf(c->arena, "unknown attribute '%s'", token[2].text);
    return NULL;
}

const char *rules_check(Arena *arena, const Token *tokens) {
    Checker c = {arena, {.arena = arena}};
    for (const Token *token = tokens; *token->text; token++) {
        note_types(&c, token);
        const char *breach = breach_at(&c, token);
        if (breach)
            return token_error(arena, token, "%s", breach);
    }
    return NULL;
}
