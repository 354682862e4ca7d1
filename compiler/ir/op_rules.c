#include "compiler/ir/op_rules.h"

#include "compiler/ir/matrix.h"
#include "compiler/ir/rule_parts.h"
#include "support/numbers.h"

enum { MAX_ACCESS_BYTES = 16 };

bool op_reject(const Op *op, const char *format, ...) {
    const Function *fn = op_function(op);
    Diagnostics *diags = fn->module->diags;
    va_list args;
    va_start(args, format);
    const char *problem = arena_vprintf(diags->arena, format, args);
    va_end(args);
    diag_error(diags, op->span.source ? op->span : fn->span, "invalid IR in kernel '%s': '%s' %s", fn->name,
               op_info[op->kind].text, problem);
    return false;
}

// ---- Regions

/* Whether the region's arguments, from `first` on, have the types of its op's results. */
static bool binds_results(const Region *region, int first) {
    const Op *op = region->owner;
    for (int i = 0; i < op->results.count; i++)
        if (!has_type(op, "region argument", first + i, region->args.items[first + i], op_result(op, i)->type))
            return false;
    return true;
}

static bool binds_count(const Region *region, int count) {
    return has_count(region->owner, "region argument", region->args.count, count);
}

/* Whether the region yields its op's results, after `num_flags` bools. */
static bool yields_results(const Region *region, int num_flags) {
    const Op *yield = region->last;
    const ValueList *results = &region->owner->results;
    return has_count(yield, "operand", yield->operands.count, num_flags + results->count) &&
           takes_all(yield, 0, num_flags, TYPE_BOOL) && takes_like(yield, num_flags, results);
}

// ---- Arithmetic

static bool computes_in(const Op *op, TypeRule rule, Type type) {
    bool allowed = type_widened(type) == type;
    switch (rule) {
    case RULE_NUMBER: allowed &= type != TYPE_BOOL; break;
    case RULE_INTEGER: allowed &= type_is_integer(type); break;
    case RULE_LOGIC: allowed &= !type_is_float(type); break;
    case RULE_FLOAT: allowed &= type_is_float(type); break;
    default: break;
    }
    return allowed || op_reject(op, "does not compute in %s", type_name(type));
}

static bool applies_monoid(const Op *op, Type type) {
    return has_attr(op, ATTR_MONOID) &&
           computes_in(op, op_info[monoid_op((Monoid)op_attr(op, ATTR_MONOID, 0))].rule, type);
}

static bool check_arithmetic(const Op *op, TypeRule rule) {
    Type type = operand_type(op, 0);
    return computes_in(op, op->kind == OP_IN_RANGE ? RULE_INTEGER : rule, type) &&
           takes_all(op, 1, op->operands.count, type) && gives(op, rule == RULE_COMPARE ? TYPE_BOOL : type) &&
           (op->kind != OP_ALIGNED || takes_constant(op, 1, 1));
}

static bool check_bitcast(const Op *op) {
    Type from = operand_type(op, 0), to = op_result(op, 0)->type;
    return (type_bytes(from) == type_bytes(to) && from != TYPE_BOOL && to != TYPE_BOOL) ||
           op_reject(op, "cannot turn the bits of %s into %s", type_name(from), type_name(to));
}

// ---- The signature, and memory

static bool check_param(const Op *op) {
    if (!gives_count(op, 1) || !has_attr(op, ATTR_POSITION))
        return false;
    Type type = op_result(op, 0)->type;
    Role role = (Role)op_attr(op, ATTR_ROLE, ROLE_SCALAR);
    if (role == ROLE_STRIDE || role == ROLE_DIMENSION)
        return gives(op, TYPE_I64);
    return holds(op, type != TYPE_F16 && type != TYPE_BF16, "must pass a 16-bit float as f32") &&
           holds(op, !type_is_float(type) || !op_has_attr(op, ATTR_FIXED), "cannot fix a float");
}

static bool check_shape(const Op *op) {
    if (!gives_count(op, 1) || !takes_all(op, 0, op->operands.count, TYPE_I64))
        return false;
    const Value *array = op_result(op, 0);
    if (array_is_strided(array) && op->operands.count % 2)
        return op_reject(op, "needs a stride for each size");
    if (array_rank(array) > MAX_RANK)
        return op_reject(op, "has rank %d, but the most is %d", array_rank(array), MAX_RANK);
    for (int axis = 0; array_space(array) != SPACE_DEVICE && axis < array_rank(array); axis++)
        if (!takes_constant(op, axis, 0))
            return false;
    return true;
}

