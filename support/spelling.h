/* Finds the known name that a misspelt word was meant to be. Start one as `Spelling spelling = {.word = word}`. */
#pragma once

typedef struct {
    const char *word;
    const char *best; // The nearest name so far, the first among equals; NULL while none is near.
    int distance;
} Spelling;

void spelling_consider(Spelling *spelling, const char *name);
