#include "compiler/front/words.h"

#include "compiler/front/resolver.h"
#include "support/spelling.h"

#include <string.h>

enum { ON_SCAN = ON_INNER_SCAN | ON_HOST_SCAN };

static const Word words[] = {
    {"tile", ATTR_TILE, ON_POINTS | ON_REDUCTION | ON_SCAN, "any binder"},
    {"chunk", ATTR_CHUNK, ON_REDUCTION, "a reduction's binder"},
    {"batch", ATTR_BATCH, ON_HOST_SCAN, "a scan around grids"},
    {"stages", ATTR_STAGES, ON_REDUCTION | ON_SCAN, "a scan or a reduction's binder"},
    {"unroll", ATTR_UNROLL, ON_SCAN, "a scan"},
};

const Word *word_find(const char *name) {
    for (int i = 0; i < COUNT_OF(words); i++)
        if (strcmp(words[i].name, name) == 0)
            return &words[i];
    return NULL;
}

const char *word_count_problem(const Word *word, Literal count) {
    if (count.type != TYPE_I64 || !literal_fits(count, TYPE_I64))
        return "the count must be an integer that fits i64";
    if (word->attr == ATTR_TILE && (count.integer < 1 || (count.integer & (count.integer - 1)) != 0))
        return "the count must be a power of two";
    if (word->attr == ATTR_CHUNK)
        return count.integer < 0 ? "the count must be 0 or more" : NULL;
    return count.integer < 1 ? "the count must be 1 or more" : NULL;
}

static void reject_unknown_word(Resolver *r, Node *node) {
    Spelling spelling = {.word = node->text};
    for (int i = 0; i < COUNT_OF(words); i++)
        spelling_consider(&spelling, words[i].name);
    resolver_reject(r, node, "unknown schedule word '%s'%s", node->text,
                    spelling.best ? did_you_mean(r->program->arena, spelling.best)
                                  : "; the words are tile, chunk, batch, stages and unroll");
}

/* `seen` has a bit for each earlier word of the binder. */
static void resolve_word(Resolver *r, Node *node, BinderPlace place, unsigned *seen) {
    const Word *word = node->text ? word_find(node->text) : NULL;
    Node *count = node_child(node, 0);
    unsigned bit = word ? 1U << (word - words) : 0, unroll_bit = 1U << (word_find("unroll") - words);
    if (!node->text)
        resolver_reject(r, node,
                        "expected a schedule word before this; a count that is an expression needs "
                        "parentheses, as in tile (2 * N)");
    else if (!word)
        reject_unknown_word(r, node);
    else if (!(word->places & place))
        resolver_reject(r, node, "'%s' does not apply here: it goes on %s", word->name, word->places_text);
    else if (*seen & bit)
        resolver_reject(r, node, "'%s' is given twice for this binder", word->name);
    else if (*seen & unroll_bit)
        resolver_reject(r, node, "'unroll' must come last, after '%s'", word->name);
    else if (!count && word->attr != ATTR_UNROLL)
        resolver_reject(r, node, "'%s' needs a count, as in %s 4", word->name, word->name);
    else if (count)
        resolve_expression(r, count);
    *seen |= node->rejected ? 0 : bit;
}

/* A setting becomes one more word of the binder. It comes last, so it overrides what the source says. */
static void apply_setting(Arena *arena, Node *binder, const Setting *setting) {
    Node *word = ARENA_NEW(arena, Node), *count = setting->count ? ARENA_NEW(arena, Node) : NULL;
    *word = (Node){.kind = NODE_WORD, .span = binder->span, .text = setting->word};
    if (count)
        *count = (Node){.kind = NODE_INTEGER, .span = binder->span, .text = setting->count};
    VEC_PUSH(arena, &word->children, count);
    VEC_PUSH(arena, &node_child(binder, 2)->children, word);
}

void resolve_words(Resolver *r, Node *binder, BinderPlace place) {
    unsigned seen = 0;
    VEC_FOR(word, &node_child(binder, 2)->children)
        resolve_word(r, *word, place, &seen);
    VEC_FOR(setting, &r->program->settings)
        if (setting->binder == binder->text && word_find(setting->word)->places & place) {
            apply_setting(r->program->arena, binder, setting);
            setting->used = true;
        }
}
