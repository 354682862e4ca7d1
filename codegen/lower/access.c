/* Loads, stores and atomics: flat offsets, predicates from masks, and vectors where the scheduler allowed them. */
#include "codegen/lower/lower.h"

#include "codegen/schedule/survey/contiguity.h"
#include "compiler/ir/affine.h"
#include "support/numbers.h"

Tile live_slots(Lowering *l, LoopSet axes) {
    Tile live = l->guard;
    axes |= l->conditions;
    for (int depth = 0; depth <= MAX_DEPTH; depth++)
        if (l->active >> depth & 1) {
            const Axis *axis = &l->axes[depth];
            live = tile_binary(l, OP_AND, live, axes >> depth & 1 ? axis->mask : tile_scalar(l, axis->nonempty));
        }
    return live;
}

Tile owned_slots(Lowering *l) {
    Tile live = live_slots(l, l->active);
    if (!is_replicated(l))
        return live;
    Value *is_first = build_binary_int(&l->b, OP_EQ, thread_place(l, l->team), 0);
    return tile_binary(l, OP_AND, live, tile_scalar(l, is_first));
}

Value *declare_array(Lowering *l, Type type, Space space, int64_t elements, const char *name) {
    Builder top = {l->b.fn, l->launch, l->launch->first, l->b.span};
    Value *array = build_scratch(&top, type, space, (Value *[]){const_i64(top.fn, elements)}, 1);
    array->name = name ? module_intern(top.fn->module, name) : NULL;
    return array;
}

/* A team shares its point's scratch. Each point's part starts on a whole vector. */
void lower_scratch(Lowering *l, const Op *op) {
    Value *old = op_result(op, 0);
    int64_t elements = max_i64(array_constant_elements(old), 1);
    if (is_replicated(l)) {
        int per_vector = l->target->vector_bytes / type_bytes(old->type);
        elements = cdiv_i64(elements, per_vector) * per_vector;
        Value *point = build_binary_int(&l->b, OP_SHR, l->thread, log2_i64(l->team.spread));
        map_put(&l->scratch_offsets, old, build_binary_int(&l->b, OP_MUL, point, elements));
        elements *= l->threads / l->team.spread;
    }
    Space space = is_replicated(l) ? SPACE_SHARED : SPACE_LOCAL;
    tile_bind(l, old, tile_scalar(l, declare_array(l, old->type, space, elements, old->name)));
}

/* An access, with every operand spread over the same axes. */
typedef struct {
    const Op *op;
    Value *array; // In thread IR.
    Tile predicate, indices[MAX_RANK];
    int size;
    int width, stride; // A vector is `width` slots, `stride` apart.
    Layout along;      // Of the loop that the vectors follow.
} TileAccess;

static TileAccess access_of(Lowering *l, const Op *op) {
    TileAccess access = {
        .op = op, .array = operand_tile(l, op, 0).slots[0], .width = 1, .stride = 1, .along = SERIAL_LAYOUT};
    Tile predicate = operand_tile(l, op, 1);
    LoopSet axes = predicate.axes;
    for (int axis = 0; axis < access_num_indices(op); axis++)
        axes |= tile_of(l, access_index(op, axis)).axes;
    axes |= op->kind == OP_LOAD ? dependence_of(&l->deps, op_result(op, 0)) & l->active : 0;
    predicate = tile_binary(l, OP_AND, predicate, op_has(op, WRITES) ? owned_slots(l) : live_slots(l, axes));
    axes |= predicate.axes;
    access.predicate = tile_expand(l, predicate, axes);
    for (int axis = 0; axis < access_num_indices(op); axis++)
        access.indices[axis] = tile_expand(l, tile_of(l, access_index(op, axis)), axes);
    access.size = tile_size(l, axes);
    int along = (int)op_attr(op, ATTR_ALONG, 0);
    if (op_has_attr(op, ATTR_VECTOR) && axes >> along & 1) {
        access.width = (int)min_i64(op_attr(op, ATTR_VECTOR, 1), l->axes[along].layout.vector);
        access.stride = tile_stride(l, axes, along);
        access.along = l->axes[along].layout;
    }
    return access;
}

