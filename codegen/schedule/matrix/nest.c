#include "codegen/schedule/matrix/nest.h"

#include "codegen/schedule/survey/survey.h"
#include "compiler/ir/affine.h"

enum {
    MIN_EXTENT = 8, // A loop known to be shorter would be mostly padding.
    MAX_PRODUCTS = 16,
    MAX_NEST_DEPTH = 32,
    MAX_NEST_OPS = 2000,
};

Contraction *nest_contraction(const Nest *nest, const Op *op) {
    VEC_FOR(contraction, &nest->contractions)
        if (contraction->op == op)
            return contraction;
    return NULL;
}

bool nest_holds_contraction(const Nest *nest, const Op *op) {
    VEC_FOR(contraction, &nest->contractions)
        if (op_is_within(contraction->op, op))
            return true;
    return false;
}

bool nest_is_columns(const Nest *nest, const Op *loop) {
    VEC_FOR(contraction, &nest->contractions)
        if (contraction->columns == loop)
            return true;
    return false;
}

int nest_depth_bytes(const Nest *nest, const Op *loop) {
    VEC_FOR(contraction, &nest->contractions)
        if (contraction->depth == loop)
            return type_bytes(contraction->products.items[0].left.value->type);
    return 0;
}

bool nest_is_whole(const Nest *nest, const Op *loop) {
    int64_t extent = nest_is_quad(nest, loop) ? loop_constant_extent(loop) : -1;
    return extent > 0 && extent <= layout_tile(loop_layout(loop));
}

/* The loops around an op that spread over the quad. */
static LoopSet quads_around(const Nest *nest, const Op *op) {
    LoopSet quads = 0;
    for (op = op_parent(op); op; op = op_parent(op))
        quads |= nest_is_quad(nest, op) ? loop_bit(&nest->deps, op) : 0;
    return quads;
}

static LoopSet rows_around(const Nest *nest, const Op *op) {
    return op != nest->rows && op_is_within(op, nest->rows) ? loop_bit(&nest->deps, nest->rows) : 0;
}

bool nest_is_uniform(Nest *nest, Value *value, const Op *user) {
    LoopSet tiled = quads_around(nest, user) | rows_around(nest, user);
    return value_is_slice(nest, value) && !(dependence_of(&nest->deps, value) & tiled);
}

// ---- Finding contractions

static bool is_short(const Op *loop) {
    return loop_constant_extent(loop) >= 0 && loop_constant_extent(loop) < MIN_EXTENT;
}

static Value *narrow_source(const Value *value) {
    Value *source = value_def(value, OP_CAST) ? op_operand(value->op, 0) : NULL;
    bool is_narrow = source && (source->type == TYPE_F16 || source->type == TYPE_BF16 || source->type == TYPE_I8);
    return is_narrow && value->type == accumulator_type(source->type) ? source : NULL;
}

static bool collect_products(Arena *arena, Contraction *contraction, const Value *term, bool negated) {
    const Op *op = term->op;
    if (op && (op->kind == OP_ADD || (op->kind == OP_SUB && type_is_float(term->type))))
        return collect_products(arena, contraction, op_operand(op, 0), negated) &&
               collect_products(arena, contraction, op_operand(op, 1), negated != (op->kind == OP_SUB));
    if (!value_def(term, OP_MUL) || contraction->products.count == MAX_PRODUCTS)
        return false;
    Value *x = narrow_source(op_operand(op, 0)), *y = narrow_source(op_operand(op, 1));
    if (!x || !y || x->type != y->type)
        return false;
    VEC_PUSH(arena, &contraction->products, (Product){.left.value = x, .right.value = y, .negated = negated});
    return true;
}

static bool match_products(Arena *arena, Op *op, Contraction *contraction) {
    *contraction = (Contraction){.op = op, .depth = op_parent(op)};
    return op->kind == OP_ACCUMULATE && op_attr(op, ATTR_MONOID, 0) == MONOID_ADD &&
           collect_products(arena, contraction, op_operand(op, 1), false);
}

bool op_sums_products(Op *op, Arena *arena) { return match_products(arena, op, &(Contraction){0}); }

