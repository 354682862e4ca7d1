#include "codegen/schedule/matrix/draft.h"

#include "codegen/schedule/matrix/alignment.h"
#include "codegen/schedule/matrix/rows.h"
#include "support/numbers.h"

enum { STORE_BUFFERS = 2 };

// ---- Conditions

void draft_require(Draft *d, Value *condition) {
    d->condition = build_binary(d->head, OP_AND, d->condition, condition);
}

static void require_aligned(Draft *d, Value *array, int bytes) {
    if (array->op->kind != OP_ARRAY || (intptr_t)map_get(&d->aligned, array) >= bytes)
        return;
    map_put(&d->aligned, array, (void *)(intptr_t)bytes); // NOLINT(performance-no-int-to-ptr): never dereferenced.
    draft_require(d,
                  build_value(d->head, OP_IS_ALIGNED, TYPE_BOOL, (Value *[]){array, const_i64(d->head->fn, bytes)}, 2));
    if (array_is_strided(array))
        draft_require(d, build_binary_int(d->head, OP_EQ, array_stride(array, array_rank(array) - 1), 1));
}

static void require_below(Draft *d, Value *value, int64_t limit) {
    draft_require(d, build_binary_int(d->head, OP_IN_RANGE, value, limit));
}

static void require_mappable(Draft *d, Value *array) {
    const int64_t max_stride_bytes = (int64_t)1 << 40;
    require_aligned(d, array, CHUNK_BYTES);
    Value *stride = const_i64(d->head->fn, 1);
    for (int axis = array_rank(array) - 1; axis >= 0; axis--) {
        stride = array_is_strided(array) ? array_stride(array, axis) : stride;
        require_below(d, stride, max_stride_bytes / type_bytes(array->type));
        require_below(d, build_binary_int(d->head, OP_SUB, array_size(array, axis), 1), INT32_MAX - 2 * MAX_BOX_SIZE);
        stride = build_binary(d->head, OP_MUL, stride, array_size(array, axis));
    }
}

/* Persistent blocks count their tiles in 32 bits. */
static void require_few_tiles(Draft *d) {
    Value *tiles = const_i64(d->head->fn, 1);
    VEC_FOR(axis, &d->nest.axes) {
        Value *count = build_cdiv(d->head, build_extent(d->head, *axis), const_i64(d->head->fn, loop_tile(*axis)));
        tiles = build_binary(d->head, OP_MUL, tiles, build_binary_int(d->head, OP_MAX, count, 1));
    }
    require_below(d, tiles, INT32_MAX / 2);
}

/* Without those that an earlier one implies. */
static DemandList distinct_demands(const Draft *d) {
    DemandList distinct = {0};
    VEC_FOR(demand, &d->demands) {
        bool is_implied = false;
        VEC_FOR(earlier, &distinct)
            is_implied |= earlier->value == demand->value && earlier->multiple >= demand->multiple;
        if (!is_implied)
            VEC_PUSH(d->nest.arena, &distinct, *demand);
    }
    return distinct;
}

void draft_settle(Draft *d) {
    DemandList demands = distinct_demands(d);
    VEC_FOR(demand, &demands) {
        Value *rest = build_binary_int(d->head, OP_AND, demand->value, demand->multiple - 1);
        draft_require(d, build_binary_int(d->head, OP_EQ, rest, 0));
    }
}

// ---- Accesses

bool draft_map_sheet(Draft *d, const Sheet *sheet) {
    const Op *load = value_def(sheet->value, OP_LOAD);
    if (!load || access_box_axis(&d->nest, load, sheet->outer, sheet->inner, &d->demands) < 0)
        return false;
    require_mappable(d, access_array(load));
    return true;
}

