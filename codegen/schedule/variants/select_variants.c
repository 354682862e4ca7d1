#include "codegen/schedule/variants/select_variants.h"

#include "compiler/ir/builder.h"
#include "compiler/ir/eval.h"

typedef struct {
    const Bits *arguments;
    const bool *given;
    Arena *arena;
    Value **constants; // By value id: what a value equals in this call, or NULL.
    OpList known;      // The ops that give those, in order.
    ValueList assumed; // The values on which a choice rests.
} Selector;

static Value *constant_of(const Selector *s, Value *value) {
    return value_is_const(value) ? value : s->constants[value->id];
}

static Value *evaluate(Selector *s, const Op *op) {
    Function *fn = op_function(op);
    Type type = op_result(op, 0)->type;
    if (op->kind == OP_PARAM) {
        int64_t position = op_attr(op, ATTR_POSITION, 0);
        return s->given[position] ? const_bits(fn, type, s->arguments[position]) : NULL;
    }
    if (op->kind == OP_IS_ALIGNED && op_operand(op, 0)->op->kind != OP_ARRAY)
        return const_bool(fn, true);
    if (op->kind == OP_IS_ALIGNED)
        return s->given[op_attr(op_operand(op, 0)->op, ATTR_POSITION, 0)] ? const_bool(fn, true) : NULL;
    if (!op_has(op, ELEMENTWISE) || op_has(op, MATH))
        return NULL;
    Bits operands[3] = {0};
    bool all_known = true;
    for (int i = 0; i < op->operands.count; i++) {
        Value *operand = constant_of(s, op_operand(op, i));
        if (operand && op->kind == OP_AND && operand->bits == 0)
            return operand;
        all_known &= operand != NULL;
        operands[i] = operand ? operand->bits : 0;
    }
    return all_known ? const_bits(fn, type, eval_elementwise(op->kind, type, op_operand(op, 0)->type, operands)) : NULL;
}

/* Returns the op to go on from. */
static Op *take_branch(Op *op, const Region *branch) {
    Op *next = branch->first->kind == OP_YIELD ? op->next : branch->first;
    while (branch->first->kind != OP_YIELD)
        op_move(branch->first, op->parent, op);
    VEC_FOR(result, &op->results)
        value_replace(*result, op_operand(branch->last, (*result)->index));
    op_erase(op);
    return next;
}

/* Makes a known value a function of the call's arguments alone, so that it can be tested before anything is launched.
 */
static void note_known(Selector *s, Op *op) {
    Value *result = op_result(op, 0);
    bool stands_alone = op->kind != OP_IS_ALIGNED || op_operand(op, 0)->op->kind == OP_ARRAY;
    for (int i = 0; op->kind == OP_AND && i < 2; i++)
        if (!constant_of(s, op_operand(op, i))) {
            VEC_PUSH(s->arena, &s->assumed, op_operand(op, 1 - i));
            stands_alone = false;
        }
    if (!stands_alone)
        value_replace(result, s->constants[result->id]);
    else if (op->kind != OP_PARAM)
        VEC_PUSH(s->arena, &s->known, op);
}

static void select_in(Selector *s, const Region *region) {
    for (Op *op = region->first; op;) {
        Value *condition = op->kind == OP_IF ? constant_of(s, op_operand(op, 0)) : NULL;
        if (condition) {
            VEC_PUSH(s->arena, &s->assumed, op_operand(op, 0));
            op = take_branch(op, op_region(op, !condition->bits));
            continue;
        }
        Value *constant = op->results.count == 1 ? evaluate(s, op) : NULL;
        if (constant) {
            s->constants[op_result(op, 0)->id] = constant;
            note_known(s, op);
        }
        for (int i = 0; op->kind != OP_GRID && op->kind != OP_LAUNCH && i < op->regions.count; i++)
            select_in(s, op_region(op, i));
        op = op->next;
    }
}

/* The first op after the signature. */
static Op *after_signature(const Function *fn) {
    Op *first = fn->body->first;
    FOR_OPS(op, fn->body)
        first = op->kind == OP_PARAM || op->kind == OP_ARRAY ? op->next : first;
    return first;
}

static void build_refusal(Builder *b, Value *unless, const char *message) {
    b->span = (Span){0};
    if (!value_is_int(unless, true))
        op_set_text(build_op(b, OP_REQUIRE, &unless, 1), message);
}

static void refuse_other_calls(const Selector *s, Function *fn, const char *message) {
    Op *start = after_signature(fn);
    Map in_place = {.arena = s->arena};
    for (const Op *op = fn->body->first; op != start; op = op->next)
        map_put(&in_place, op, fn);
    VEC_FOR(op, &s->known)
        if (*op == start)
            start = start->next;
        else if (!map_get(&in_place, *op))
            op_move(*op, fn->body, start);
    Builder b = builder_before(start);
    Value *alike = const_bool(fn, true);
    VEC_FOR(value, &s->assumed) {
        Value *same = build_binary(&b, OP_EQ, *value, constant_of(s, *value));
        alike = build_binary(&b, OP_AND, alike, same);
    }
    build_refusal(&b, alike, message);
}

void select_variants(Function *fn, const Bits *values, const bool *known, const char *refusal) {
    Arena arena = {0};
    Selector s = {values, known, &arena, .constants = ARENA_ARRAY(&arena, Value *, fn->num_values)};
    select_in(&s, fn->body);
    if (refusal)
        refuse_other_calls(&s, fn, refusal);
    arena_release(&arena);
}

void select_no_variant(Function *fn, const char *refusal) {
    const Op *kept = after_signature(fn)->prev;
    while (fn->body->last->prev != kept)
        op_erase(fn->body->last->prev);
    Builder b = builder_before(fn->body->last);
    build_refusal(&b, const_bool(fn, false), refusal);
}