/* Takes the constants out of a sum, so that they end up in the instruction and the slots share the rest. */
static Value *split_constant(Builder *b, Value *index, Value **constant) {
    if (value_is_const(index)) {
        *constant = build_binary(b, OP_ADD, *constant, index);
        return const_i64(b->fn, 0);
    }
    Op *sum = index->op;
    if (!sum || (sum->kind != OP_ADD && sum->kind != OP_SUB))
        return index;
    Value *x = op_operand(sum, 0), *y = op_operand(sum, 1);
    if (sum->kind == OP_ADD && value_is_const(y)) {
        *constant = build_binary(b, OP_ADD, *constant, y);
        return split_constant(b, x, constant);
    }
    Value *rest = split_constant(b, x, constant);
    return rest == x ? index : build_binary(b, sum->kind, rest, y);
}

static Value *offset_of(Lowering *l, const TileAccess *access, int slot) {
    Builder *b = &l->b;
    const Value *array = access_array(access->op);
    Value *zero = const_i64(b->fn, 0), *varying = zero, *fixed = zero;
    for (int axis = 0; axis < array_rank(array); axis++) {
        Value *constant = zero, *index = split_constant(b, access->indices[axis].slots[slot], &constant);
        if (array_is_strided(array)) {
            index = build_binary(b, OP_MUL, index, array_stride(array, axis));
            constant = build_binary(b, OP_MUL, constant, array_stride(array, axis));
        } else {
            varying = build_binary(b, OP_MUL, varying, array_size(array, axis));
            if (!value_is_const(array_size(array, axis))) {
                varying = build_binary(b, OP_ADD, varying, build_binary(b, OP_MUL, fixed, array_size(array, axis)));
                fixed = zero;
            }
            fixed = build_binary(b, OP_MUL, fixed, array_size(array, axis));
        }
        varying = build_binary(b, OP_ADD, varying, index);
        fixed = build_binary(b, OP_ADD, fixed, constant);
    }
    if (array_space(array) != SPACE_DEVICE && !l->target->simd_lanes) { // A CPU has one team, and wide addresses.
        Value *start = map_get(&l->scratch_offsets, array);
        varying = build_binary(b, OP_ADD, build_cast(b, TYPE_I32, varying), start ? start : const_i32(b->fn, 0));
        fixed = build_cast(b, TYPE_I32, fixed);
    }
    return build_binary(b, OP_ADD, varying, fixed);
}

/* Reads into, or writes from, `width` slots of `values`. */
static void move_slots(Lowering *l, const TileAccess *access, int slot, int width, Value *predicate, Tile values) {
    bool writes = op_has(access->op, WRITES);
    int stride = access->stride;
    if (op_has_attr(access->op, ATTR_BACKWARD)) {
        slot += (width - 1) * stride;
        stride = -stride;
    }
    Value *offset = offset_of(l, access, slot);
    Op *op = build_op(&l->b, writes ? OP_WRITE : OP_READ, (Value *[]){access->array, predicate, offset}, 3);
    if (op_has_attr(access->op, ATTR_STREAMING) && width == access->width)
        op_set_attr(op, ATTR_STREAMING, 1);
    if (op_has_attr(access->op, ATTR_UNALIGNED) && width > 1)
        op_set_attr(op, ATTR_UNALIGNED, 1);
    if (op_has_attr(access->op, ATTR_AHEAD))
        op_set_attr(op, ATTR_AHEAD, op_attr(access->op, ATTR_AHEAD, 0));
    for (int k = 0; k < width; k++, slot += stride)
        if (writes)
            op_add_operand(op, values.slots[slot]);
        else
            values.slots[slot] = op_add_result(op, access->array->type);
}

