#include "cli/words.h"

#include "support/spelling.h"

#include <string.h>

int words_find(const StringList *words, const char *word) {
    for (int i = 0; i < words->count; i++)
        if (strcmp(words->items[i], word) == 0)
            return i;
    return -1;
}

void words_add(Arena *arena, StringList *words, const char *word) {
    if (words_find(words, word) < 0)
        VEC_PUSH(arena, words, word);
}

StringList words_split(Arena *arena, const char *text, const char *separators) {
    StringList words = {0};
    for (text += strspn(text, separators); *text; text += strspn(text, separators)) {
        size_t length = strcspn(text, separators);
        VEC_PUSH(arena, &words, arena_strndup(arena, text, length));
        text += length;
    }
    return words;
}

const char *words_join(Arena *arena, const StringList *words, const char *last) {
    Text text = {.arena = arena};
    for (int i = 0; i < words->count; i++)
        text_printf(&text, "%s%s", i == 0 ? "" : i + 1 < words->count ? ", " : last, words->items[i]);
    return text_string(&text);
}

const char *words_spaced(Arena *arena, const StringList *words) {
    Text text = {.arena = arena};
    VEC_FOR(word, words)
        text_printf(&text, "%s%s", text.length ? " " : "", *word);
    return text_string(&text);
}

const char *words_hint(Arena *arena, const StringList *choices, const char *word) {
    Spelling spelling = {.word = word};
    VEC_FOR(choice, choices)
        spelling_consider(&spelling, *choice);
    if (spelling.best)
        return arena_printf(arena, "; did you mean '%s'?", spelling.best);
    return choices->count ? arena_printf(arena, "; choose %s", words_join(arena, choices, " or ")) : "";
}

bool ends_with(const char *string, const char *suffix) {
    size_t length = strlen(string), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(string + length - suffix_length, suffix) == 0;
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_folder(Arena *arena, const char *path) {
    const char *name = path_name(path);
    return name > path ? arena_strndup(arena, path, (size_t)(name - path)) : ".";
}
