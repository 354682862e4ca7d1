#include "compiler/ir/multiple.h"

#include "support/numbers.h"

enum { MAX_DEPTH = 8 };

int64_t power_of_two_factor(int64_t number) { return (int64_t)1 << __builtin_ctzll((Bits)number | MAX_KNOWN_MULTIPLE); }

static int64_t multiple_of(const Value *value, int depth, bool trusting) {
    if (!type_is_integer(value->type))
        return 1;
    if (value_is_const(value))
        return power_of_two_factor((int64_t)value->bits);
    const Op *op = value->op;
    if (!op || !op_has(op, ELEMENTWISE) || depth == MAX_DEPTH)
        return 1;
    const Value *last = op_operand(op, op->operands.count - 1);
    int64_t x = multiple_of(op_operand(op, op->kind == OP_SELECT), depth + 1, trusting),
            y = multiple_of(last, depth + 1, trusting);
    switch (op->kind) {
    case OP_ADD:
    case OP_SUB:
    case OP_NEG:
    case OP_MIN:
    case OP_MAX:
    case OP_MOD:
    case OP_SELECT:
    case OP_CAST: return min_i64(x, y);
    case OP_ALIGNED: return trusting ? max_i64(x, y) : x;
    case OP_AND: return max_i64(x, y);
    case OP_MUL: return power_of_two_factor(x * y);
    case OP_SHL: return value_is_const(last) && last->bits < 32 ? power_of_two_factor(x << last->bits) : x;
    default: return 1;
    }
}

int64_t known_multiple(const Value *value) { return multiple_of(value, 0, false); }

int64_t promised_multiple(const Value *value) { return multiple_of(value, 0, true); }
