#include "codegen/host/names.h"

#include "support/text.h"

#include <ctype.h>
#include <string.h>

/* Each list has a space on both sides of every word. */
static const char keywords[] =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield"
    " compl concept const const_cast consteval constexpr constinit continue contract_assert decltype default delete do"
    " double dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable"
    " namespace new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast"
    " requires restrict return short signed sizeof static static_assert static_cast struct switch template this"
    " thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using virtual void"
    " volatile while xor xor_eq ";
static const char macros[] = " NULL linux unix i386 errno stdin stdout stderr complex imaginary noreturn"
                             " math_errhandling offsetof unreachable ";
/* Generated functions call the public one with these in scope. */
static const char own_names[] = " main stream arguments ";
/* Of libkiln's names, and of the arithmetic helpers'. */
static const char own_prefixes[] = " kiln_ KILN_ bool_ i8_ i16_ i32_ i64_ u8_ u16_ u32_ u64_ f16_ bf16_ f32_ f64_ ";
/* POSIX lets headers define struct members as macros, such as st_mtime. */
static const char member_prefixes[] = " st_ si_ sa_ sigev_ sched_ d_ h_ s6_ ifr_ ifc_ ";

static bool list_has(const char *list, const char *word, size_t length) {
    for (const char *at = list; at[1]; at = strchr(at + 1, ' '))
        if (strncmp(at + 1, word, length) == 0 && at[1 + length] == ' ')
            return true;
    return false;
}

static bool has_prefix_in(const char *list, const char *name) {
    const char *underscore = strchr(name, '_');
    return underscore && list_has(list, name, (size_t)(underscore - name) + 1);
}

const char *c_identifier(Arena *arena, const char *name) {
    Text text = {.arena = arena};
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        if (*at >= 0x80)
            text_printf(&text, "x%02x", *at);
        else
            text_append(&text, isalnum(*at) ? (const char *)at : "_", 1);
    return text_string(&text);
}

static bool has_reserved_start(const char *name) {
    return !isalpha((unsigned char)name[0]) || has_prefix_in(own_prefixes, name);
}

bool c_name_is_reserved(const char *name) {
    size_t length = strlen(name);
    return has_reserved_start(name) || list_has(keywords, name, length) || list_has(macros, name, length) ||
           list_has(own_names, name, length);
}

bool c_name_looks_like_macro(const char *name) {
    if (name[strlen(name) - 1] == '_')
        return false;
    return (isupper((unsigned char)name[0]) && (name[1] || name[0] == 'I')) || has_prefix_in(member_prefixes, name);
}

/* <stdint.h> and <stddef.h> define types such as int8_t, and macros such as SIZE_MAX. */
static bool may_be_standard(const char *name) {
    const char *suffix = strrchr(name, '_');
    return suffix && list_has(" _t _MIN _MAX _WIDTH ", suffix, strlen(suffix));
}

static const char *make_safe(Arena *arena, const char *name) {
    if (has_reserved_start(name))
        name = arena_printf(arena, "v%s", name);
    return c_name_is_reserved(name) || may_be_standard(name) ? arena_printf(arena, "%s_", name) : name;
}

/* Holds the number of times that the name was asked for. Equal hashes only cost a needless suffix. */
static void **requests(Names *names, const char *name) {
    return map_slot(&names->taken, hash_bytes(name, strlen(name)));
}

const char *names_take(Names *names, const char *wanted) {
    Arena *arena = names->taken.arena;
    const char *stem =
        wanted ? make_safe(arena, c_identifier(arena, wanted)) : arena_printf(arena, "t%d", names->num_temporaries++);
    for (;;) {
        void **slot = requests(names, stem);
        uintptr_t count = (uintptr_t)*slot + 1;
        *slot = (void *)count;
        if (count == 1)
            return stem;
        stem = make_safe(arena, arena_printf(arena, "%s_%zu", stem, (size_t)count));
    }
}
