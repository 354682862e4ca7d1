/* The rules that relate ops to each other: scopes, links, and where each op may stand. op_rules.c has the rest. */
#include "compiler/ir/verify.h"

#include "compiler/ir/memory.h"
#include "compiler/ir/op_rules.h"

typedef struct {
    const Function *fn;
    const Value **visible; // By id: the values in scope.
} Verifier;

/* What lies around a region. */
typedef struct {
    bool in_grid, in_launch, in_reduction;
} Context;

static bool is_visible(const Verifier *v, const Value *value) {
    if (value_is_const(value))
        return map_find(&v->fn->constants[value->type], value->bits) == value;
    return value->id < v->fn->num_values && v->visible[value->id] == value;
}

static void set_visible(Verifier *v, const ValueList *values, bool visible) {
    VEC_FOR(value, values)
        v->visible[(*value)->id] = visible ? *value : NULL;
}

static bool check_uses(const Verifier *v, const Op *op) {
    for (int i = 0; i < op->operands.count; i++) {
        const Use *use = op->operands.items[i];
        if (use->user != op || *use->link != use)
            return op_reject(op, "is missing from the use list of operand %d", i + 1);
        if (!is_visible(v, use->value))
            return op_reject(op, "uses operand %d (%s) where it is not defined", i + 1,
                             use->value->name ? use->value->name : "unnamed");
    }
    return true;
}

static const char *stage_problem(const Op *op, Stage stage) {
    if (stage == STAGE_THREAD && op_has(op, BEFORE_THREADS))
        return "cannot be in thread IR";
    if (stage == STAGE_LOOP && (op->kind == OP_LAUNCH || op->kind == OP_BARRIER || op->kind == OP_PREFETCH))
        return "cannot be in loop IR";
    return NULL;
}

static const char *place_problem(const Op *op, Context context) {
    const Op *parent = op_parent(op);
    bool on_host = !context.in_grid && !context.in_launch;
    if (op_has(op, HOST_ONLY) && !on_host)
        return "cannot be inside a grid or a launch";
    if (op_has(op, THREAD_ONLY) && !context.in_launch)
        return "must be inside a launch";
    if (on_host && (op_has(op, READS | WRITES | COLLECTIVE) || op->kind == OP_EACH || op->kind == OP_PRINT ||
                    op->kind == OP_PREFETCH))
        return "must be inside a grid or a launch";
    if (op_has(op, ACCUMULATES) && (!parent || parent->kind != OP_REDUCE))
        return "must stand directly in a 'reduce'";
    if ((op->kind == OP_PARAM || op->kind == OP_ARRAY) && parent)
        return "must stand directly in the kernel's body";
    if ((op->kind == OP_GRID || op->kind == OP_LAUNCH) && context.in_reduction)
        return "cannot be inside a 'reduce'";
    if (op->kind == OP_YIELD && op->next)
        return "must be the last op of its region";
    return NULL;
}

static const char *space_problem(const Op *op, Context context, Stage stage) {
    if (!op_has(op, DECLARES_ARRAY))
        return NULL;
    const Value *array = op_result(op, 0);
    Space space = array_space(array);
    if (!context.in_grid && !context.in_launch)
        return space == SPACE_DEVICE ? NULL : "outside grids and launches must have space=device";
    if (space == SPACE_DEVICE)
        return "inside a grid or a launch cannot have space=device";
    if (stage == STAGE_LOOP)
        return space == SPACE_POINT ? NULL : "inside a grid of loop IR must have space=point";
    if (stage == STAGE_THREAD && (space == SPACE_POINT || array_rank(array) != 1 || op_parent(op)->kind != OP_LAUNCH))
        return "in thread IR must be shared or local, have rank 1, and stand directly in the launch";
    return NULL;
}

/* The loop that an access's `along` names, counting from the outermost grid around it. NULL if there is none. */
static const Op *followed_loop(const Op *access, const Op **grid) {
    int64_t loops = 0, outwards = -1;
    for (const Op *outer = op_parent(access); outer; outer = op_parent(outer)) {
        loops += op_has(outer, LOOP);
        if (outer->kind == OP_GRID) {
            *grid = outer;
            outwards = loops - 1;
        }
    }
    int64_t along = op_attr(access, ATTR_ALONG, 0);
    for (const Op *outer = op_parent(access); outer && along >= 0; outer = op_parent(outer))
        if (op_has(outer, LOOP) && outwards-- == along)
            return outer;
    return NULL;
}