/* Puts the factor that varies with the rows on the left, and returns the loops that could be the columns. */
static LoopSet orient(Nest *nest, const Contraction *contraction, Product *product) {
    if (!value_spans(nest, product->left.value, nest->rows))
        *product = (Product){product->right, product->left, product->negated};
    Value *left = product->left.value, *right = product->right.value;
    bool fits = value_spans(nest, left, nest->rows) && !value_spans(nest, right, nest->rows) &&
                value_is_slice(nest, right) && value_spans(nest, left, contraction->depth) &&
                value_spans(nest, right, contraction->depth);
    return fits ? value_loops(nest, right) & ~value_loops(nest, left) : 0;
}

/* The innermost loop that serves as the columns of all the products, or NULL. */
static Op *find_columns(Nest *nest, const Contraction *contraction) {
    LoopSet candidates = ~dependence_of_range(&nest->deps, contraction->depth);
    candidates &= ~dependence_of(&nest->deps, op_operand(contraction->op, 0));
    VEC_FOR(product, &contraction->products)
        candidates &= orient(nest, contraction, product);
    for (Op *loop = contraction->depth; loop != nest->grid;) {
        loop = op_parent(loop);
        if (loop_is_parallel(loop) && !is_short(loop) && candidates & loop_bit(&nest->deps, loop))
            return loop;
    }
    return NULL;
}

bool nest_end_creeps(Nest *nest, Value *end) {
    if (value_def(end, OP_MIN) || value_def(end, OP_MAX))
        return nest_end_creeps(nest, op_operand(end->op, 0)) && nest_end_creeps(nest, op_operand(end->op, 1));
    Affine affine = affine_of(end);
    for (int i = 0; i < affine.num_terms; i++) {
        AffineTerm term = affine.terms[i];
        if (value_spans(nest, term.value, nest->rows) && (term.value != loop_index(nest->rows) || term.factor != 1))
            return false;
    }
    return true;
}

/* Whether the ranges of a block's rows may fail to join up into one. */
static bool may_have_gaps(Nest *nest, const Op *loop) {
    Value *lo = loop_lo(loop), *hi = loop_hi(loop);
    return nest_is_ragged(nest, loop) && value_spans(nest, lo, nest->rows) && value_spans(nest, hi, nest->rows) &&
           !(nest_end_creeps(nest, lo) && nest_end_creeps(nest, hi));
}

static void add_contraction(Nest *nest, Op *op) {
    Contraction contraction;
    if (!match_products(nest->arena, op, &contraction) || is_short(contraction.depth))
        return;
    contraction.columns = find_columns(nest, &contraction);
    if (!contraction.columns)
        return;
    bool keeps_all = value_is_int(op_operand(op, 0), true);
    contraction.is_filtered = !keeps_all || may_have_gaps(nest, contraction.depth);
    // A term is left out of one row by zeroing the left factor, which only registers allow.
    bool is_masked = !keeps_all || nest_is_ragged(nest, contraction.depth);
    VEC_FOR(product, &contraction.products) {
        product->left.is_staged = !is_masked && value_is_slice(nest, product->left.value);
        product->right.is_staged = true;
    }
    map_put(&nest->quads, contraction.depth, op);
    map_put(&nest->quads, contraction.columns, op);
    VEC_PUSH(nest->arena, &nest->contractions, contraction);
}

// ---- What is left for registers

static void need_value(Nest *nest, const Value *value) {
    if (value->op)
        map_put(&nest->needed, value->op, value->op);
}

static void find_needed(Nest *nest, const Region *region) {
    for (Op *op = region->last; op; op = op->prev) {
        if ((op_has(op, ELEMENTWISE) || op->kind == OP_LOAD) && !nest_needs(nest, op))
            continue;
        map_put(&nest->needed, op, op);
        VEC_FOR(inner, &op->regions)
            find_needed(nest, *inner);
        const Contraction *contraction = nest_contraction(nest, op);
        for (int i = 0; i < op->operands.count; i++)
            if (!contraction || i != 1)
                need_value(nest, op_operand(op, i));
        for (int i = 0; contraction && i < contraction->products.count; i++)
            if (!contraction->products.items[i].left.is_staged)
                need_value(nest, contraction->products.items[i].left.value);
    }
}

