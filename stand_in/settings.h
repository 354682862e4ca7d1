/* The words of KILN_STAND_IN, which docs/metal.md lists. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static inline bool setting_is_on(const char *word) {
    const char *words = getenv("KILN_STAND_IN");
    return words && strstr(words, word);
}