static Value *fold_predicates(Lowering *l, const TileAccess *access, int slot, int width, OpKind kind) {
    Value *folded = access->predicate.slots[slot];
    for (int k = 1; k < width; k++)
        folded = build_binary(&l->b, kind, folded, access->predicate.slots[slot + k * access->stride]);
    return folded;
}

/* A vector that a condition leaves only partly live moves an element at a time. That sits behind one branch, after
 * all the whole vectors are in flight. `whole` says for each slot whether its vector was moved. */
static Tile move_broken_vectors(Lowering *l, const TileAccess *access, Value *any_broken, Tile whole, Tile values) {
    bool writes = op_has(access->op, WRITES);
    Tile patched = writes ? values : tile_new(l, values.axes);
    enter_branch(l, any_broken);
    for (int s = 0; s < access->size; s++) {
        Value *live = access->predicate.slots[s];
        if (live == whole.slots[s]) {
            patched.slots[s] = values.slots[s];
            continue;
        }
        live = build_binary(&l->b, OP_AND, live, build_unary(&l->b, OP_NOT, whole.slots[s]));
        move_slots(l, access, s, 1, live, patched);
        if (!writes)
            patched.slots[s] = build_select(&l->b, whole.slots[s], values.slots[s], patched.slots[s]);
    }
    TileList results = {&patched, !writes, 1};
    leave_branch(l, &results, &(TileList){&values, !writes, 1});
    return writes ? values : results.items[0];
}

static Tile move_tile(Lowering *l, const TileAccess *access, Tile values) {
    Tile whole = tile_new(l, values.axes);
    Value *any_broken = const_bool(l->b.fn, false);
    for (int s = 0; s < access->size; s++) {
        int place = s / access->stride % layout_slots(access->along);
        int width = place < layout_slots(access->along) - access->along.edge ? access->width : 1;
        if (place % width)
            continue;
        Value *all = fold_predicates(l, access, s, width, OP_AND), *any = fold_predicates(l, access, s, width, OP_OR);
        move_slots(l, access, s, width, all, values);
        any_broken = build_binary(&l->b, OP_OR, any_broken, build_binary(&l->b, OP_XOR, any, all));
        for (int k = 0; k < width; k++)
            whole.slots[s + k * access->stride] = all;
    }
    return value_is_int(any_broken, 0) ? values : move_broken_vectors(l, access, any_broken, whole, values);
}

/* One access in each slot serves the whole run that starts with `first`. The rest of the run has nothing left to do. */
static void move_adjacent(Lowering *l, const Op *first) {
    int width = (int)op_attr(first, ATTR_ADJACENT, 0);
    if (width == 0)
        return;
    TileAccess access = access_of(l, first);
    bool writes = op_has(first, WRITES);
    for (int s = 0; s < access.size; s++) {
        Value *operands[] = {access.array, access.predicate.slots[s], offset_of(l, &access, s)};
        Op *op = build_op(&l->b, writes ? OP_WRITE : OP_READ, operands, COUNT_OF(operands));
        const Op *member = first;
        for (int k = 0; k < width; k++, member = member->next) {
            if (writes) {
                op_add_operand(op, tile_expand(l, tile_of(l, access_value(member)), access.predicate.axes).slots[s]);
                continue;
            }
            Value *element = op_add_result(op, access.array->type);
            if (s == 0)
                tile_bind(l, op_result(member, 0), tile_expand(l, tile_scalar(l, element), access.predicate.axes));
            tile_of(l, op_result(member, 0)).slots[s] = element;
        }
    }
}

