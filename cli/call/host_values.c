#include "cli/call/host_values.h"

#include "compiler/ir/eval.h"

bool host_value(const HostValues *values, const Value *value, int64_t *number) {
    *number = (int64_t)(value_is_const(value) ? value->bits : values->bits[value->id]);
    return value_is_const(value) || values->known[value->id];
}

static void set(HostValues *values, const Value *result, bool known, Bits bits) {
    values->known[result->id] = known;
    values->bits[result->id] = bits;
}

void host_values_evaluate(HostValues *values, const Op *op) {
    int64_t operands[3] = {0};
    bool known = true;
    for (int i = 0; i < op->operands.count; i++)
        known &= host_value(values, op_operand(op, i), &operands[i]);
    const Value *result = op_result(op, 0);
    set(values, result, known, eval_elementwise(op->kind, result->type, op_operand(op, 0)->type, (Bits *)operands));
}

static void evaluate_if(HostValues *values, const Op *op) {
    int64_t condition, number;
    bool decided = host_value(values, op_operand(op, 0), &condition);
    for (int i = 0; i < op->results.count; i++) {
        bool known = host_value(values, op_operand(op_region(op, !condition)->last, i), &number);
        set(values, op_result(op, i), decided && known, (Bits)number);
    }
}

static bool is_known_array(const Call *call, const Value *array) {
    return array->op->kind == OP_SCRATCH || call->known[param_position(array->op)];
}

static void evaluate_region(HostValues *values, const Region *region) {
    const Call *call = &values->call;
    FOR_OPS(op, region) {
        if (op->kind != OP_GRID && op->kind != OP_LAUNCH)
            VEC_FOR(inner, &op->regions)
                evaluate_region(values, *inner);
        if (op->kind == OP_PARAM)
            set(values, op_result(op, 0), call->known[param_position(op)], call->scalars[param_position(op)]);
        else if (op->kind == OP_IS_ALIGNED)
            set(values, op_result(op, 0), is_known_array(call, op_operand(op, 0)), true);
        else if (op->kind == OP_PROCESSORS && values->target)
            set(values, op_result(op, 0), true, (Bits)values->target->processors);
        else if (op->kind == OP_IF)
            evaluate_if(values, op);
        else if (op_has(op, ELEMENTWISE))
            host_values_evaluate(values, op);
    }
}

void host_values_update(HostValues *values) { evaluate_region(values, values->fn->body); }

HostValues host_values(const Function *fn, const Call *call, const Target *target, Arena *arena) {
    HostValues values = {fn, *call, target, ARENA_ARRAY(arena, Bits, fn->num_values),
                         ARENA_ARRAY(arena, bool, fn->num_values)};
    host_values_update(&values);
    return values;
}
