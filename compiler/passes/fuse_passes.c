/* Make one pass of several reductions over one range, so that their data is read once.
 *
 *   %top = reduce 0, %N (%j) {                 %top, %a = reduce 0, %N (%j) {
 *     %m = accumulate max %x[%j]                 %m = accumulate max %x[%j]
 *   }                                    =>      %s = accumulate add exp(%x[%j] - r(%m)), %m
 *   %total = reduce 0, %N (%j) {               }
 *     %s = accumulate add exp(%x[%j] - %top)   %total = %N > 0 ? %a * exp(%top - %top) : 0
 *   }
 *
 * A reduction joins an earlier one in its region if no write between them touches what it reads, and if each of its
 * accumulators either needs no result of that one or is a sum that late_sum.h can rewrite. It fuses wherever that is
 * legal: whether a row stays on chip is the scheduler's choice. Invariant values must have been hoisted.
 *
 * A `relaxed` sum may first be split by linear_sum.h. A reduction that stands before a small `each` moves into it, if
 * it can join all the sums there and they need it or repeat its work. That is flash attention: the schedule computes
 * what does not depend on the point only once. */
#include "compiler/ir/memory.h"
#include "compiler/passes/late_sum.h"
#include "compiler/passes/linear_sum.h"
#include "compiler/passes/move_into_each.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/regions.h"

/* How many earlier reductions each one tries to join, and how far a result is followed to find a name for it. */
enum { MAX_CANDIDATES = 8, MAX_NAME_DISTANCE = 4 };
/* More accumulators in one pass would not fit a thread's registers. */
enum { MAX_RESULTS = 64 };

typedef struct {
    Dependence dependence;
    OpList inputs;
    LateSum *sums; // For each result of the second; with no levels if it is not late.
} Fusion;

// ---- Words for remarks

static const char *noun_of(const Op *reduce) {
    static const char *const nouns[] = {"sum", "product", "minimum", "maximum"};
    int64_t monoid = op_attr(region_yielded(loop_body(reduce), 0)->op, ATTR_MONOID, COUNT_OF(nouns));
    return monoid < COUNT_OF(nouns) ? nouns[monoid] : "reduction";
}

static const char *describe(Arena *arena, const Op *reduce) {
    VEC_FOR(result, &reduce->results)
        if ((*result)->name)
            return arena_printf(arena, "'%s'", (*result)->name);
    const Value *value = op_result(reduce, 0);
    for (int i = 0; i < MAX_NAME_DISTANCE && value_has_one_use(value) && op_has(value->uses->user, ELEMENTWISE); i++) {
        value = op_result(value->uses->user, 0);
        if (value->name)
            return arena_printf(arena, "the %s in '%s'", noun_of(reduce), value->name);
    }
    return arena_printf(arena, "the %s on line %d", noun_of(reduce), reduce->span.line);
}

static const char *describe_manner(const Fusion *fusion) {
    const char *manner = "";
    for (int i = 0; i < fusion->dependence.second->results.count; i++) {
        if (fusion->sums[i].exp)
            return ", as a running sum";
        if (fusion->sums[i].num_factors > 0)
            manner = ", with a factor moved out of the sum";
    }
    return manner;
}

// ---- Planning

static bool words_differ(const Op *first, const Op *second, AttrKey word) {
    return op_has_attr(first, word) && op_has_attr(second, word) && op_attr(first, word, 0) != op_attr(second, word, 0);
}

/* A late reduce is no obstacle in itself: it is a level of a late sum, or else unused. */
static bool has_late_check(const Dependence *d) {
    FOR_NESTED_OPS(op, loop_body(d->second))
        if (op->kind != OP_REDUCE && op_is_late(d, op) && op_holds(op, FAULTS))
            return true;
    return false;
}

