#include "compiler/ir/range.h"

/* Bounds the recursion along a chain of definitions. */
enum { MAX_DEPTH = 256 };

/* Wider than any type, and far from the ends of Wide. */
#define HUGE_NUMBER ((Wide)1 << 100)
static const Range UNBOUNDED = {-HUGE_NUMBER, HUGE_NUMBER};

static Wide lesser(Wide a, Wide b) { return a < b ? a : b; }

static Wide greater(Wide a, Wide b) { return a > b ? a : b; }

static Range hull(Range a, Range b) { return (Range){lesser(a.least, b.least), greater(a.most, b.most)}; }

static Wide number_of(Type type, Bits bits) { return type_is_signed(type) ? (Wide)(int64_t)bits : (Wide)bits; }

static Range type_range(Type type) {
    if (type == TYPE_BOOL)
        return (Range){0, 1};
    if (type_is_float(type))
        return UNBOUNDED;
    return (Range){number_of(type, bits_least(type)), number_of(type, bits_greatest(type))};
}

static bool fits(Range range, Type type) {
    Range whole = type_range(type);
    return range.least >= whole.least && range.most <= whole.most;
}

static Wide times(Wide a, Wide b) {
    Wide product;
    if (__builtin_mul_overflow(a, b, &product))
        return (a < 0) != (b < 0) ? -HUGE_NUMBER : HUGE_NUMBER;
    return product;
}

/* For b > 0. */
static Wide floor_div(Wide a, Wide b) { return a / b - (a % b < 0); }

/* Of a function that is monotone in each argument. */
static Range corners(Wide (*f)(Wide, Wide), Range x, Range y) {
    Wide a = f(x.least, y.least), b = f(x.least, y.most), c = f(x.most, y.least), d = f(x.most, y.most);
    return (Range){lesser(lesser(a, b), lesser(c, d)), greater(greater(a, b), greater(c, d))};
}

static Range quotient_range(Range x, Range y) {
    if (y.least > 0)
        return corners(floor_div, x, y);
    if (y.least == 0)
        return hull(x, (Range){0, 0});
    return hull(x, (Range){-x.most, -x.least});
}

static Range remainder_range(Range x, Range y) {
    Range range = {lesser(y.least + 1, 0), greater(y.most - 1, 0)};
    if (x.least >= 0)
        range.most = lesser(range.most, x.most);
    return range;
}

static Range shift_range(OpKind kind, Type type, Range x, Range count) {
    if (count.least < 0 || count.most >= (Wide)8 * type_bytes(type))
        return kind == OP_SHR ? hull(x, (Range){x.least < 0 ? -1 : 0, 0}) : UNBOUNDED;
    return corners(kind == OP_SHL ? times : floor_div, x, (Range){(Wide)1 << count.least, (Wide)1 << count.most});
}

static Range and_range(Range x, Range y) {
    if (x.least < 0 && y.least < 0)
        return UNBOUNDED;
    return (Range){0, lesser(x.least < 0 ? HUGE_NUMBER : x.most, y.least < 0 ? HUGE_NUMBER : y.most)};
}

static Range or_range(Range x, Range y) {
    if (x.least < 0 || y.least < 0)
        return UNBOUNDED;
    Wide ones = 0;
    while (ones < greater(x.most, y.most))
        ones = 2 * ones + 1;
    return (Range){0, ones};
}

static Range truth_range(bool always, bool never) { return (Range){always, always || !never}; }

static Range binary_range(OpKind kind, Type type, Range x, Range y) {
    bool apart = x.most < y.least || y.most < x.least;
    switch (kind) {
    case OP_ADD: return (Range){x.least + y.least, x.most + y.most};
    case OP_SUB: return (Range){x.least - y.most, x.most - y.least};
    case OP_MUL: return corners(times, x, y);
    case OP_DIV: return quotient_range(x, y);
    case OP_MOD: return remainder_range(x, y);
    case OP_MIN: return (Range){lesser(x.least, y.least), lesser(x.most, y.most)};
    case OP_MAX: return (Range){greater(x.least, y.least), greater(x.most, y.most)};
    case OP_AND: return and_range(x, y);
    case OP_OR:
    case OP_XOR: return or_range(x, y);
    case OP_SHL:
    case OP_SHR: return shift_range(kind, type, x, y);
    case OP_ALIGNED: return x;
    case OP_EQ: return truth_range(false, apart);
    case OP_NE: return truth_range(apart, false);
    case OP_LT: return truth_range(x.most < y.least, x.least >= y.most);
    case OP_LE: return truth_range(x.most <= y.least, x.least > y.most);
    case OP_IN_RANGE: return truth_range(x.least >= 0 && x.most < y.least, x.most < 0 || x.least >= y.most);
    default: return UNBOUNDED;
    }
}

