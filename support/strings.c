#include "support/strings.h"

#include "support/spelling.h"
#include "support/text.h"

#include <string.h>

int strings_find(const StringList *list, const char *string) {
    for (int i = 0; i < list->count; i++)
        if (strcmp(list->items[i], string) == 0)
            return i;
    return -1;
}

void strings_add(Arena *arena, StringList *list, const char *string) {
    if (strings_find(list, string) < 0)
        VEC_PUSH(arena, list, string);
}

StringList strings_split(Arena *arena, const char *text, const char *separators) {
    StringList list = {0};
    for (text += strspn(text, separators); *text; text += strspn(text, separators)) {
        size_t length = strcspn(text, separators);
        VEC_PUSH(arena, &list, arena_strndup(arena, text, length));
        text += length;
    }
    return list;
}

const char *strings_join(Arena *arena, const StringList *list, const char *last) {
    Text text = {.arena = arena};
    for (int i = 0; i < list->count; i++)
        text_printf(&text, "%s%s", i == 0 ? "" : i + 1 < list->count ? ", " : last, list->items[i]);
    return text_string(&text);
}

const char *strings_spaced(Arena *arena, const StringList *list) {
    Text text = {.arena = arena};
    VEC_FOR(string, list)
        text_printf(&text, "%s%s", text.length ? " " : "", *string);
    return text_string(&text);
}

const char *strings_hint(Arena *arena, const StringList *choices, const char *string) {
    Spelling spelling = {.word = string};
    VEC_FOR(choice, choices)
        spelling_consider(&spelling, *choice);
    if (spelling.best)
        return arena_printf(arena, "; did you mean '%s'?", spelling.best);
    return choices->count ? arena_printf(arena, "; choose %s", strings_join(arena, choices, " or ")) : "";
}

bool ends_with(const char *string, const char *suffix) {
    size_t length = strlen(string), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(string + length - suffix_length, suffix) == 0;
}