/* How far a slot's element lies into the aligned `width` that cover it. */
static int place_in_cover(Lowering *l, const TileAccess *access, int slot, int width) {
    const Op *op = access->op;
    LoopSet axes = access->predicate.axes;
    int along = (int)op_attr(op, ATTR_ALONG, 0);
    Bits offset = 0;
    for (int axis = 0; width > 1 && axis < access_num_indices(op); axis++) {
        Affine index = affine_of(access_index(op, axis));
        Bits known = (Bits)index.constant;
        for (int i = 0; i < index.num_terms; i++) {
            Value *term = index.terms[i].value, *value = tile_expand(l, tile_of(l, term), axes).slots[slot];
            Bits place = value_is_const(value) ? value->bits : 0;
            if (value_loop(term) && value_is_inside(term, l->deps.root) &&
                loop_depth(&l->deps, value_loop(term)) == along)
                place = (Bits)layout_place(l->axes[along].layout,
                                           slot / tile_stride(l, axes, along) % layout_slots(l->axes[along].layout));
            known += (Bits)index.terms[i].factor * place;
        }
        offset += known * (Bits)constant_stride(access_array(op), axis);
    }
    return (int)(offset % (Bits)width);
}

/* Whether a load's value matters only where its predicate holds: it feeds just the terms that this keeps. */
static bool only_feeds_kept_terms(const Op *load) {
    FOR_OPS(op, load->parent) {
        Value *guard = op->kind == OP_LOAD         ? access_predicate(op)
                       : op->kind == OP_ACCUMULATE ? op_operand(op, 0)
                                                   : NULL;
        if (guard != access_predicate(load) && !op_has(op, ELEMENTWISE) && op->kind != OP_YIELD)
            return false;
    }
    return op_parent(load)->kind == OP_REDUCE;
}

/* Of a dense array. */
static Value *build_is_inside(Builder *b, const Value *array, Value *offset) {
    Value *elements = build_num_elements(b, array);
    return build_binary(b, OP_LT, build_cast(b, TYPE_U64, offset), build_cast(b, TYPE_U64, elements));
}

/* See codegen/schedule/variants/windows.c. Offsets take one spelling, so that `share` finds the equal reads. */
static Tile read_covers(Lowering *l, const TileAccess *access) {
    Builder *b = &l->b;
    const Value *array = access_array(access->op);
    int width = (int)op_attr(access->op, ATTR_COVER, 1);
    Tile values = tile_new(l, access->predicate.axes);
    for (int s = 0; s < access->size; s++) {
        int place = place_in_cover(l, access, s, width);
        Affine start = affine_of(offset_of(l, access, s));
        start.constant = (int64_t)((Bits)start.constant - (Bits)place);
        Value *offset = build_affine(b, &start);
        Op *read = build_op(b, OP_READ, (Value *[]){access->array, build_is_inside(b, array, offset), offset}, 3);
        for (int k = 0; k < width; k++)
            op_add_result(read, array->type);
        values.slots[s] = op_result(read, place);
    }
    if (only_feeds_kept_terms(access->op))
        return values;
    return tile_select(l, operand_tile(l, access->op, 1), values, tile_scalar(l, const_bits(b->fn, array->type, 0)));
}

void lower_load(Lowering *l, const Op *op) {
    if (op_has_attr(op, ATTR_ADJACENT)) {
        move_adjacent(l, op);
        return;
    }
    TileAccess access = access_of(l, op);
    tile_bind(l, op_result(op, 0),
              op_has_attr(op, ATTR_COVER) ? read_covers(l, &access)
                                          : move_tile(l, &access, tile_new(l, access.predicate.axes)));
}

/* With a `vector`, one serves each of those, or each line where a thread's vectors are neighbours. */
void lower_prefetch(Lowering *l, const Op *op) {
    TileAccess access = access_of(l, op);
    int run = access.width > 1 && access.along.spread == 1 ? LINE_BYTES / type_bytes(access.array->type) : access.width;
    for (int s = 0; s < access.size; s++) {
        if (s / access.stride % layout_slots(access.along) % run)
            continue;
        Value *offset = offset_of(l, &access, s), *is_inside = build_is_inside(&l->b, access_array(op), offset);
        Value *wanted = build_binary(&l->b, OP_AND, access.predicate.slots[s], is_inside);
        build_op(&l->b, OP_WARM, (Value *[]){access.array, wanted, offset}, 3);
    }
}

