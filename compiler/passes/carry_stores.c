/* A scan that hands a value to its next step through memory carries it instead. Its steps then need not wait for
 * memory, and may turn out to be associative.
 *
 *   scan %t in 1..%T {                        scan %t in 1..%T, (load %y[0]) |%h| {
 *     %h = load %y[%t - 1]              =>      %next = add %h, …
 *     store %y[%t] = (add %h, …)                store %y[%t] = %next
 *   }                                           yield true, %next
 *
 * Where every step writes the same element, as in `y[i] += …`, only the last value is stored. This runs after
 * `place-checks`, which leaves most accesses a predicate that is the same on every step. */
#include "compiler/ir/affine.h"
#include "compiler/ir/memory.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/regions.h"

static bool is_only_write(const Op *scan, const Op *store) {
    FOR_OPS(op, loop_body(scan))
        if (op != store && op_may_write(op, access_array(store)))
            return false;
    return true;
}

/* Whether the load reads the element that the store wrote a step earlier. */
static bool reads_last_step(const Op *scan, const Op *load, const Op *store) {
    if (load->kind != OP_LOAD || access_array(load) != access_array(store) ||
        access_predicate(load) != access_predicate(store))
        return false;
    for (int axis = 0; axis < access_num_indices(store); axis++) {
        Affine written = affine_of(access_index(store, axis)), gap = written,
               read = affine_of(access_index(load, axis));
        for (int i = 0; i < written.num_terms; i++)
            if (written.terms[i].value != loop_index(scan) && value_is_inside(written.terms[i].value, scan))
                return false;
        if (!affine_add(&gap, &read, -1) || gap.num_terms > 0 ||
            gap.constant != affine_factor(&written, loop_index(scan)))
            return false;
    }
    return true;
}

/* The subscripts of the first step's access. */
static void build_first_indices(Builder *b, const Op *scan, const Op *access, Value **indices) {
    for (int axis = 0; axis < access_num_indices(access); axis++) {
        Affine index = affine_of(access_index(access, axis));
        for (int i = 0; i < index.num_terms; i++)
            if (index.terms[i].value == loop_index(scan))
                index.terms[i].value = loop_lo(scan);
        indices[axis] = build_affine(b, &index);
    }
}

/* What the element holds as the scan starts, if `runs`. Often the point has just stored it. */
static Value *build_first_value(Builder *b, Value *array, Value *runs, Value *const *indices) {
    const Op *write = b->before->prev;
    while (write && !op_may_write(write, array))
        write = write->prev;
    bool is_same = write && write->kind == OP_STORE && value_is_int(access_predicate(write), true);
    for (int axis = 0; is_same && axis < array_rank(array); axis++)
        is_same = access_index(write, axis) == indices[axis];
    return is_same ? access_value(write) : build_load(b, array, runs, indices);
}

static bool can_store_once(const Op *scan, const Op *store) {
    for (int axis = 0; axis < access_num_indices(store); axis++)
        if (value_is_inside(access_index(store, axis), scan))
            return false;
    return !op_may_read(scan, access_array(store));
}

static bool carry_store(Op *scan, Op *store) {
    if (value_is_inside(access_predicate(store), scan) || value_is_inside(access_array(store), scan))
        return false;
    Op *load = store->prev;
    while (load && !reads_last_step(scan, load, store))
        load = load->prev;
    if (!load || !is_only_write(scan, store))
        return false;
    Builder b = builder_before(scan);
    Value *array = access_array(store), *indices[MAX_RANK];
    Value *runs = build_binary(&b, OP_LT, loop_lo(scan), loop_hi(scan));
    runs = build_binary(&b, OP_AND, runs, access_predicate(store));
    build_first_indices(&b, scan, load, indices);
    Value *carry = loop_add_carry(scan, build_first_value(&b, array, runs, indices));
    carry->name = array->name;
    op_add_operand(loop_body(scan)->last, access_value(store));
    op_replace(load, carry);
    function_remark(b.fn, scan->span, "the steps of '%s' carry their element of '%s' in a register", loop_name(scan),
                    array->name ? array->name : "scratch");
    if (can_store_once(scan, store)) {
        b = builder_after(scan);
        build_store(&b, array, runs, indices, op_result(scan, scan->results.count - 1));
        op_erase(store);
    }
    return true;
}

static bool carry_stores(Builder *b, Op *scan) {
    (void)b;
    if (scan->kind != OP_SCAN || op_is_on_host(scan))
        return false;
    bool changed = false;
    FOR_OPS_SAFE(op, loop_body(scan))
        changed |= op->kind == OP_STORE && carry_store(scan, op);
    return changed;
}

bool pass_carry_stores(Function *fn) { return fn->stage == STAGE_LOOP && rewrite_ops(fn, carry_stores); }