static const char *layout_problem(const Op *op, Stage stage) {
    static const AttrKey counts[] = {ATTR_VECTOR, ATTR_SPREAD, ATTR_SPACING, ATTR_REPEAT};
    for (int i = 0; stage == STAGE_TILE && i < COUNT_OF(counts); i++)
        if (op_attr(op, counts[i], 1) < 1 || op_attr(op, counts[i], 1) > 1 << 16)
            return "needs a vector, spread, spacing and repeat from 1 to 65536";
    if (stage != STAGE_TILE || !op_has(op, ACCESS) || !op_has_attr(op, ATTR_VECTOR))
        return NULL;
    const Op *grid = NULL, *loop = followed_loop(op, &grid);
    if (!loop)
        return "has an 'along' that is the depth of no loop around it";
    // On the matrix unit, a loop's layout is not that of its accesses.
    bool fits = op_has_attr(grid, ATTR_UNIT) || op_attr(loop, ATTR_VECTOR, 1) % op_attr(op, ATTR_VECTOR, 1) == 0;
    return fits ? NULL : "needs a vector that divides that of its loop";
}

static bool accept(const Op *op, const char *problem) { return !problem || op_reject(op, "%s", problem); }

static bool ends_in_yield(const Region *region) { return region->last && region->last->kind == OP_YIELD; }

static bool check_region(Verifier *v, const Region *region, Context context);

/* Regions come first, because an op's rule looks at their yields. */
static bool check_op(Verifier *v, const Op *op, Context context) {
    if (!accept(op, stage_problem(op, v->fn->stage)) || !accept(op, place_problem(op, context)) || !check_uses(v, op))
        return false;
    if (!accept(op, layout_problem(op, v->fn->stage)))
        return false;
    Context inner = {.in_grid = context.in_grid || op->kind == OP_GRID,
                     .in_launch = context.in_launch || op->kind == OP_LAUNCH,
                     .in_reduction = context.in_reduction || op->kind == OP_REDUCE};
    VEC_FOR(region, &op->regions) {
        if ((*region)->owner != op || (*region)->fn != v->fn)
            return op_reject(op, "has a region that belongs elsewhere");
        if (!ends_in_yield(*region))
            return op_reject(op, "has a region that does not end in a yield");
        if (!check_region(v, *region, inner))
            return false;
    }
    return op_follows_rules(op) && accept(op, space_problem(op, context, v->fn->stage));
}

static bool check_region(Verifier *v, const Region *region, Context context) {
    set_visible(v, &region->args, true);
    FOR_OPS(op, region) {
        if (!check_op(v, op, context))
            return false;
        set_visible(v, &op->results, true);
    }
    FOR_OPS(op, region)
        set_visible(v, &op->results, false);
    set_visible(v, &region->args, false);
    return true;
}

static bool check_positions(const Function *fn, Arena *scratch) {
    int count = 0;
    FOR_OPS(op, fn->body)
        count += op_has_attr(op, ATTR_POSITION);
    bool *taken = ARENA_ARRAY(scratch, bool, count);
    FOR_OPS(op, fn->body) {
        if (!op_has_attr(op, ATTR_POSITION))
            continue;
        int64_t position = op_attr(op, ATTR_POSITION, 0);
        if (position >= count || taken[position])
            return op_reject(op, "cannot have position=%lld: the positions must be 0 to %d, each once",
                             (long long)position, count - 1);
        taken[position] = true;
    }
    return true;
}

bool ir_verify_function(const Function *fn) {
    if (!ends_in_yield(fn->body) || fn->body->args.count) {
        diag_error(fn->module->diags, fn->span,
                   "invalid IR in kernel '%s': its body must take no arguments and end in a yield", fn->name);
        return false;
    }
    Arena scratch = {0};
    Verifier v = {fn, ARENA_ARRAY(&scratch, const Value *, fn->num_values)};
    bool valid = check_region(&v, fn->body, (Context){0}) && check_positions(fn, &scratch);
    arena_release(&scratch);
    return valid;
}

bool ir_verify_module(const Module *module) {
    bool valid = true;
    VEC_FOR(fn, &module->functions)
        valid &= ir_verify_function(*fn);
    return valid;
}
