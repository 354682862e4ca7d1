/* Copy the factors of a large product that no tensor map can bring into workspace, in a layout that one can.
 *
 *   grid %i, %j {                           grid %i, %k in 0..padded { %packed[%i, %k] = %a[%row[%i], %k] }
 *     reduce %k {                     =>    grid %i, %j {
 *       %a[%row[%i], %k] * %b[%k, %j]         reduce %k { %packed[%i, %k] * %b[%k, %j] }
 *
 * A factor that is gathered, computed, or misaligned is otherwise staged by the threads themselves, once for each tile
 * that needs it. The copy does that work once. Its loads test their own indices, and the checks stay in the product. */
#include "codegen/schedule/matrix/draft.h"
#include "codegen/schedule/matrix/rows.h"
#include "codegen/schedule/passes.h"
#include "codegen/schedule/survey/rewrite_grids.h"
#include "codegen/schedule/variants/variants.h"
#include "compiler/passes/nest.h"

enum {
    LEAST_TERMS = 1 << 27, // A smaller product is over before two more launches are.
    LEAST_REUSE = 256,     // Rows and columns, for a factor that the threads could stage in vectors.
    COPY_LANES = 32,
    MOST_ELEMENTS = 1 << 29,
};

typedef struct {
    Value *value;
    OpList loops; // That it varies with. The last two are its sheet's.
    Value *array;
} Packing;

typedef VEC(Packing) PackingList;

/* No loops, if the host does not know all their ranges or they are too many. */
static Packing plan_packing(Nest *nest, const Sheet *sheet) {
    Value *value = sheet->value;
    Packing p = {.value = value};
    for (Op *loop = op_parent(value->op); loop && op_is_within(loop, nest->grid); loop = op_parent(loop))
        if (op_has(loop, LOOP) && loop != sheet->outer && loop != sheet->inner && value_spans(nest, value, loop))
            VEC_PUSH(nest->arena, &p.loops, loop);
    VEC_PUSH(nest->arena, &p.loops, sheet->outer);
    VEC_PUSH(nest->arena, &p.loops, sheet->inner);
    VEC_FOR(loop, &p.loops)
        if (p.loops.count > MAX_MAP_RANK || !value_is_int(loop_lo(*loop), 0) ||
            value_is_inside(loop_hi(*loop), nest->grid))
            return (Packing){0};
    return p;
}

/* Lines are whole panels, which the copy engine reads fastest. */
static Value *build_packed_size(Builder *host, const Packing *p, int axis) {
    Value *extent = build_extent(host, p->loops.items[axis]);
    if (axis < p->loops.count - 1)
        return extent;
    Value *width = const_i64(host->fn, panel_elements(p->value->type));
    return build_binary(host, OP_MUL, build_cdiv(host, extent, width), width);
}

/* x · y, or something above MOST_ELEMENTS. */
static Value *build_bounded_product(Builder *host, Value *x, Value *y) {
    x = build_binary_int(host, OP_MIN, x, INT32_MAX);
    return build_binary(host, OP_MUL, x, build_binary_int(host, OP_MIN, y, INT32_MAX));
}

static void require_at_least(Draft *d, Value *value, int64_t least) {
    draft_require(d, build_binary(d->head, OP_LE, const_i64(d->head->fn, least), value));
}

static void require_payoff(Draft *d, const PackingList *packings, int least_reuse) {
    Builder *host = d->head;
    Value *terms = const_i64(host->fn, 1);
    const Contraction *first = d->nest.contractions.items;
    for (const Op *loop = first->depth; loop && op_is_within(loop, d->nest.grid); loop = op_parent(loop)) {
        if (!op_has(loop, LOOP))
            continue;
        Value *extent = nest_host_knows_range(&d->nest, loop) ? build_extent(host, loop) : const_i64(host->fn, 0);
        bool is_side = loop == d->nest.rows || loop == first->columns;
        require_at_least(d, extent, is_side ? least_reuse : 1);
        terms =
            build_bounded_product(host, terms, is_side ? build_binary_int(host, OP_MAX, extent, WGMMA_ROWS) : extent);
    }
    require_at_least(d, terms, LEAST_TERMS);
    VEC_FOR(p, packings) {
        Value *elements = const_i64(host->fn, 1);
        for (int axis = 0; axis < p->loops.count; axis++)
            elements = build_bounded_product(
                host, elements, build_binary_int(host, OP_MIN, build_packed_size(host, p, axis), INT32_MAX));
        draft_require(d, build_binary_int(host, OP_IN_RANGE, elements, MOST_ELEMENTS));
    }
}