/* NULL if the accumulators of the two can share a loop, or else the reason. */
static const char *plan_sums(Arena *arena, Op *first, Op *second, Fusion *fusion) {
    if (!loops_share_range(first, second))
        return "their ranges differ";
    if (first->results.count + second->results.count > MAX_RESULTS)
        return "that pass would have too many accumulators";
    if (words_differ(first, second, ATTR_CHUNK))
        return "they ask for different chunks";
    *fusion =
        (Fusion){dependence_between(arena, first, second), .sums = ARENA_ARRAY(arena, LateSum, second->results.count)};
    const Dependence *d = &fusion->dependence;
    const char *reason = "it needs the final value of that pass";
    for (int i = 0; i < second->results.count; i++) {
        Value *partial = region_yielded(loop_body(second), i);
        if (value_is_late(d, partial) && !late_sum_plan(d, partial->op, &fusion->sums[i], &reason))
            return reason;
    }
    return has_late_check(d) ? reason : NULL;
}

/* NULL if the two can fuse, or else the reason. */
static const char *plan_fusion(Arena *arena, Op *first, Op *second, Fusion *fusion) {
    const char *reason = plan_sums(arena, first, second, fusion);
    return reason ? reason : dependence_find_inputs(&fusion->dependence, &fusion->inputs);
}

// ---- Fusing

static void merge_words(Op *first, const Op *second) {
    static const AttrKey words[] = {ATTR_TILE, ATTR_CHUNK, ATTR_STAGES};
    for (int i = 0; i < COUNT_OF(words); i++) {
        AttrKey word = words[i];
        if (words_differ(first, second, word))
            diag_warning(op_function(first)->module->diags, second->span,
                         "'%s %lld' is not used: this reduction shares a pass with one that has '%s %lld'",
                         attr_info[word].text, (long long)op_attr(second, word, 0), attr_info[word].text,
                         (long long)op_attr(first, word, 0));
        else if (op_has_attr(second, word))
            op_set_attr(first, word, op_attr(second, word, 0));
    }
    if (!op_has_attr(second, ATTR_RELAXED))
        op_remove_attr(first, ATTR_RELAXED);
}

/* The late ops that the terms no longer use are left for dce, and until then use values defined after them. */
static void fuse(const Fusion *fusion) {
    Op *first = fusion->dependence.first, *second = fusion->dependence.second, *yield = loop_body(first)->last;
    for (int i = fusion->inputs.count - 1; i >= 0; i--)
        op_move(fusion->inputs.items[i], first->parent, first);
    merge_words(first, second);
    value_replace(loop_index(second), loop_index(first));
    region_move_ops(loop_body(second), yield);
    Builder b = builder_before(second);
    VEC_FOR(result, &second->results) {
        const LateSum *sum = &fusion->sums[(*result)->index];
        Value *partial = region_yielded(loop_body(second), (*result)->index);
        value_forward(*result,
                      sum->num_levels > 0 ? late_sum_apply(&b, &fusion->dependence, sum) : reduce_add_result(partial));
    }
    op_erase(second);
}

static void explain_fusion(Arena *arena, const Fusion *fusion) {
    const Op *first = fusion->dependence.first, *second = fusion->dependence.second;
    Span a = first->span, b = second->span;
    if (a.source == b.source && a.line == b.line && a.column == b.column)
        function_remark(op_function(second), b, "several calls of this %s share one pass", noun_of(second));
    else
        function_remark(op_function(second), b, "%s joins the pass that computes %s%s", describe(arena, second),
                        describe(arena, first), describe_manner(fusion));
}

static bool is_candidate(const Op *op) {
    return op->kind == OP_REDUCE && op->results.count > 0 && op_only_computes(op);
}

static Op *previous_candidate(const Op *op) {
    Op *earlier = op->prev;
    while (earlier && !is_candidate(earlier))
        earlier = earlier->prev;
    return earlier;
}

static bool join(Arena *arena, Op *first, Op *second) {
    Fusion fusion;
    if (plan_fusion(arena, first, second, &fusion))
        return false;
    explain_fusion(arena, &fusion);
    fuse(&fusion);
    return true;
}

static bool join_by_linear_rule(Arena *arena, Op *first, Op *second) {
    LinearSplit split;
    if (!op_has_attr(second, ATTR_RELAXED) || !linear_split_begin(arena, first, second, &split))
        return false;
    Fusion fusion;
    if (plan_fusion(arena, first, split.reduce, &fusion)) {
        linear_split_cancel(&split);
        return false;
    }
    function_remark(op_function(first), second->span,
                    "%s is linear in %s, so its %d parts join that pass, which then has %d accumulators",
                    describe(arena, second), describe(arena, first), split.reduce->results.count,
                    first->results.count + split.reduce->results.count);
    linear_split_commit(&split);
    fuse(&fusion);
    return true;
}