static bool plan_sheet(Draft *d, const Sheet *sheet) {
    Filling filling = grid_filling(d->nest.grid);
    if (filling == FILLING_TENSORS)
        return draft_map_sheet(d, sheet);
    OpList loads = filling == FILLING_VECTORS ? slice_loads(&d->nest, sheet->value) : (OpList){0};
    VEC_FOR(load, &loads) {
        int width = sheet_load_width(&d->nest, sheet, *load, &d->demands);
        if (width > 1)
            require_aligned(d, access_array(*load), width * type_bytes(access_array(*load)->type));
    }
    return true;
}

/* Whether the copy engine writes nothing past a loop's end: the boxes end there, or the array does. */
static bool boxes_end_with(const Op *store, int axis, const Op *loop, int box) {
    if (loop_tile(loop) % box != 0 && loop_constant_extent(loop) != loop_tile(loop))
        return false;
    bool is_exact = loop_constant_extent(loop) >= 0 && loop_constant_extent(loop) % loop_tile(loop) == 0;
    return (is_exact && loop_tile(loop) % box == 0) ||
           (access_index(store, axis) == loop_index(loop) && loop_hi(loop) == array_size(access_array(store), axis));
}

/* A store that could go through shared memory, were its tile a box: unconditional, and alone on its array. */
static bool is_plain_store(Nest *nest, const Op *op) {
    if (op->kind != OP_STORE || type_bytes(access_array(op)->type) != 2 || !type_is_float(access_array(op)->type) ||
        !value_is_int(access_predicate(op), true) || !access_quad(nest, op))
        return false;
    for (const Op *outer = op_parent(op); outer != nest->grid; outer = op_parent(outer))
        if (!loop_is_parallel(outer) || nest_is_ragged(nest, outer))
            return false;
    FOR_NESTED_OPS(other, loop_body(nest->grid))
        if (other != op && op_has(other, ACCESS) && access_array(other) == access_array(op))
            return false;
    return nest_is_columns(nest, access_quad(nest, op));
}

/* The boxed stores of a grid share their buffers, which have one element type. */
static bool suits_store_buffers(const Nest *nest, const Op *store) {
    FOR_NESTED_OPS(op, loop_body(nest->grid))
        if (op->kind == OP_STORE && op_has_attr(op, ATTR_BOXED))
            return access_array(op)->type == access_array(store)->type;
    return op_has_attr(nest->grid, ATTR_STORE_BUFFERS);
}

/* True if no thread is left to store for itself. */
static bool plan_box_store(Draft *d, Op *store) {
    Nest *nest = &d->nest;
    if (!is_plain_store(nest, store) || !suits_store_buffers(nest, store))
        return false;
    Value *array = access_array(store);
    const Op *columns = access_quad(nest, store);
    int axis = access_box_axis(nest, store, nest->rows, columns, &(DemandList){0});
    if (axis < 0 || !boxes_end_with(store, array_rank(array) - 1, columns, panel_elements(array->type)))
        return false;
    access_box_axis(nest, store, nest->rows, columns, &d->demands);
    require_mappable(d, array);
    op_set_attr(store, ATTR_BOXED, 1);
    if (!boxes_end_with(store, axis, nest->rows, MMA_ROWS))
        op_set_attr(store, ATTR_GUARDED, 1);
    return !op_has_attr(store, ATTR_GUARDED);
}

static bool is_strip(Nest *nest, const Op *op, DemandList *demands) {
    const Op *loop = op_parent(op);
    if (op->kind != OP_LOAD || !nest_needs(nest, op) || loop->kind != OP_REDUCE || !nest_is_columns(nest, loop) ||
        loop_constant_extent(loop) >= 0)
        return false;
    Value *value = op_result(op, 0), *array = access_array(op);
    return value_is_slice(nest, value) && !value_spans(nest, value, nest->rows) && type_is_float(value->type) &&
           array_rank(array) <= MAX_MAP_RANK && access_is_vector(nest, op, loop, chunk_elements(array->type), demands);
}

