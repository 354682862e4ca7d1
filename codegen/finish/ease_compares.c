/* A GPU compares 64 bits in two instructions, at half the rate of its arithmetic, so tests can cost more than the work.
 *
 *   in_range (cast %index), %N     =>    lt u32(%index), u32(min(%N, 2^31))     for an i32; the host takes the minimum
 *   eq (%first + 3), %label        =>    eq (%first - %label), -3               a tile's slots share the difference
 */
#include "codegen/finish/passes.h"
#include "compiler/ir/affine.h"

static bool narrow_range_test(Builder *b, Op *test) {
    const Op *cast = test->kind == OP_IN_RANGE ? value_def(op_operand(test, 0), OP_CAST) : NULL;
    Op *launch = cast ? op_enclosing(cast, OP_LAUNCH) : NULL;
    if (!launch || op_operand(cast, 0)->type != TYPE_I32 || op_result(cast, 0)->type != TYPE_I64 ||
        value_is_inside(op_operand(test, 1), launch))
        return false;
    Builder host = builder_before(launch);
    Value *limit = build_binary_int(&host, OP_MIN, op_operand(test, 1), (int64_t)INT32_MAX + 1);
    limit = build_cast(&host, TYPE_U32, limit);
    op_replace(test, build_binary(b, OP_LT, build_cast(b, TYPE_U32, op_operand(cast, 0)), limit));
    return true;
}

static bool gather_terms(Builder *b, Op *test) {
    if ((test->kind != OP_EQ && test->kind != OP_NE) || op_operand(test, 0)->type != TYPE_I64 ||
        !op_enclosing(test, OP_LAUNCH))
        return false;
    Affine left = affine_of(op_operand(test, 0)), right = affine_of(op_operand(test, 1));
    if (!left.num_terms || !right.num_terms || !affine_add(&left, &right, -1) || !left.constant)
        return false;
    Value *wanted = const_bits(b->fn, TYPE_I64, -(Bits)left.constant);
    left.constant = 0;
    op_replace(test, build_binary(b, test->kind, build_affine(b, &left), wanted));
    return true;
}

static bool ease_compare(Builder *b, Op *op) { return narrow_range_test(b, op) || gather_terms(b, op); }

bool pass_ease_compares(Function *fn, const Target *target) {
    return target->lanes > 1 && rewrite_ops(fn, ease_compare);
}