static bool is_semaphore(const Op *op, int i, bool wanted) {
    return (op_operand(op, i)->op->kind == OP_SEMAPHORE) == wanted ||
           op_reject(op, "%s a semaphore as operand %d", wanted ? "needs" : "cannot take", i + 1);
}

/* The array, the predicate and the indices, which `num_values` operands follow. */
static bool check_address(const Op *op, int num_values) {
    int end = 2 + access_num_indices(op);
    return has_count(op, "operand", op->operands.count, end + num_values) && is_semaphore(op, 0, op->kind == OP_WAIT) &&
           takes(op, 1, TYPE_BOOL) &&
           (op_has(op, THREAD_ONLY) ? takes_counter(op, 2) : takes_all(op, 2, end, TYPE_I64)) &&
           (!op_has(op, WRITES) || is_writable(op, access_array(op)));
}

static bool check_write(const Op *op, int num_values) {
    int end = op->operands.count;
    return check_address(op, num_values) && takes_all(op, end - num_values, end, access_array(op)->type);
}

static bool is_vector(const Op *op, int count) {
    Type type = access_array(op)->type;
    return (is_power_of_two(count) && count <= MAX_ACCESS_BYTES / type_bytes(type)) ||
           op_reject(op, "cannot move %d elements of %s at once", count, type_name(type));
}

static bool check_read(const Op *op) {
    return gives_all(op, access_array(op)->type) && check_address(op, 0) && is_vector(op, op->results.count) &&
           holds(op,
                 !op_has_attr(op, ATTR_UNALIGNED) || (array_is_read_only(access_array(op)) &&
                                                      op->results.count * type_bytes(access_array(op)->type) == 16),
                 "can be unaligned only for 16 bytes of a read-only array");
}

static bool check_prefetch(const Op *op) {
    return check_address(op, 0) && gives_count(op, 0) &&
           holds(op, array_space(access_array(op)) == SPACE_DEVICE && !array_is_strided(access_array(op)),
                 "takes only a dense device array");
}

static bool check_atomic(const Op *op) {
    Type type = access_array(op)->type;
    return check_write(op, 1) && gives(op, type) && holds(op, type != TYPE_BOOL, "does not compute in bool") &&
           applies_monoid(op, type);
}

static bool check_send(const Op *op) {
    const Value *array = access_array(op);
    return check_address(op, 2) && takes(op, 3, array->type) && takes(op, 4, TYPE_I32) && gives_count(op, 0) &&
           holds(op, array_space(array) == SPACE_SHARED, "needs a shared array");
}

static bool check_transfer(const Op *op) {
    enum { FROM, PREDICATE, TO, SEMAPHORE, SLOT, STARTS };
    const Value *from = op_operand(op, FROM), *to = op_operand(op, TO);
    uint64_t from_axes = (uint64_t)op_attr(op, ATTR_FROM_AXES, 0), to_axes = (uint64_t)op_attr(op, ATTR_TO_AXES, 0);
    int num_sizes = __builtin_popcountll(from_axes);
    return holds(op, !(from_axes >> array_rank(from)) && !(to_axes >> array_rank(to)),
                 "slices an axis past the last") &&
           holds(op, num_sizes == __builtin_popcountll(to_axes), "must slice as many axes on each side") &&
           has_count(op, "operand", op->operands.count, STARTS + array_rank(from) + array_rank(to) + num_sizes) &&
           is_semaphore(op, FROM, false) && is_semaphore(op, TO, false) && is_semaphore(op, SEMAPHORE, true) &&
           takes(op, PREDICATE, TYPE_BOOL) && takes(op, TO, from->type) && is_writable(op, to) &&
           takes_all(op, SLOT, op->operands.count, TYPE_I64) && gives_count(op, 0);
}

static bool check_print(const Op *op) {
    int num_values = 0;
    for (const char *at = op_text(op); *at; at++) {
        if (*at != '%')
            continue;
        at++;
        if (*at != 'v' && *at != '%')
            return op_reject(op, "needs 'v' or '%%' after each '%%' of its text");
        num_values += *at == 'v';
    }
    return has_attr(op, ATTR_TEXT) && has_count(op, "operand", op->operands.count, 1 + num_values) &&
           takes(op, 0, TYPE_BOOL) && gives_count(op, 0);
}

// ---- Control

static bool check_branch(const Region *region) { return binds_count(region, 0) && yields_results(region, 0); }

static bool check_range(const Op *op, int num_carries) {
    return (op->kind == OP_SCAN ? takes_counter(op, 0) : takes(op, 0, TYPE_I64)) && takes(op, 1, operand_type(op, 0)) &&
           binds_count(loop_body(op), 1 + num_carries) &&
           has_type(op, "region argument", 0, loop_index(op), operand_type(op, 0));
}