static Range unary_range(OpKind kind, Type type, Range x) {
    switch (kind) {
    case OP_CAST: return x;
    case OP_NEG: return (Range){-x.most, -x.least};
    case OP_ABS: return (Range){greater(0, greater(x.least, -x.most)), greater(x.most, -x.least)};
    case OP_BIT_WIDTH:
    case OP_POPCOUNT: return (Range){0, (Wide)8 * type_bytes(type)};
    default: return UNBOUNDED;
    }
}

/* Before it wraps to the result's type. */
static Range elementwise_range(Ranges *ranges, const Op *op) {
    Type type = op_operand(op, 0)->type;
    if (type_is_float(type))
        return UNBOUNDED;
    if (op->kind == OP_SELECT) {
        Range yes = range_of(ranges, op_operand(op, 1));
        return hull(yes, range_of(ranges, op_operand(op, 2)));
    }
    Range x = range_of(ranges, op_operand(op, 0));
    if (op->operands.count == 1)
        return unary_range(op->kind, type, x);
    return binary_range(op->kind, type, x, range_of(ranges, op_operand(op, 1)));
}

static Range index_range(Ranges *ranges, const Op *loop) {
    Wide least = range_of(ranges, loop_lo(loop)).least;
    return (Range){least, greater(least, range_of(ranges, loop_hi(loop)).most - 1)};
}

static Range below_launch_attr(const Op *op, AttrKey key) {
    const Op *launch = op_enclosing(op, OP_LAUNCH);
    return (Range){0, (launch ? op_attr(launch, key, INT32_MAX) : INT32_MAX) - 1};
}

static Range defined_range(Ranges *ranges, const Value *value) {
    const Op *op = value->op;
    if (!op)
        return value_loop(value) ? index_range(ranges, value_loop(value)) : UNBOUNDED;
    if (op_has(op, ELEMENTWISE))
        return elementwise_range(ranges, op);
    switch (op->kind) {
    case OP_PARAM:
        return op_attr(op, ATTR_ROLE, ROLE_SCALAR) == ROLE_DIMENSION ? (Range){0, DIMENSION_LIMIT - 1} : UNBOUNDED;
    case OP_IF: {
        Range yes = range_of(ranges, op_operand(op_region(op, 0)->last, value->index));
        return hull(yes, range_of(ranges, op_operand(op_region(op, 1)->last, value->index)));
    }
    case OP_THREAD_ID: return below_launch_attr(op, ATTR_THREADS);
    case OP_CLUSTER_RANK: return below_launch_attr(op, ATTR_CLUSTER);
    case OP_BLOCK_ID: return (Range){0, INT64_MAX - 1};
    case OP_PROCESSORS: return (Range){0, INT32_MAX};
    default: return UNBOUNDED;
    }
}

Range range_of(Ranges *ranges, const Value *value) {
    if (type_is_float(value->type) || ranges->depth > MAX_DEPTH)
        return type_range(value->type);
    if (value_is_const(value))
        return (Range){number_of(value->type, value->bits), number_of(value->type, value->bits)};
    Range *known = map_get(&ranges->known, value);
    if (!known) {
        ranges->depth++;
        Range range = defined_range(ranges, value);
        ranges->depth--;
        known = ARENA_NEW(ranges->known.arena, Range);
        *known = fits(range, value->type) ? range : type_range(value->type);
        map_put(&ranges->known, value, known);
    }
    return *known;
}

bool range_is_exact(Ranges *ranges, const Op *op) {
    Type type = op_result(op, 0)->type;
    return type_is_integer(type) && fits(elementwise_range(ranges, op), type);
}