static Value *copy_slice(Builder *b, const Nest *nest, Map *copies, Value *value) {
    Value *copy = value_is_inside(value, nest->grid) ? map_get(copies, value) : value;
    if (copy)
        return copy;
    const Op *op = value->op;
    Value *operands[MAX_RANK], *is_inside = const_bool(b->fn, true);
    if (op->kind == OP_LOAD) {
        for (int axis = 0; axis < access_num_indices(op); axis++) {
            operands[axis] = copy_slice(b, nest, copies, access_index(op, axis));
            Value *in_range = build_binary(b, OP_IN_RANGE, operands[axis], array_size(access_array(op), axis));
            is_inside = build_binary(b, OP_AND, is_inside, in_range);
        }
        copy = build_load(b, access_array(op), is_inside, operands);
    } else {
        for (int i = 0; i < op->operands.count; i++)
            operands[i] = copy_slice(b, nest, copies, op_operand(op, i));
        copy = build_elementwise(b, op->kind, value->type, operands);
    }
    map_put(copies, value, copy);
    return copy;
}

static Value *enter_axis(Builder *b, const Op *like, Value *size) {
    Value *index = build_axis(b, like, const_i64(b->fn, 0), size);
    op_remove_attr(value_loop(index), ATTR_TILE);
    return index;
}

/* The padding is written too, with whatever the slice gives there: the product keeps it out of its sums. With `run`
 * elements to a point, the stores can be vectors even though the loads cannot. */
static void build_copy(const Nest *nest, Packing *p, int run) {
    Builder b = builder_before(nest->grid);
    int last = p->loops.count - 1;
    Value *sizes[MAX_MAP_RANK], *indices[MAX_MAP_RANK];
    for (int axis = 0; axis <= last; axis++)
        sizes[axis] = build_packed_size(&b, p, axis);
    p->array = build_scratch(&b, p->value->type, SPACE_DEVICE, sizes, p->loops.count);
    p->array->name = module_intern(b.fn->module, "packed");
    sizes[last] = build_binary_int(&b, OP_DIV, sizes[last], run);
    for (int axis = 0; axis <= last; axis++)
        indices[axis] = enter_axis(&b, p->loops.items[axis], sizes[axis]);
    // A strided array may be transposed, and a warp then reads it best with only a line's worth of lanes.
    if (run > 1)
        loop_suggest_tile(value_loop(indices[last]),
                          array_is_strided(access_array(p->value->op)) ? PANEL_BYTES / CHUNK_BYTES : COPY_LANES);
    Value *first = build_binary_int(&b, OP_MUL, indices[last], run);
    for (int element = 0; element < run; element++) {
        indices[last] = build_binary_int(&b, OP_ADD, first, element);
        Map copies = {.arena = nest->arena};
        for (int axis = 0; axis <= last; axis++)
            map_put(&copies, loop_index(p->loops.items[axis]), indices[axis]);
        build_store(&b, p->array, const_bool(b.fn, true), indices, copy_slice(&b, nest, &copies, p->value));
    }
}

static void read_from_copy(const Packing *p) {
    Builder b = builder_after(p->value->op);
    Value *indices[MAX_MAP_RANK];
    for (int axis = 0; axis < p->loops.count; axis++)
        indices[axis] = loop_index(p->loops.items[axis]);
    value_replace(p->value, build_load(&b, p->array, const_bool(b.fn, true), indices));
}

