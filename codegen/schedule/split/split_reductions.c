/* Spread a reduction whose longest row would set the wall time over a further axis of a launch, and merge the partial
 * results in a fixed order. Ragged grids are balanced in the same way.
 *
 *   grid …     =>     if (a split pays) { launches over chunks; the grid, merging them } else { grid … }
 *
 * cost.c makes the choice, split_regular.c and split_loaded.c the launches. This runs after `place-checks`: a chunk
 * visits only indices that the whole loop would have, so whatever made its accesses safe still holds. */
#include "codegen/schedule/passes.h"
#include "codegen/schedule/split/splits.h"
#include "codegen/schedule/survey/survey.h"
#include "compiler/ir/clone.h"
#include "compiler/passes/nest.h"

enum {
    MAX_SPLITS = 8,  // Of one grid. Each adds launches to compile.
    PLAN_ARRAYS = 5, // The most tables that a split of loaded ranges adds.
};

/* Which of a grid's loops are split. */
typedef enum {
    CHOICE_WORDS,     // Those with a `chunk` to honour. The others are then left alone.
    CHOICE_INNERMOST, // For nests of reductions whose outer ranges are too short to give many chunks.
    CHOICE_OUTERMOST,
} Choice;

typedef struct {
    Arena arena;
    const Target *target;
    Op *grid;
    Choice choice;
} Splitter;

static bool has_word(const Op *loop) { return op_attr(loop, ATTR_CHUNK, 0) > 0; }

/* The loop that follows the axes, if that is all there is to the grid and only the device knows its range. */
static Op *ragged_loop(Splitter *s) {
    Op *loop = s->grid;
    while (loop && !value_is_inside(loop_lo(loop), s->grid) && !value_is_inside(loop_hi(loop), s->grid))
        loop = nest_next_loop(loop, s->grid);
    return loop;
}

static bool is_candidate(Splitter *s, Op *op) {
    if (op->kind != OP_REDUCE)
        return s->choice == CHOICE_OUTERMOST && (op->kind == OP_GRID || op->kind == OP_EACH) && op == ragged_loop(s);
    if (op->results.count == 0 || s->choice == CHOICE_WORDS)
        return op->results.count > 0 && has_word(op);
    if (op_has_attr(op, ATTR_CHUNK))
        return false;
    if (s->choice == CHOICE_OUTERMOST)
        return !op_enclosing(op, OP_REDUCE);
    const Op *outer = op_enclosing(op, OP_REDUCE);
    return !loop_holds_loops(op) && !(outer && op_has_attr(outer, ATTR_CHUNK)) &&
           !value_is_inside(loop_lo(op), s->grid) && !value_is_inside(loop_hi(op), s->grid);
}

/* A launch that merges early holds both the partial results and the merged ones. */
static bool has_room_for_arrays(Splitter *s, const Site *site) {
    Map arrays = {.arena = &s->arena};
    FOR_NESTED_OPS(op, loop_body(s->grid))
        VEC_FOR(use, &op->operands)
            if (value_is_array((*use)->value) && !value_is_inside((*use)->value, s->grid))
                map_put(&arrays, (*use)->value, op);
    int needed = (int)arrays.count + 2 * partial_arrays(site) + (site_is_regular(site) ? 0 : PLAN_ARRAYS);
    return needed <= s->target->max_arrays;
}

/* As site_find, within the target's limits. */
static const char *find_obstacle(Splitter *s, Op *loop, Site *site) {
    const char *obstacle = site_find(site, &s->arena, s->grid, loop);
    if (!obstacle && s->target->max_arrays && !has_room_for_arrays(s, site))
        return "its partial results would take more arrays than a launch may use";
    return obstacle;
}

/* Finds the next loop, from `op` on, for which some launch might want a split. */
static bool find_site(Splitter *s, Op *op, Site *site, Cut *cut) {
    for (; op; op = op_walk_next(op, loop_body(s->grid))) {
        if (!is_candidate(s, op) || loop_constant_extent(op) == 0 || (!has_word(op) && loop_is_small(op)) ||
            find_obstacle(s, op, site))
            continue;
        Builder host = builder_before(s->grid);
        *cut = site_cut(site, &host, s->target);
        if (!value_is_int(cut->pays, false))
            return true;
    }
    return false;
}

static void refuse_word(Op *loop, const char *obstacle) {
    Function *fn = op_function(loop);
    function_remark(fn, loop->span, "the reduction over '%s' is not split: %s", loop_name(loop), obstacle);
    diag_warning(fn->module->diags, loop->span, "'chunk %lld' on '%s' cannot be honoured: %s",
                 (long long)op_attr(loop, ATTR_CHUNK, 0), loop_name(loop), obstacle);
    op_remove_attr(loop, ATTR_CHUNK);
}

/* Leaves only the words that will be honoured. */
static void review_words(Splitter *s) {
    const Op *last = NULL;
    int count = 0;
    FOR_NESTED_OPS(op, loop_body(s->grid)) {
        if (op->kind != OP_REDUCE || !has_word(op))
            continue;
        Site site;
        const char *obstacle = find_obstacle(s, op, &site);
        if (last && op_is_within(op, last))
            obstacle = arena_printf(&s->arena, "the reduction over '%s' around it is split", loop_name(last));
        else if (!obstacle && count++ >= MAX_SPLITS)
            obstacle = "its grid has too many others that are split";
        if (obstacle)
            refuse_word(op, obstacle);
        else
            last = op;
    }
    s->choice = last ? CHOICE_WORDS : CHOICE_OUTERMOST;
}