/* The loops that an op's registers vary with. */
static LoopSet op_loops(const Nest *nest, const Op *op) {
    if (!nest_needs(nest, op) || op->kind == OP_YIELD || nest_contraction(nest, op))
        return 0;
    LoopSet loops = op_has(op, WRITES) || op->kind == OP_PRINT ? ~(LoopSet)0 : 0;
    VEC_FOR(result, &op->results)
        loops |= dependence_of(&nest->deps, *result);
    VEC_FOR(use, &op->operands)
        loops |= dependence_of(&nest->deps, (*use)->value);
    return loops;
}

static bool can_take_quad(const Nest *nest, const Op *loop) {
    if (loop == nest->rows || loop->kind == OP_GRID || is_short(loop))
        return false;
    FOR_NESTED_OPS(op, loop_body(loop))
        if (op_has(op, LOOP) || op_loops(nest, op) & quads_around(nest, loop))
            return false;
    return true;
}

// ---- What cannot be lowered

/* Whether a long loop around it, which takes one index at a time, changes neither its terms nor their ranges. */
static bool is_repeated(const Nest *nest, const Contraction *contraction) {
    LoopSet varies = dependence_of(&nest->deps, op_result(contraction->op, 0));
    for (const Op *loop = contraction->depth; loop && op_is_within(loop, nest->grid); loop = op_parent(loop)) {
        if (!op_has(loop, LOOP))
            continue;
        if (varies & loop_bit(&nest->deps, loop))
            varies |= dependence_of_range(&nest->deps, loop);
        else if (loop->kind != OP_REDUCE && loop_is_parallel(loop) && !nest_is_quad(nest, loop) && !is_short(loop))
            return true;
    }
    return false;
}

static const char *contraction_problem(Nest *nest, const Contraction *contraction) {
    LoopSet depth = loop_bit(&nest->deps, contraction->depth), quads = quads_around(nest, contraction->op);
    int bytes = nest_depth_bytes(nest, contraction->depth);
    if (nest_is_quad(nest, nest->rows) || (bytes == 1 && nest_is_columns(nest, contraction->depth)))
        return "one loop would need two layouts";
    VEC_FOR(product, &contraction->products) {
        if (type_bytes(product->left.value->type) != bytes)
            return "one loop would need two layouts";
        if ((value_loops(nest, product->left.value) & quads) != depth ||
            (value_loops(nest, product->right.value) & quads) != (depth | loop_bit(&nest->deps, contraction->columns)))
            return "a factor varies with the columns of another product";
    }
    if (is_repeated(nest, contraction))
        return "a product would be repeated for each index of a loop around it";
    FOR_USES(use, op_result(contraction->op, 0))
        if (use->user->kind != OP_YIELD)
            return "a partial sum of products is used";
    Value *keep = op_operand(contraction->op, 0);
    if (dependence_of(&nest->deps, keep) & quads & ~depth || !value_is_slice(nest, keep))
        return "a sum's condition does not follow from its indices alone";
    return NULL;
}

static const char *loop_problem(Nest *nest, const Op *loop) {
    LoopSet steering = dependence_of_range(&nest->deps, loop);
    if (steering & quads_around(nest, loop) || (loop->kind == OP_SCAN && steering & rows_around(nest, loop)))
        return "a loop's length varies within a tile";
    if (loop->kind == OP_SCAN && !nest_holds_contraction(nest, loop))
        return NULL;
    if (!value_is_slice(nest, loop_lo(loop)) || !value_is_slice(nest, loop_hi(loop)) ||
        op_enclosing(loop, OP_COMBINE) ||
        (loop->kind == OP_SCAN && !value_is_int(op_operand(loop_body(loop)->last, 0), true)))
        return "a loop's length is not known before it starts";
    if (loop->kind == OP_SCAN && op_is_within(nest->rows, loop))
        return "the rows lie inside a scan";
    return may_have_gaps(nest, loop) && op_holds(loop, FAULTS) ? "a loop whose range jumps holds a check" : NULL;
}