static void plan_access(Draft *d, Op *access) {
    if (op_has_attr(access, ATTR_BOXED) && is_strip(&d->nest, access, &d->demands)) {
        require_mappable(d, access_array(access));
        return;
    }
    Op *loop = access_quad(&d->nest, access);
    if (!loop || plan_box_store(d, access))
        return;
    Value *array = access_array(access);
    Layout layout = loop_layout(loop);
    int width = (int)min_i64(layout.vector, chunk_elements(array->type));
    if (!access_is_vector(&d->nest, access, loop, width, &d->demands))
        return;
    op_set_attr(access, ATTR_VECTOR, width);
    op_set_attr(access, ATTR_ALONG, loop_depth(&d->nest.deps, loop));
    require_aligned(d, array, width * type_bytes(array->type));
    int last = array_rank(array) - 1;
    if (width == layout.vector && loop_hi(loop) == array_size(array, last) && value_is_int(loop_lo(loop), 0))
        op_set_attr(loop, ATTR_WHOLE_VECTORS, 1);
}

// ---- The whole

static const char *describe(const Draft *d) {
    static const char *const fillings[] = {"an element at a time", "by 16-byte copies",
                                           "by a producer warp, through tensor maps"};
    const Op *grid = d->nest.grid;
    Text text = {.arena = d->nest.arena};
    text_printf(&text, "tensor cores, a %s to a product; tiles of ",
                grid_unit(grid) == UNIT_GROUP ? "warpgroup" : "warp");
    describe_tiling(&d->nest, &text);
    text_printf(&text, "; staged %s", fillings[grid_filling(grid)]);
    if (grid_cluster(grid) > 1)
        text_printf(&text, "; pairs of blocks share their loads");
    VEC_FOR(loop, &d->nest.loops)
        if (op_has_attr(*loop, ATTR_OVERLAP))
            text_printf(&text, "; the products over %s overlap the next tile's other work", loop_name(*loop));
    return text_string(&text);
}

static bool plan_sheets(Draft *d, Form form, const Target *target, bool warns) {
    Nest *nest = &d->nest;
    op_set_attr(nest->grid, ATTR_UNIT, form.unit);
    op_set_attr(nest->grid, ATTR_FILLING, form.filling);
    bool has_boxes = form.filling == FILLING_TENSORS && form.has_vectors;
    FOR_NESTED_OPS(op, loop_body(nest->grid))
        if (has_boxes && is_plain_store(nest, op))
            op_set_attr(nest->grid, ATTR_STORE_BUFFERS, STORE_BUFFERS);
        else if (has_boxes && is_strip(nest, op, &(DemandList){0}))
            op_set_attr(op, ATTR_BOXED, 1);
    if (!choose_tiling(nest, target, form.size.limits, warns, &d->staging))
        return false;
    if (form.size.is_paired && can_pair_blocks(nest, &d->staging))
        op_set_attr(nest->grid, ATTR_CLUSTER, 2);
    VEC_FOR(sheet, &d->staging.sheets)
        if (!plan_sheet(d, *sheet))
            return false;
    if (form.filling == FILLING_TENSORS)
        require_few_tiles(d);
    return true;
}

void draft_start(Draft *d, Builder *head, Builder *at, const Survey *original, const Op *rows) {
    *d = (Draft){.head = head, .condition = const_bool(head->fn, true), .aligned.arena = original->arena};
    copy_nest(at, original, rows, &d->nest);
}

bool draft_plan(Draft *d, Form form, const Target *target, bool warns) {
    if (!plan_sheets(d, form, target, warns))
        return false;
    int for_sheets = distinct_demands(d).count;
    FOR_NESTED_OPS(op, loop_body(d->nest.grid))
        if (form.has_vectors && nest_needs(&d->nest, op) && (op->kind == OP_LOAD || op->kind == OP_STORE))
            plan_access(d, op);
    d->has_own_demands = distinct_demands(d).count > for_sheets;
    draft_settle(d);
    op_set_text(d->nest.grid, describe(d));
    return true;
}