static bool check_carries(const Op *op, int first_operand, int first_arg) {
    return gives_count(op, op->operands.count - first_operand) && takes_like(op, first_operand, &op->results) &&
           binds_results(loop_body(op), first_arg) && yields_results(loop_body(op), 1);
}

static bool check_reduce(const Op *op) {
    const Region *body = loop_body(op);
    if (!check_range(op, 0) || !yields_results(body, 0))
        return false;
    VEC_FOR(use, &body->last->operands) {
        const Op *def = (*use)->value->op;
        if (!def || !op_has(def, ACCUMULATES) || def->parent != body)
            return op_reject(body->last, "in a 'reduce' takes only the results of that reduce's accumulators");
    }
    return true;
}

static bool check_running_sum(const Op *op) {
    const Op *max = value_def(op_operand(op, 2), OP_ACCUMULATE);
    return has_count(op, "operand", op->operands.count, 3) &&
           holds(op, op_attr(op, ATTR_MONOID, 0) == MONOID_ADD && type_is_float(operand_type(op, 1)),
                 "can rescale only a sum of floats") &&
           holds(op,
                 max && max->parent == op->parent && op_attr(max, ATTR_MONOID, 0) == MONOID_MAX &&
                     type_is_float(operand_type(op, 2)),
                 "needs a float max accumulator of the same reduce as operand 3");
}

static bool check_accumulate(const Op *op) {
    Type type = operand_type(op, 1);
    return takes(op, 0, TYPE_BOOL) && gives(op, type) && applies_monoid(op, type) &&
           (op->operands.count == 2 || check_running_sum(op));
}

static bool check_combine(const Op *op) {
    int n = op->results.count;
    const Region *merge = op_region(op, 0);
    if (!has_count(op, "operand", op->operands.count, 1 + 2 * n))
        return false;
    for (int i = 0; i < n; i++)
        if (value_region(op_operand(op, 1 + n + i)) == op->parent)
            return op_reject(op, "needs identities that are defined outside the reduce");
    return takes(op, 0, TYPE_BOOL) && takes_like(op, 1, &op->results) && takes_like(op, 1 + n, &op->results) &&
           binds_count(merge, 2 * n) && binds_results(merge, 0) && binds_results(merge, n) && yields_results(merge, 0);
}

static bool check_shuffle(const Op *op) {
    return takes(op, 1, TYPE_I32) && gives(op, operand_type(op, 0)) &&
           (op->kind == OP_SHUFFLE || takes_constant(op, 1, 0));
}

// ---- Asynchronous work

static bool check_mbarrier(const Op *op) {
    return check_async_access(op) && takes(op, 0, TYPE_U64) && takes_all(op, 3, op->operands.count, TYPE_I32);
}

static bool check_copy(const Op *op) {
    return check_async_access(op) && takes_element(op, COPY_DEVICE_ARRAY, COPY_DEVICE_OFFSET, SPACE_DEVICE) &&
           takes(op, COPY_DEVICE_ARRAY, operand_type(op, 0)) && takes(op, COPY_BYTES, TYPE_I32);
}

static bool check_copy_async(const Op *op) {
    const Value *bytes = op_operand(op, COPY_BYTES);
    return check_copy(op) && takes(op, COPY_READ_BYTES, TYPE_I32) &&
           holds(op, value_is_int(bytes, 4) || value_is_int(bytes, 8) || value_is_int(bytes, 16),
                 "moves a constant 4, 8 or 16 bytes") &&
           takes_constant(op, COPY_BYTES, type_bytes(operand_type(op, 0)));
}

static bool check_send_async(const Op *op) {
    return check_async_access(op) && takes(op, 3, operand_type(op, 0)) && takes(op, 4, TYPE_I32) &&
           holds(op, type_bytes(operand_type(op, 0)) >= 4, "moves 4 or 8 bytes") && signals_mbarrier(op);
}

static bool check_wait_group(const Op *op) {
    return takes_constant(op, 0, 0) && has_attr(op, ATTR_QUEUE) && gives_count(op, 0) &&
           holds(op, !op_has_attr(op, ATTR_SOURCES) || op_attr(op, ATTR_QUEUE, 0) == QUEUE_BULK,
                 "can wait for the sources of bulk copies only");
}

