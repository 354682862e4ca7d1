/* Let f32 quotients in launches be off by 2 ulp, on a target that approximates. A correctly rounded division there is
 * a call of some dozens of instructions.
 *
 *   %p = div %e, %s              %p = div %e, %s approx
 *   %q = div %x, 3.0      =>     %q = mul %x, 0.33333334
 *
 * Many quotients with one divisor become products with its reciprocal, which `share` then computes once.
 *
 * The language allows it unless the quotient is rounded to an integer or compared, where a last bit decides a whole
 * answer. So the pass first marks the values that can reach such an op, backwards through arithmetic, branches,
 * carries, shuffles and memory. An array is marked as a whole. */
#include "codegen/finish/passes.h"
#include "compiler/ir/memory.h"

#include <float.h>
#include <math.h>

/* An approximate division is a reciprocal, which ptxas shares, and three multiplications. Ours has two, and costs some
 * more to set up. */
enum { QUOTIENTS_TO_SHARE = 8 };

typedef struct {
    Arena arena;
    bool *is_exact; // By id.
    int *quotients; // By the divisor's id.
    int num_values; // Newer values are in neither table.
    ValueList pending;
} Marks;

static void mark(Marks *marks, Value *value) {
    if (!type_is_float(value->type) || marks->is_exact[value->id])
        return;
    marks->is_exact[value->id] = true;
    VEC_PUSH(&marks->arena, &marks->pending, value);
}

static void mark_operands(Marks *marks, const Op *op) {
    VEC_FOR(use, &op->operands)
        mark(marks, (*use)->value);
}

static bool decides_by_last_bit(const Op *op) {
    if (op->kind == OP_FLOOR || op->kind == OP_CEIL || op->kind == OP_ROUND || op->kind == OP_MOD)
        return true;
    return op_has(op, ELEMENTWISE) && !type_is_float(op_result(op, 0)->type);
}

/* Results, carries and yielded values all line up at the ends of their lists. */
static void mark_sources_in_regions(Marks *marks, const Op *op, int from_end) {
    if (op->kind != OP_IF)
        mark(marks, op_operand(op, op->operands.count - from_end));
    VEC_FOR(region, &op->regions)
        mark(marks, op_operand((*region)->last, (*region)->last->operands.count - from_end));
}

static void mark_sources(Marks *marks, const Value *value) {
    if (value_is_array(value)) {
        FOR_USES(use, value)
            if (op_has(use->user, WRITES))
                mark_operands(marks, use->user);
    } else if (value->region) {
        mark_sources_in_regions(marks, value->region->owner, value->region->args.count - value->index);
    } else if (value->op && value->op->regions.count) {
        mark_sources_in_regions(marks, value->op, value->op->results.count - value->index);
    } else if (value->op) {
        mark_operands(marks, value->op);
    }
}

static bool may_relax(const Marks *marks, const Op *op) {
    return op->kind == OP_DIV && op_result(op, 0)->type == TYPE_F32 && !op_has_attr(op, ATTR_APPROX) &&
           !marks->is_exact[op_result(op, 0)->id] && op_enclosing(op, OP_LAUNCH);
}

/* The reciprocal of a huge or a subnormal y is not a normal number, so both operands are scaled first. That overflows
 * or underflows only if the quotient does. */
static Value *multiply_by_reciprocal(Builder *b, Value *x, Value *y) {
    Value *size = build_unary(b, OP_ABS, y), *one = const_float(b->fn, TYPE_F32, 1);
    Value *is_huge = build_binary(b, OP_LT, const_float(b->fn, TYPE_F32, 1 / FLT_MIN), size);
    Value *is_tiny = build_binary(b, OP_LT, size, const_float(b->fn, TYPE_F32, FLT_MIN));
    Value *scale = build_select(b, is_huge, const_float(b->fn, TYPE_F32, 0x1p-2), one);
    scale = build_select(b, is_tiny, const_float(b->fn, TYPE_F32, 0x1p24), scale);
    Value *reciprocal = build_value(b, OP_DIV, TYPE_F32, (Value *[]){one, build_binary(b, OP_MUL, y, scale)}, 2);
    op_set_attr(reciprocal->op, ATTR_APPROX, 1);
    return build_binary(b, OP_MUL, build_binary(b, OP_MUL, x, scale), reciprocal);
}

static bool relax(Builder *b, Op *op, void *context) {
    const Marks *marks = context;
    if (!may_relax(marks, op))
        return false;
    Value *divisor = op_operand(op, 1);
    float reciprocal = value_is_const(divisor) ? 1 / (float)bits_to_double(TYPE_F32, divisor->bits) : NAN;
    if (isnormal(reciprocal))
        op_replace(op, build_binary(b, OP_MUL, op_operand(op, 0), const_float(b->fn, TYPE_F32, reciprocal)));
    else if (divisor->id < marks->num_values && marks->quotients[divisor->id] >= QUOTIENTS_TO_SHARE)
        op_replace(op, multiply_by_reciprocal(b, op_operand(op, 0), divisor));
    else
        op_set_attr(op, ATTR_APPROX, 1);
    return true;
}

bool pass_relax_division(Function *fn, const Target *target) {
    if (!target->approximates || fn->stage != STAGE_THREAD)
        return false;
    Marks marks = {.num_values = fn->num_values};
    marks.is_exact = ARENA_ARRAY(&marks.arena, bool, fn->num_values);
    FOR_NESTED_OPS(op, fn->body)
        if (decides_by_last_bit(op))
            mark_operands(&marks, op);
    while (marks.pending.count)
        mark_sources(&marks, marks.pending.items[--marks.pending.count]);
    marks.quotients = ARENA_ARRAY(&marks.arena, int, fn->num_values);
    FOR_NESTED_OPS(op, fn->body)
        if (may_relax(&marks, op))
            marks.quotients[op_operand(op, 1)->id]++;
    bool changed = rewrite_region(fn->body, relax, &marks);
    arena_release(&marks.arena);
    return changed;
}
