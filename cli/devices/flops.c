/* An operation counts once for each point of the loops that its value varies with, so a sum that an inner loop merely
 * repeats counts once. A range that depends on an outer index is taken at that index's middle, which is right for
 * triangles. Both arms of an `if` count. */
#include "cli/devices/flops.h"

#include "cli/call/host_values.h"
#include "compiler/ir/memory.h"

#include <math.h>

enum { MAX_DEPTH = 63 };
typedef uint64_t Loops; // Bit n for the open loop at depth n.

typedef struct {
    HostValues values;
    Loops *varies;           // By a value's id.
    double trips[MAX_DEPTH]; // NAN where the data decide.
    double counts[NUM_TYPES];
} Counter;

static Loops varies_with(const Counter *c, const Value *value) {
    return value_is_const(value) ? 0 : c->varies[value->id];
}

static int operations(const Op *op) {
    if (op->results.count == 0 || !type_is_float(op_result(op, 0)->type))
        return 0;
    if (op->kind == OP_CAST || op->kind == OP_BITCAST || op->kind == OP_SELECT)
        return 0;
    return op->kind == OP_FMA ? 2 : op_has(op, ELEMENTWISE) || op->kind == OP_ACCUMULATE || op->kind == OP_ATOMIC;
}

static Type narrowest_type(const Value *value) {
    const Op *cast = value_def(value, OP_CAST);
    return cast && type_is_float(op_operand(cast, 0)->type) ? op_operand(cast, 0)->type : value->type;
}

/* A product of 16-bit floats, and the step that sums it, belong to that type. */
static Type work_type(const Op *op) {
    const Op *product = op->kind == OP_ACCUMULATE ? value_def(op_operand(op, 1), OP_MUL) : op;
    if (product && product->kind == OP_MUL && op_enclosing(op, OP_REDUCE)) {
        Type left = narrowest_type(op_operand(product, 0));
        if (type_bytes(left) == 2 && left == narrowest_type(op_operand(product, 1)))
            return left;
    }
    return op_result(op, 0)->type;
}

static Loops count_region(Counter *c, const Region *region, int depth);

static Loops count_loop(Counter *c, const Op *loop, int depth) {
    if (depth == MAX_DEPTH) {
        c->counts[TYPE_F32] = NAN;
        return 0;
    }
    Loops own = (Loops)1 << depth;
    int64_t lo = 0, hi = 0;
    bool known = loop->kind != OP_WHILE && host_value(&c->values, loop_lo(loop), &lo) &&
                 host_value(&c->values, loop_hi(loop), &hi);
    c->trips[depth] = known ? fmax((double)hi - (double)lo, 0) : NAN;
    VEC_FOR(arg, &op_region(loop, 0)->args) {
        bool is_index = value_loop(*arg) != NULL;
        c->varies[(*arg)->id] = is_index ? own : 2 * own - 1;
        c->values.known[(*arg)->id] = is_index && known;
        c->values.bits[(*arg)->id] = (Bits)(lo / 2 + hi / 2);
    }
    return count_region(c, op_region(loop, 0), depth + 1) & (own - 1);
}

static Loops count_op(Counter *c, const Op *op, int depth) {
    Loops all = ((Loops)1 << depth) - 1, loops = 0;
    VEC_FOR(use, &op->operands)
        loops |= varies_with(c, (*use)->value);
    if (op_has(op, LOOP) || op->kind == OP_WHILE)
        loops |= count_loop(c, op, depth);
    else if (op->kind == OP_IF)
        VEC_FOR(region, &op->regions)
            loops |= count_region(c, *region, depth);
    else if (op_has(op, ELEMENTWISE))
        host_values_evaluate(&c->values, op);
    else if (op->kind == OP_ACCUMULATE)
        loops |= all - all / 2;
    else if (op->kind == OP_ATOMIC || (op->kind == OP_LOAD && !array_is_read_only(op_operand(op, 0))))
        loops = all;
    VEC_FOR(result, &op->results)
        c->varies[(*result)->id] = loops;
    double count = operations(op);
    for (int i = 0; i < depth && count > 0; i++)
        count *= loops >> i & 1 ? c->trips[i] : 1;
    if (count != 0)
        c->counts[work_type(op)] += count;
    return loops;
}

static Loops count_region(Counter *c, const Region *region, int depth) {
    Loops loops = 0;
    FOR_OPS(op, region)
        loops |= count_op(c, op, depth);
    return loops;
}

Flops flops_count(const Call *call, Arena *arena) {
    const Function *fn = call->fn;
    Counter c = {.values = host_values(fn, call, NULL, arena), .varies = ARENA_ARRAY(arena, Loops, fn->num_values)};
    count_region(&c, fn->body, 0);
    Flops flops = {.type = TYPE_F32};
    for (int type = 0; type < NUM_TYPES; type++) {
        flops.count += c.counts[type];
        flops.type = c.counts[type] > c.counts[flops.type] ? (Type)type : flops.type;
    }
    flops.known = fn->stage != STAGE_THREAD && !isnan(flops.count);
    return flops;
}