/* One case for each op whose rule is RULE_OWN. */
static bool check_own(const Op *op) {
    int count = op->operands.count;
    switch (op->kind) {
    case OP_PARAM: return check_param(op);
    case OP_ARRAY: return check_shape(op) && has_attr(op, ATTR_POSITION);
    case OP_SCRATCH: return check_shape(op);
    case OP_SEMAPHORE: return check_shape(op) && gives(op, TYPE_U64);
    case OP_LOAD: return check_address(op, 0) && gives(op, access_array(op)->type);
    case OP_STORE: return check_write(op, 1) && gives_count(op, 0);
    case OP_ATOMIC:
    case OP_UPDATE: return check_atomic(op);
    case OP_DMA: return check_transfer(op);
    case OP_WAIT: return check_address(op, 0) && gives_count(op, 0);
    case OP_CHECK:
    case OP_REQUIRE: return takes(op, 0, TYPE_BOOL) && gives_count(op, 0);
    case OP_PRINT: return check_print(op);
    case OP_YIELD:
    case OP_BARRIER: return gives_count(op, 0);
    case OP_IF: return takes(op, 0, TYPE_BOOL) && check_branch(op_region(op, 0)) && check_branch(op_region(op, 1));
    case OP_GRID:
    case OP_EACH: return gives_count(op, 0) && check_range(op, 0) && yields_results(loop_body(op), 0);
    case OP_SCAN: return check_range(op, count - 2) && check_carries(op, 2, 1);
    case OP_WHILE: return binds_count(loop_body(op), count) && check_carries(op, 0, 0);
    case OP_REDUCE: return check_reduce(op);
    case OP_ACCUMULATE: return check_accumulate(op);
    case OP_COMBINE: return check_combine(op);
    case OP_IS_ALIGNED: return takes_constant(op, 1, 1) && gives(op, TYPE_BOOL);
    case OP_PROCESSORS:
    case OP_BLOCK_ID: return gives(op, TYPE_I64);
    case OP_LAUNCH: return takes(op, 0, TYPE_I64) && gives_count(op, 0) && check_branch(op_region(op, 0));
    case OP_THREAD_ID:
    case OP_CLUSTER_RANK: return gives(op, TYPE_I32);
    case OP_READ: return check_read(op);
    case OP_WRITE: return check_write(op, count - 3) && is_vector(op, count - 3) && gives_count(op, 0);
    case OP_PREFETCH:
    case OP_WARM: return check_prefetch(op);
    case OP_SEND: return check_send(op);
    case OP_SHUFFLE:
    case OP_SHUFFLE_XOR: return check_shuffle(op);
    case OP_FAULTED: return gives(op, TYPE_BOOL);
    case OP_MBARRIER_INIT:
    case OP_MBARRIER_EXPECT:
    case OP_MBARRIER_ARRIVE:
    case OP_MBARRIER_TRACK:
    case OP_MBARRIER_WAIT: return check_mbarrier(op);
    case OP_BULK_LOAD: return check_copy(op) && signals_mbarrier(op);
    case OP_BULK_STORE: return check_copy(op) && is_writable(op, op_operand(op, COPY_DEVICE_ARRAY));
    case OP_COPY_ASYNC: return check_copy_async(op);
    case OP_SEND_ASYNC: return check_send_async(op);
    case OP_COMMIT: return has_attr(op, ATTR_QUEUE) && gives_count(op, 0);
    case OP_WAIT_GROUP: return check_wait_group(op);
    case OP_ASYNC_FENCE: return gives_count(op, 0);
    default: return check_matrix_op(op);
    }
}

static bool can_multicast(const Op *op) {
    return op->kind == OP_TENSOR_LOAD || (op->kind == OP_MBARRIER_ARRIVE && value_is_int(op_operand(op, 3), 0));
}

static bool check_types(const Op *op) {
    if (op_has_attr(op, ATTR_MULTICAST) && !can_multicast(op))
        return op_reject(op, "cannot be a multicast");
    TypeRule rule = op_info[op->kind].rule;
    switch (rule) {
    case RULE_SELECT:
        return takes(op, 0, TYPE_BOOL) && takes(op, 2, operand_type(op, 1)) && gives(op, operand_type(op, 1));
    case RULE_CAST: return gives_count(op, 1);
    case RULE_BITCAST: return gives_count(op, 1) && check_bitcast(op);
    case RULE_OWN: return check_own(op);
    default: return check_arithmetic(op, rule);
    }
}

// ---- What every op must have before its types can be looked at

static int num_regions(const Op *op) {
    if (op->kind == OP_IF)
        return 2;
    return op_has(op, LOOP) || op->kind == OP_WHILE || op->kind == OP_COMBINE || op->kind == OP_LAUNCH;
}