static bool can_run_regardless(const Nest *nest, const Op *loop) {
    const Op *hi = value_def(loop_hi(loop), OP_PARAM);
    bool spans_dimension = value_is_const(loop_lo(loop)) && hi && op_attr(hi, ATTR_ROLE, 0) == ROLE_DIMENSION;
    return loop != nest->rows && (loop_constant_extent(loop) >= 0 || (spans_dimension && nest_depth_bytes(nest, loop)));
}

/* A branch that the whole block takes together may hold any loop. One that becomes masks runs its loops regardless. */
static const char *branch_problem(Nest *nest, const Op *branch) {
    bool is_uniform = nest_is_uniform(nest, op_operand(branch, 0), branch) && !op_holds_kind(branch, OP_ATOMIC);
    LoopSet tiled = quads_around(nest, branch) | rows_around(nest, branch);
    if (!is_uniform && nest_holds_contraction(nest, branch) &&
        !(dependence_of(&nest->deps, op_operand(branch, 0)) & tiled))
        return "a product lies under a condition that is not known before the point starts";
    VEC_FOR(region, &branch->regions)
        FOR_NESTED_OPS(op, *region)
            if (!is_uniform && op_has(op, LOOP) && !can_run_regardless(nest, op))
                return "a loop lies under a condition that varies within a tile";
    return NULL;
}

static const char *op_problem(Nest *nest, const Op *op) {
    LoopSet quads = op_loops(nest, op) & quads_around(nest, op);
    if (quads & (quads - 1))
        return "a value varies with the columns of two products";
    if (op_has(op, WRITES) || op->kind == OP_PRINT)
        return rows_around(nest, op) ? NULL : "it writes outside the loop over the rows";
    if (op->kind == OP_LOAD && nest->rows->kind != OP_GRID && op_may_write(nest->grid, access_array(op)))
        return "it reads what other rows may write";
    if (nest_contraction(nest, op))
        return contraction_problem(nest, nest_contraction(nest, op));
    return op_has(op, LOOP) ? loop_problem(nest, op) : op->kind == OP_IF ? branch_problem(nest, op) : NULL;
}

static const char *size_problem(const Nest *nest) {
    int count = 0;
    FOR_NESTED_OPS(op, loop_body(nest->grid)) {
        if (op_has(op, DECLARES_ARRAY) || op->kind == OP_WHILE || op->kind == OP_DMA || op->kind == OP_WAIT)
            return "its points have scratch, transfers or a 'while'";
        if (++count > MAX_NEST_OPS || (op_has(op, LOOP) && loop_depth(&nest->deps, op) > MAX_NEST_DEPTH))
            return "it is too large";
    }
    return NULL;
}

static void list_loops(Nest *nest) {
    VEC_PUSH(nest->arena, &nest->loops, nest->grid);
    FOR_NESTED_OPS(op, loop_body(nest->grid))
        if (loop_is_parallel(op))
            VEC_PUSH(nest->arena, &nest->loops, op);
    VEC_FOR(loop, &nest->loops)
        if ((*loop)->kind == OP_GRID)
            VEC_PUSH(nest->arena, &nest->axes, *loop);
}

const char *nest_analyse(Nest *nest, Op *grid, Op *rows, Arena *arena) {
    Map empty = {.arena = arena};
    *nest = (Nest){grid, rows, arena, dependence_analyse_tiled(grid, arena), .quads = empty, empty, empty};
    const char *problem = size_problem(nest);
    if (problem)
        return problem;
    list_loops(nest);
    FOR_NESTED_OPS(op, loop_body(rows))
        add_contraction(nest, op);
    if (!nest->contractions.count || is_short(rows))
        return "no product has rows, columns and a depth of at least 8";
    map_put(&nest->needed, grid, grid);
    find_needed(nest, loop_body(grid));
    VEC_FOR(loop, &nest->loops)
        if (!nest_is_quad(nest, *loop) && can_take_quad(nest, *loop))
            map_put(&nest->quads, *loop, *loop);
    for (const Op *op = loop_body(grid)->first; op && !problem; op = op_walk_next(op, loop_body(grid)))
        problem = op_problem(nest, op);
    return problem;
}
