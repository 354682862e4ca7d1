/* Lists of strings, and how messages name them. */
#pragma once

#include "compiler/front/front.h"

/* Its place in the list, or -1. */
int words_find(const StringList *words, const char *word);
/* Unless the list has it. */
void words_add(Arena *arena, StringList *words, const char *word);
/* Empty pieces are dropped. */
StringList words_split(Arena *arena, const char *text, const char *separators);
/* As `a, b or c`, where `last` is " or ". */
const char *words_join(Arena *arena, const StringList *words, const char *last);
/* As `a b c`. */
const char *words_spaced(Arena *arena, const StringList *words);
/* What follows the news that a word is unknown: the nearest spelling among the choices, or else all of them. */
const char *words_hint(Arena *arena, const StringList *choices, const char *word);

bool ends_with(const char *string, const char *suffix);
/* What comes before the name: with its slash, or else ".". */
const char *path_folder(Arena *arena, const char *path);
/* What follows the last slash, if there is one. */
const char *path_name(const char *path);