static bool wants_array(const Op *op, int i) {
    if (op->kind == OP_DMA)
        return i == 0 || i == 2 || i == 3;
    if (op->kind == OP_WGMMA)
        return i == WGMMA_B || (i == WGMMA_A && !wgmma_has_fragment(op));
    if ((op->kind == OP_BULK_LOAD || op->kind == OP_SEND_ASYNC || op->kind == OP_TENSOR_LOAD) &&
        i == signalled_operand(op))
        return true;
    if ((op->kind == OP_BULK_LOAD || op->kind == OP_BULK_STORE || op->kind == OP_COPY_ASYNC) && i == COPY_DEVICE_ARRAY)
        return true;
    return i == 0 && (op_has(op, ACCESS) || op->kind == OP_IS_ALIGNED || op->kind == OP_TENSOR_MAP);
}

static bool check_operands(const Op *op) {
    int count = op->operands.count, listed = op_info[op->kind].num_operands;
    if (listed >= 0 && !has_count(op, "operand", count, listed))
        return false;
    if (count < -listed - 1)
        return op_reject(op, "needs %d or more operands, but has %d", -listed - 1, count);
    for (int i = 0; i < count; i++)
        if (value_is_array(op_operand(op, i)) != wants_array(op, i))
            return op_reject(op, "%s an array as operand %d", wants_array(op, i) ? "needs" : "cannot take", i + 1);
    return true;
}

static bool attr_belongs(const Op *op, AttrKey key) {
    switch (key) {
    case ATTR_POSITION: return op->kind == OP_PARAM || op->kind == OP_ARRAY;
    case ATTR_ROLE:
    case ATTR_FIXED: return op->kind == OP_PARAM;
    case ATTR_ACCESS:
    case ATTR_STRIDED: return op->kind == OP_ARRAY;
    case ATTR_SPACE: return op->kind == OP_SCRATCH || op->kind == OP_SEMAPHORE || op->kind == OP_ASYNC_FENCE;
    case ATTR_FROM_AXES:
    case ATTR_TO_AXES: return op->kind == OP_DMA;
    case ATTR_MONOID: return op->kind == OP_ACCUMULATE || op->kind == OP_ATOMIC || op->kind == OP_UPDATE;
    case ATTR_SCOPE: return op->kind == OP_BARRIER;
    case ATTR_PHASE: return op->kind == OP_BARRIER || op->kind == OP_NAMED_BARRIER;
    case ATTR_TRANSPOSED: return op->kind == OP_LOAD_MATRIX || op->kind == OP_STORE_MATRIX;
    case ATTR_ELEMENT: return op->kind == OP_MMA;
    case ATTR_NEGATED: return op->kind == OP_WGMMA && wgmma_type(op) != TYPE_I8;
    case ATTR_SWIZZLE: return op->kind == OP_TENSOR_MAP;
    case ATTR_A_SWIZZLE:
    case ATTR_A_PANEL: return op->kind == OP_WGMMA && !wgmma_has_fragment(op);
    case ATTR_B_SWIZZLE:
    case ATTR_B_PANEL: return op->kind == OP_WGMMA;
    default: return true; // The rest are hints, which mean nothing where they do not apply.
    }
}

static bool attr_in_range(const Attr *attr) {
    const AttrInfo *info = &attr_info[attr->key];
    if (info->kind == ATTR_KIND_WORD) {
        int num_words = 0;
        while (info->words[num_words])
            num_words++;
        return attr->number >= 0 && attr->number < num_words;
    }
    switch (attr->key) {
    case ATTR_TEXT: return attr->text != NULL;
    case ATTR_FIXED: return true;
    case ATTR_TILE: return is_power_of_two(attr->number);
    case ATTR_ALIGN: return is_power_of_two(attr->number) && attr->number <= SWIZZLE_ROWS * MAX_SWIZZLE;
    case ATTR_THREADS:
    case ATTR_CLUSTER: return attr->number >= 1 && attr->number <= INT16_MAX;
    default: return info->kind == ATTR_KIND_FLAG ? attr->number == 1 : attr->number >= 0;
    }
}

static bool check_attrs(const Op *op) {
    VEC_FOR(attr, &op->attrs) {
        if (!attr_belongs(op, attr->key))
            return op_reject(op, "cannot have the attribute '%s'", attr_info[attr->key].text);
        if (!attr_in_range(attr))
            return op_reject(op, "cannot have %s=%lld", attr_info[attr->key].text, (long long)attr->number);
    }
    return true;
}

bool op_follows_rules(const Op *op) {
    return has_count(op, "region", op->regions.count, num_regions(op)) && check_operands(op) && check_attrs(op) &&
           check_types(op);
}