/* Which factors a branch packs, and for which launches. */
typedef enum {
    PACK_STAGED, // Those that are never boxes.
    PACK_RIGHT,  // The right ones, if only they are misaligned: beside few columns, the left ones are the bulk.
    PACK_ALL,    // If a left one is.
} Choice;

static void require_misalignment(Draft *d, bool right_only) {
    Value *mappable[2];
    for (int is_left = 0; is_left < 2; is_left++) {
        Draft side = {d->nest, .head = d->head, .condition = const_bool(d->head->fn, true),
                      .aligned.arena = d->nest.arena};
        VEC_FOR(sheet, &d->staging.sheets)
            if (value_spans(&d->nest, (*sheet)->value, d->nest.rows) == is_left)
                draft_map_sheet(&side, *sheet);
        draft_settle(&side);
        mappable[is_left] = side.condition;
    }
    Value *right_fails = build_unary(d->head, OP_NOT, mappable[0]);
    d->condition = right_only ? build_binary(d->head, OP_AND, right_fails, mappable[1])
                              : build_unary(d->head, OP_NOT, mappable[1]);
}

/* None, if no launch would take the branch. */
static PackingList choose_packings(Draft *d, Choice choice) {
    Nest *nest = &d->nest;
    PackingList chosen = {0}, none = {0};
    VEC_FOR(contraction, &nest->contractions)
        if (!loop_is_bare(nest, contraction->depth))
            return none;
    d->staging = staging_plan(nest);
    VEC_FOR(sheet, &d->staging.sheets) {
        bool is_box = draft_map_sheet(d, *sheet), is_left = value_spans(nest, (*sheet)->value, nest->rows);
        if (!is_box && choice != PACK_STAGED)
            return none;
        if (choice == PACK_STAGED ? !is_box : choice == PACK_ALL || !is_left)
            VEC_PUSH(nest->arena, &chosen, plan_packing(nest, *sheet));
    }
    VEC_FOR(p, &chosen)
        if (!p->value)
            return none;
    d->condition = const_bool(d->head->fn, true);
    if (choice != PACK_STAGED)
        require_misalignment(d, choice == PACK_RIGHT);
    require_payoff(d, &chosen, choice == PACK_STAGED ? LEAST_REUSE : 1);
    return value_is_int(d->condition, false) ? none : chosen;
}

static bool add_branch(const Survey *s, const Op *rows, Choice choice) {
    Builder b = builder_before(s->grid);
    Draft d;
    draft_start(&d, &b, &b, s, rows);
    PackingList packings = choose_packings(&d, choice);
    if (!packings.count) {
        op_erase(d.nest.grid);
        return false;
    }
    Builder branch = add_alternative(s->grid, d.condition);
    op_move(d.nest.grid, branch.region, branch.before);
    op_remove_attr(d.nest.rows, ATTR_ROWS);
    // Beside a dense right factor that is misaligned, the output nearly always is too.
    if (choice == PACK_RIGHT && !array_is_strided(access_array(packings.items->value->op)))
        op_set_attr(d.nest.grid, ATTR_FEW_SIZES, 1);
    VEC_FOR(p, &packings)
        build_copy(&d.nest, p, choice == PACK_STAGED ? 1 : chunk_elements(p->value->type));
    VEC_FOR(p, &packings)
        read_from_copy(p);
    return true;
}

static bool pack_grid(Builder *b, const Survey *s) {
    const Op *rows = grid_sums_products(s->grid, s->arena) ? choose_rows(s, &(const char *){NULL}) : NULL;
    bool changed = false;
    for (Choice choice = PACK_STAGED; rows && choice <= PACK_ALL; choice++)
        changed |= add_branch(s, rows, choice);
    if (changed)
        function_remark(b->fn, s->grid->span,
                        "in a large product, factors that no tensor map can bring are first copied to workspace");
    return changed;
}

bool pass_pack_factors(Function *fn, const Target *target) {
    return target->has_warpgroups && rewrite_grids(fn, target, pack_grid);
}
