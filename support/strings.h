/* Lists of strings, and how messages name them. */
#pragma once

#include "support/vec.h"

#include <stdbool.h>

typedef VEC(const char *) StringList;

/* Its place in the list, or -1. */
int strings_find(const StringList *list, const char *string);
/* Unless the list has it. */
void strings_add(Arena *arena, StringList *list, const char *string);
/* Empty pieces are dropped. */
StringList strings_split(Arena *arena, const char *text, const char *separators);
/* As `a, b or c`, where `last` is " or ". */
const char *strings_join(Arena *arena, const StringList *list, const char *last);
/* As `a b c`. */
const char *strings_spaced(Arena *arena, const StringList *list);
/* What follows the news that a name is unknown: the nearest spelling among the choices, or else all of them. */
const char *strings_hint(Arena *arena, const StringList *choices, const char *string);

bool ends_with(const char *string, const char *suffix);