static bool join_earlier(Arena *arena, Op *second) {
    Op *first = previous_candidate(second);
    for (int i = 0; first && i < MAX_CANDIDATES; i++, first = previous_candidate(first))
        if (join(arena, first, second) || join_by_linear_rule(arena, first, second))
            return true;
    return false;
}

// ---- Across an `each`

static bool holds_reduce(const Op *loop) {
    FOR_NESTED_OPS(op, loop_body(loop))
        if (op->kind == OP_REDUCE)
            return true;
    return false;
}

/* Whether `first` would join every sum of its range in the `each`, and to some gain. Else `*reason` may say why not. */
static bool gains_inside(Arena *arena, Op *first, const Op *each, const char **reason) {
    bool gains = false;
    FOR_OPS(second, loop_body(each)) {
        Fusion fusion;
        if (!is_candidate(second) || !loops_share_range(first, second))
            continue;
        *reason = plan_sums(arena, first, second, &fusion);
        if (*reason)
            return false;
        gains |= holds_reduce(first) && holds_reduce(second);
        for (int i = 0; i < second->results.count; i++)
            gains |= fusion.sums[i].exp != NULL;
    }
    return gains;
}

static bool take_earlier_reduction(Arena *arena, Op *each) {
    Op *first = previous_candidate(each);
    for (int i = 0; first && i < MAX_CANDIDATES; i++, first = previous_candidate(first)) {
        const char *reason = NULL;
        if (gains_inside(arena, first, each, &reason) && !(reason = move_into_each(arena, first, each)))
            return true;
        if (reason)
            function_remark(op_function(each), each->span, "the sums here cannot join the pass that computes %s: %s",
                            describe(arena, first), reason);
    }
    return false;
}

/* Whether each has a sum over one range with an inner reduction, which they may then have in common. */
static bool may_share_work(const Op *first, const Op *second) {
    FOR_OPS(a, loop_body(first))
        if (is_candidate(a) && holds_reduce(a))
            FOR_OPS(b, loop_body(second))
                if (is_candidate(b) && loops_share_range(a, b) && holds_reduce(b))
                    return true;
    return false;
}

static bool take_earlier_each(Op *second) {
    Op *first = second->prev;
    while (first && first->kind != OP_EACH)
        first = first->prev;
    return first && may_share_work(first, second) && merge_eaches(first, second);
}

// ---- The pass

static bool fuse_ops_of(Arena *arena, Region *region) {
    bool changed = false;
    FOR_OPS_SAFE(op, region)
        changed |= is_candidate(op) ? join_earlier(arena, op) : op->kind == OP_EACH && take_earlier_each(op);
    for (Op *op = region->first; op && !changed; op = op->next)
        changed = is_small_each(op) && take_earlier_reduction(arena, op);
    return changed;
}

/* Inner reductions wait for a round in which the outer ones stay as they are, so that equal ones are shared first. */
static bool fuse_in_region(Region *region) {
    Arena scratch = {0};
    bool changed = fuse_ops_of(&scratch, region);
    arena_release(&scratch);
    if (changed)
        return true;
    FOR_OPS(op, region)
        VEC_FOR(inner, &op->regions)
            changed |= fuse_in_region(*inner);
    return changed;
}

static void explain_refusals(Function *fn) {
    Arena scratch = {0};
    FOR_NESTED_OPS(op, fn->body) {
        Op *first = is_candidate(op) ? previous_candidate(op) : NULL;
        Fusion fusion;
        if (first)
            function_remark(fn, op->span, "%s cannot join the pass that computes %s: %s", describe(&scratch, op),
                            describe(&scratch, first), plan_fusion(&scratch, first, op, &fusion));
    }
    arena_release(&scratch);
}

bool pass_fuse_passes(Function *fn) {
    bool changed = false;
    while (fuse_in_region(fn->body)) {
        pass_dce(fn);
        pass_share(fn);
        changed = true;
    }
    explain_refusals(fn);
    return changed;
}
