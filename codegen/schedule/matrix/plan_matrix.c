/* The variants run from the fastest way to fill shared memory to the one that asks nothing of the arrays:
 *
 *   tensors    a producer warp starts tensor-map copies, and persistent warpgroups multiply
 *   vectors    all threads start 16-byte copies, or compute their part of a factor
 *   elements   the same, an element at a time */
#include "codegen/schedule/matrix/plan_matrix.h"

#include "codegen/schedule/matrix/draft.h"
#include "codegen/schedule/matrix/rows.h"
#include "codegen/schedule/variants/variants.h"

/* Each size yields to any later one that costs less. */
static void append_cheapest(Variants *variants, Draft *drafts, int count) {
    Value *least = NULL;
    for (int i = count - 1; i >= 0 && count > 1; i--) {
        Value *cost = build_launch_cost(&variants->head, &drafts[i].nest, variants->original->target);
        if (least)
            draft_require(&drafts[i], build_binary(&variants->head, OP_LE, cost, least));
        least = least ? build_binary(&variants->head, OP_MIN, least, cost) : cost;
    }
    for (Draft *d = drafts; d < drafts + count; d++) {
        if (variants->complete || value_is_int(d->condition, false)) {
            op_erase(d->nest.grid);
            continue;
        }
        op_move(d->nest.grid, variants->next.region, variants->next.before);
        variants_append(variants, d->nest.grid, d->condition);
    }
}

static bool is_new(const Draft *first, const Draft *d) {
    while (first < d && !same_tiles(&first->nest, &d->nest))
        first++;
    return first == d;
}

typedef struct {
    bool exists, has_own_demands;
} Outcome;

static Outcome add_form(Variants *variants, const Op *rows, Form form, bool warns) {
    TileSizes sizes = tile_sizes(variants->original, rows, form.unit, form.filling, form.has_vectors);
    Draft drafts[MAX_TILE_SIZES];
    int count = 0;
    for (int i = 0; i < sizes.count && !variants->complete; i++) {
        form.size = sizes.items[i];
        Draft *d = &drafts[count];
        draft_start(d, &variants->head, &variants->next, variants->original, rows);
        if ((count == 0 || size_is_worth_compiling(&d->nest, form.size)) &&
            draft_plan(d, form, variants->original->target, warns && count == 0) && is_new(drafts, d))
            count++;
        else
            op_erase(d->nest.grid);
    }
    append_cheapest(variants, drafts, count);
    return (Outcome){count > 0, count > 0 && drafts[0].has_own_demands};
}

/* An output of odd width should not cost the factors their fast path, so that case gets a variant of its own. */
static bool add_forms(Variants *variants, const Op *rows, MatrixUnit unit, Filling filling) {
    Outcome outcome = add_form(variants, rows, (Form){unit, filling, .has_vectors = true}, true);
    if (outcome.has_own_demands)
        add_form(variants, rows, (Form){unit, filling, .has_vectors = false}, false);
    return outcome.exists;
}

/* The last variant asks nothing, so if its smallest tiles fit then the chain can be completed. */
static bool can_fit(const Survey *s, const Op *rows) {
    Builder b = builder_before(s->grid);
    Draft d;
    draft_start(&d, &b, &b, s, rows);
    bool fits = draft_plan(&d, (Form){UNIT_WARP, FILLING_ELEMENTS, false, USUAL_SIZE}, s->target, false);
    op_erase(d.nest.grid);
    return fits;
}

static bool plan_variants(Survey *s) {
    const char *problem = NULL;
    Op *rows = choose_rows(s, &problem);
    if (!rows || !can_fit(s, rows)) {
        function_remark(op_function(s->grid), s->grid->span, "this grid does not use the tensor cores: %s",
                        rows ? "its smallest tiles do not fit the registers or the shared memory" : problem);
        return false;
    }
    lift_out_of_rows(s, rows);
    int64_t height = op_attr(rows, ATTR_TILE, loop_constant_extent(rows));
    bool has_groups = s->target->has_warpgroups && (height < 0 || height > WGMMA_ROWS / 2);
    Variants variants = variants_start(s);
    if (!has_groups || !add_forms(&variants, rows, UNIT_GROUP, FILLING_TENSORS))
        add_forms(&variants, rows, has_groups ? UNIT_GROUP : UNIT_WARP, FILLING_VECTORS);
    add_form(&variants, rows, (Form){UNIT_WARP, FILLING_ELEMENTS, .has_vectors = false}, false);
    variants_finish(&variants);
    return true;
}

bool plan_matrix(Op *grid, const Target *target) {
    Arena arena = {0};
    bool has_products = target->has_matrices && grid_sums_products(grid, &arena);
    bool planned = has_products && plan_variants(&(Survey){grid, target, &arena, .axes = grid_axes(grid, &arena)});
    arena_release(&arena);
    return planned;
}