/* Field f of lane s is element s·n + f of the warp's, and goes to the lane of that number modulo the warp's size. */
static void write_record(Lowering *l, const TileAccess *access, int slot, Value *const *fields, int n) {
    Builder *b = &l->b;
    int lanes = target_warp(l->target), inverse = 1;
    while (inverse * n % lanes != 1)
        inverse++;
    Value *lane = build_binary_int(b, OP_AND, l->thread, lanes - 1);
    Value **received = ARENA_ARRAY(l->arena, Value *, n);
    for (int f = 0; f < n; f++) {
        Value *source = build_binary_int(b, OP_MUL, build_binary_int(b, OP_SUB, lane, f), inverse);
        source = build_binary_int(b, OP_AND, source, lanes - 1);
        received[f] = build_value(b, OP_SHUFFLE, fields[f]->type, (Value *[]){fields[f], source}, 2);
    }
    Value *back = build_cast(b, TYPE_I64, build_binary_int(b, OP_MUL, lane, n - 1));
    Value *first = build_binary(b, OP_SUB, offset_of(l, access, slot), back);
    for (int k = 0; k < n; k++) {
        Value *element = build_cast(b, TYPE_U32, build_binary_int(b, OP_ADD, lane, (int64_t)k * lanes));
        Value *field = build_binary_int(b, OP_MOD, element, n), *value = received[0];
        for (int f = 1; f < n; f++)
            value = build_select(b, build_binary_int(b, OP_EQ, field, f), received[f], value);
        Value *owner = build_cast(b, TYPE_I32, build_binary_int(b, OP_DIV, element, n));
        Value *live = build_value(b, OP_SHUFFLE, TYPE_BOOL, (Value *[]){access->predicate.slots[slot], owner}, 2);
        Value *offset = build_binary_int(b, OP_ADD, first, (int64_t)k * lanes);
        build_op(b, OP_WRITE, (Value *[]){access->array, live, offset, value}, 4);
    }
}

/* See codegen/schedule/variants/interleave.c. */
static void write_interleaved(Lowering *l, const Op *op) {
    TileAccess access = access_of(l, op);
    int n = (int)op_attr(op, ATTR_INTERLEAVED, 0);
    bool is_run = op_has_attr(op, ATTR_ADJACENT);
    if (op_may_read(l->deps.root, access_array(op)))
        emit_barrier(l, SCOPE_WARP, PHASE_BOTH);
    Value **fields = ARENA_ARRAY(l->arena, Value *, n);
    for (int s = 0; s < access.size; s += is_run ? 1 : n) {
        const Op *member = op;
        for (int f = 0; f < n; f++, member = is_run ? member->next : op)
            fields[f] =
                tile_expand(l, tile_of(l, access_value(member)), access.predicate.axes).slots[is_run ? s : s + f];
        write_record(l, &access, s, fields, n);
    }
}

void lower_store(Lowering *l, const Op *op) {
    if (op_has_attr(op, ATTR_INTERLEAVED)) {
        write_interleaved(l, op);
        return;
    }
    if (op_has_attr(op, ATTR_ADJACENT)) {
        move_adjacent(l, op);
        return;
    }
    TileAccess access = access_of(l, op);
    move_tile(l, &access, tile_expand(l, tile_of(l, access_value(op)), access.predicate.axes));
}

void lower_atomic(Lowering *l, const Op *op) {
    TileAccess access = access_of(l, op);
    Tile values = tile_expand(l, tile_of(l, access_value(op)), access.predicate.axes);
    Tile old = tile_new(l, values.axes);
    for (int s = 0; s < access.size; s++) {
        Value *operands[] = {access.array, access.predicate.slots[s], offset_of(l, &access, s), values.slots[s]};
        old.slots[s] = build_value(&l->b, OP_UPDATE, access.array->type, operands, COUNT_OF(operands));
        op_copy_attrs(old.slots[s]->op, op);
    }
    // The replicas that did not take part got zero.
    tile_bind(l, op_result(op, 0), is_replicated(l) && op_result(op, 0)->uses ? team_or(l, old) : old);
}
