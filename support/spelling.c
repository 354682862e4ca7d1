#include "support/spelling.h"

#include "support/numbers.h"

#include <ctype.h>
#include <string.h>

enum { MAX_LENGTH = 64 };

static bool alike(char a, char b) { return tolower((unsigned char)a) == tolower((unsigned char)b); }

/* Insertions, deletions, changes and swaps of neighbours count one each. Case is free. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int64_t cost[MAX_LENGTH + 1][MAX_LENGTH + 1];
    for (int i = 0; i <= a_length; i++)
        for (int j = 0; j <= b_length; j++) {
            int64_t least = i + j;
            if (i > 0 && j > 0)
                least = min_i64(min_i64(cost[i - 1][j], cost[i][j - 1]) + 1,
                                cost[i - 1][j - 1] + !alike(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) && alike(a[i - 2], b[j - 1]))
                least = min_i64(least, cost[i - 2][j - 2] + 1);
            cost[i][j] = least;
        }
    return (int)cost[a_length][b_length];
}

void spelling_consider(Spelling *spelling, const char *name) {
    int word_length = (int)strnlen(spelling->word, MAX_LENGTH + 1), name_length = (int)strnlen(name, MAX_LENGTH + 1);
    if (word_length > MAX_LENGTH || name_length > MAX_LENGTH)
        return;
    int distance = edit_distance(spelling->word, word_length, name, name_length);
    if (3 * (int64_t)distance <= max_i64(word_length, name_length) &&
        (!spelling->best || distance < spelling->distance))
        *spelling = (Spelling){spelling->word, name, distance};
}