static void remark_on_split(const Site *site) {
    Function *fn = op_function(site->loop);
    const Op *loop = site->loop;
    const char *when = site_is_regular(site) ? "in calls whose points are few and whose range is long"
                                             : "in calls where one range could set the wall time";
    if (has_word(loop))
        when = arena_printf(site->arena, "of about %lld", (long long)op_attr(loop, ATTR_CHUNK, 0));
    function_remark(fn, loop->span, "the %s over '%s' is split into chunks %s%s",
                    loop->kind == OP_REDUCE ? "reduction" : "ragged grid", loop_name(loop), when,
                    site_is_regular(site) ? "" : "; a launch plans them from the loaded ranges");
}

static bool has_loop_beside(const Op *loop, const Op *around) {
    FOR_NESTED_OPS(op, loop_body(around))
        if (op_has(op, LOOP) && !op_is_within(loop, op) && !op_is_within(op, loop) && !loop_is_small(op))
            return true;
    return false;
}

/* A grid that does nothing long but merge is the last launch. Any other would be held to the merge's few points. */
static void separate_merge(Splitter *s, Op *merge) {
    for (Op *outer; (outer = op_enclosing(merge, OP_REDUCE)) && !has_loop_beside(merge, outer);)
        merge = outer;
    Site site;
    if (has_loop_beside(merge, s->grid) && !site_find(&site, &s->arena, s->grid, merge))
        site_compute_first(&site);
}

static void split_all(Splitter *s) {
    Site site;
    Cut cut;
    for (int n = 0; n < MAX_SPLITS && find_site(s, loop_body(s->grid)->first, &site, &cut); n++) {
        remark_on_split(&site);
        Op *merge = site_is_regular(&site) ? split_regular(&site, &cut) : split_loaded(&site, &cut);
        if (!merge)
            return;
        separate_merge(s, merge);
    }
}

/* Splits a copy of the grid, for the calls where that pays. Returns whether any calls are left to the grid itself. */
static bool offer_split(Splitter *s) {
    Op *grid = s->grid, *from = loop_body(grid)->first;
    Builder b = builder_before(grid);
    Value *pays = const_bool(b.fn, false);
    Site site;
    Cut cut;
    for (int n = 0; n < MAX_SPLITS && find_site(s, from, &site, &cut); n++) {
        if (s->choice != CHOICE_INNERMOST || site_is_nested(&site))
            pays = build_binary(&b, OP_OR, pays, cut.pays);
        from = op_walk_next(site.loop, loop_body(grid));
    }
    if (!value_is_const(pays)) {
        Region *plain = op_region(build_branch(&b, pays), 1);
        s->grid = clone_op(&b, grid, &(Map){.arena = &s->arena});
        op_move(grid, plain, plain->last);
    }
    if (!value_is_int(pays, false))
        split_all(s);
    s->grid = grid;
    return !value_is_int(pays, true);
}

/* Whether it is the last thing that its point does, so that chunks of it may run before the point. */
static bool ends_point(const Splitter *s, const Op *loop) {
    for (const Op *op = loop; op != s->grid; op = op_parent(op))
        if (op->next->kind != OP_YIELD || !nest_can_repeat_before(op, s->grid))
            return false;
    return true;
}

/* A later loop may need the earlier ones, and its chunks repeat them. That is cheap only if those are split too. */
static void split_long_rows(Splitter *s) {
    bool all_are_split = true;
    int count = 0;
    FOR_NESTED_OPS(op, loop_body(s->grid)) {
        if (!op_has(op, LOOP) || !value_is_inside(loop_lo(op), s->grid) || count == MAX_SPLITS)
            continue;
        Site site;
        bool can_split = (op->kind == OP_REDUCE ? is_candidate(s, op) : op->kind != OP_SCAN && ends_point(s, op)) &&
                         !op_has_attr(op, ATTR_STAGES) && !find_obstacle(s, op, &site) &&
                         (!site.needs_loops || (count > 0 && all_are_split));
        Builder host = builder_before(s->grid);
        Cut cut = can_split ? site_cut_outliers(&site, &host, s->target) : (Cut){0};
        if (!can_split || value_is_int(cut.pays, false)) {
            all_are_split = false;
            continue;
        }
        function_remark(host.fn, op->span, "where the ranges of '%s' are many, only the long ones are split",
                        loop_name(op));
        split_outliers(&site, &cut);
        count++;
    }
}

static void split_grid(Op *grid, const Target *target) {
    Splitter s = {.target = target, .grid = grid};
    review_words(&s);
    // Tensor cores take a grid only in the forms that they know.
    bool is_free = s.choice != CHOICE_WORDS && !holds_matrix_product(grid, &s.arena), is_left = true;
    if (is_free) {
        s.choice = CHOICE_INNERMOST;
        is_left = offer_split(&s);
        s.choice = CHOICE_OUTERMOST;
    }
    if (is_left && offer_split(&s) && is_free)
        split_long_rows(&s);
    arena_release(&s.arena);
}

bool pass_split_reductions(Function *fn, const Target *target) {
    if (fn->stage != STAGE_LOOP)
        return false;
    Arena arena = {0};
    int num_values = fn->num_values;
    OpList grids = function_grids(fn, &arena);
    VEC_FOR(grid, &grids)
        split_grid(*grid, target);
    arena_release(&arena);
    return fn->num_values > num_values;
}
