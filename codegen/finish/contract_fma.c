/* Fuse a float product into the one sum or difference that uses it, inside launches.
 *
 *   %p = mul %a, %b       =>      %s = fma %a, %b, %c
 *   %s = add %p, %c
 *
 * Not exact: the product is no longer rounded. Deciding it here, and never in LLVM or ptxas, gives the simulator and
 * every copy of a value the same bits.
 *
 * A difference that feeds an exponential stays. In exp(s * x - m), where m is the largest rounded s * x, the fused
 * difference would be that product's rounding error instead of zero, and for a large x the exponential of it is inf. */
#include "codegen/finish/passes.h"
#include "compiler/ir/builder.h"

/* A product from outside a loop would be computed again in each step, and keep two values alive for one. */
static Op *fusable_product(const Op *sum, int operand) {
    const Value *value = op_operand(sum, operand);
    Op *product = value_def(value, OP_MUL);
    return product && value_has_one_use(value) && product->parent == sum->parent ? product : NULL;
}

/* Directly, or scaled, or through a mask. */
static bool feeds_exponential(const Value *value, int steps) {
    FOR_USES(use, value) {
        OpKind kind = use->user->kind;
        if (kind == OP_EXP || kind == OP_EXP2)
            return true;
        bool passes_on = kind == OP_MUL || kind == OP_DIV || kind == OP_NEG || kind == OP_SELECT || kind == OP_CAST;
        if (passes_on && steps > 0 && feeds_exponential(op_result(use->user, 0), steps - 1))
            return true;
    }
    return false;
}

/* In x * x + y * y, as contracted so far: the product that no sum has taken in. NULL for anything but such squares. */
static Op *first_square(const Value *value) {
    Op *op = value->op;
    if (!op || !value_has_one_use(value) || (op->kind != OP_MUL && op->kind != OP_FMA) ||
        op_operand(op, 0) != op_operand(op, 1))
        return NULL;
    return op->kind == OP_MUL ? op : first_square(op_operand(op, 2));
}

static bool is_defined_before(const Value *value, const Op *op) {
    for (; op && value_region(value) == op->parent; op = op->next)
        if (value->op == op)
            return false;
    return true;
}

/* In rsqrt(x * x + y * y + e), e joins the first square. Squares cannot cancel, so this rounds no worse. */
static bool contract_norm(Op *sum) {
    const Value *result = op_result(sum, 0);
    if (sum->kind != OP_ADD || !value_has_one_use(result) || result->uses->user->kind != OP_RSQRT)
        return false;
    Value *squares = op_operand(sum, 0), *addend = op_operand(sum, 1);
    Op *square = value_def(squares, OP_FMA) ? first_square(squares) : NULL;
    if (!square || square->parent != sum->parent || !is_defined_before(addend, square))
        return false;
    Builder b = builder_before(square);
    Value *x = op_operand(square, 0);
    op_replace(square, build_elementwise(&b, OP_FMA, x->type, (Value *[]){x, x, addend}));
    op_replace(sum, squares);
    return true;
}

static bool contract(Builder *b, Op *sum) {
    enum { MAX_STEPS = 3 };
    bool subtracts = sum->kind == OP_SUB;
    if ((!subtracts && sum->kind != OP_ADD) || !type_is_float(op_result(sum, 0)->type) || !op_enclosing(sum, OP_LAUNCH))
        return false;
    if (contract_norm(sum))
        return true;
    // In a chain of sums the second operand is the new term.
    int side = fusable_product(sum, 1) ? 1 : 0;
    Op *product = fusable_product(sum, side);
    if (!product || (subtracts && feeds_exponential(op_result(sum, 0), MAX_STEPS)))
        return false;
    Value *operands[] = {op_operand(product, 0), op_operand(product, 1), op_operand(sum, 1 - side)};
    int negated = side == 1 ? 1 : 2;
    if (subtracts)
        operands[negated] = build_unary(b, OP_NEG, operands[negated]);
    op_replace(sum, build_elementwise(b, OP_FMA, operands[0]->type, operands));
    op_erase(product);
    return true;
}

bool pass_contract_fma(Function *fn) { return rewrite_ops(fn, contract); }
