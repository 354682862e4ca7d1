#include "codegen/schedule/survey/panels.h"

#include "support/numbers.h"

enum { MOST_VECTOR = 4 };

bool op_pairs_sides(const Dependence *deps, const Op *op, LoopSet sides) {
    LoopSet varies = 0;
    VEC_FOR(use, &op->operands)
        varies |= dependence_of(deps, (*use)->value);
    VEC_FOR(result, &op->results)
        varies |= dependence_of(deps, *result);
    return op_has(op, ACCUMULATES) || op->kind == OP_YIELD || (varies & sides) == sides;
}

ValueList panel_operands(const Dependence *deps, const Op *reduce, LoopSet sides, Arena *arena) {
    ValueList operands = {0};
    FOR_OPS(op, loop_body(reduce)) {
        if (!op->results.count || op_pairs_sides(deps, op, sides) || !(dependence_of(deps, op_result(op, 0)) & sides))
            continue;
        bool is_paired = false;
        FOR_USES(use, op_result(op, 0))
            is_paired |= op_pairs_sides(deps, use->user, sides);
        if (is_paired)
            VEC_PUSH(arena, &operands, op_result(op, 0));
    }
    return operands;
}

int panel_vector(const ValueList *operands, int vector_bytes) {
    int64_t vector = MOST_VECTOR;
    VEC_FOR(operand, operands)
        vector = min_i64(vector, vector_bytes / type_bytes((*operand)->type));
    return (int)vector;
}
