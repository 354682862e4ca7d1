#include "codegen/schedule/survey/recurrence.h"

#include "compiler/ir/memory.h"
#include "compiler/passes/regions.h"

// ---- What depends on which carry

CarrySet op_needs(const Recurrence *r, const Op *op) {
    const CarrySet *set = map_get(&r->needs, op);
    return set ? *set : 0;
}

static CarrySet needs_of(const Recurrence *r, const Value *value) {
    if (value->op)
        return op_needs(r, value->op);
    return value->region == loop_body(r->scan) && value->index > 0 ? (CarrySet)1 << (value->index - 1) : 0;
}

bool value_needs(const Recurrence *r, const Value *value, const Carry *carry) {
    return needs_of(r, value) >> (carry - r->carries) & 1;
}

/* `written` holds the arrays that the step has written so far. */
static CarrySet gather_needs(const Recurrence *r, const Op *op, Map *written) {
    CarrySet set = 0;
    VEC_FOR(use, &op->operands)
        set |= needs_of(r, (*use)->value);
    if (op_has(op, ACCESS) && op_has(op, WRITES))
        map_put(written, access_array(op), (void *)op);
    if (op_has(op, ACCESS) && map_get(written, access_array(op)))
        set |= AFTER_WRITES;
    VEC_FOR(region, &op->regions)
        FOR_OPS(inner, *region)
            set |= gather_needs(r, inner, written);
    return set;
}

// ---- The form of one carry

typedef struct {
    Recurrence *r;
    Carry *carry;
    CarrySet inputs; // What its keep, scale and term need.
    unsigned monoids;
    Map seen;
} Form;

bool op_monoid(const Op *op, Monoid *monoid) {
    for (*monoid = MONOID_ADD; *monoid <= MONOID_XOR; ++*monoid)
        if (monoid_op(*monoid) == op->kind)
            return true;
    return false;
}

/* `h < x ? x : h` and its relatives. With floats a NaN must lose, or it would make the next step forget h. */
static bool is_contest(Form *f, const Op *select) {
    const Op *test = op_operand(select, 0)->op;
    Value *h = f->carry->before, *yes = op_operand(select, 1), *no = op_operand(select, 2), *x = no == h ? yes : no;
    if (!test || (test->kind != OP_LT && test->kind != OP_LE) || (yes != h && no != h) ||
        value_needs(f->r, x, f->carry))
        return false;
    Value *less = op_operand(test, 0), *more = op_operand(test, 1);
    if (!(less == yes && more == no) && !(less == no && more == yes))
        return false;
    if (type_is_float(h->type)) {
        if (no != h || op_result(select, 0) != f->carry->after)
            return false;
        f->carry->contest = test;
    }
    f->monoids |= 1U << (more == yes ? MONOID_MAX : MONOID_MIN);
    f->inputs |= needs_of(f->r, x);
    return true;
}

/* The one operand that needs the carry, or -1. The others become inputs. */
static int carried_operand(Form *f, const Op *op) {
    int carried = -1;
    for (int i = 0; i < op->operands.count; i++)
        if (!value_needs(f->r, op_operand(op, i), f->carry))
            f->inputs |= needs_of(f->r, op_operand(op, i));
        else if (carried >= 0)
            return -1;
        else
            carried = i;
    return carried;
}

static bool has_form(Form *f, Value *value) {
    if (value == f->carry->before || map_get(&f->seen, value))
        return true;
    map_put(&f->seen, value, value);
    if (!value_needs(f->r, value, f->carry)) {
        f->carry->resets = true;
        f->inputs |= needs_of(f->r, value);
        return true;
    }
    const Op *op = value->op;
    if (op->kind == OP_SELECT) {
        if (value_needs(f->r, op_operand(op, 0), f->carry))
            return is_contest(f, op);
        f->inputs |= needs_of(f->r, op_operand(op, 0));
        return has_form(f, op_operand(op, 1)) && has_form(f, op_operand(op, 2));
    }
    int carried = carried_operand(f, op);
    Monoid monoid = MONOID_ADD;
    bool is_linear = op->kind == OP_SUB || op->kind == OP_NEG || op->kind == OP_FMA;
    if (carried < 0 || !(is_linear || op_monoid(op, &monoid)))
        return false;
    f->monoids |= 1U << (is_linear ? MONOID_ADD : monoid);
    if (op->kind == OP_NEG || (op->kind == OP_SUB && carried == 1) || (op->kind == OP_FMA && carried < 2))
        f->monoids |= 1U << MONOID_MUL;
    return has_form(f, op_operand(op, carried));
}

/* Fills in the carry and its inputs, or returns false. */
static bool classify(Recurrence *r, Carry *carry, CarrySet *inputs) {
    Form f = {r, carry, .seen = {.arena = r->needs.arena}};
    if (!has_form(&f, carry->after))
        return false;
    carry->scales = f.monoids == (1U << MONOID_ADD | 1U << MONOID_MUL);
    carry->merges = f.monoids != 0;
    carry->monoid = carry->merges ? (Monoid)__builtin_ctz(f.monoids) : MONOID_ADD;
    *inputs = f.inputs;
    return carry->scales || __builtin_popcount(f.monoids) <= 1;
}

// ---- The whole scan

static const char *carry_problem(const Recurrence *r, int i, const char *problem) {
    const char *name = r->carries[i].before->name;
    return arena_printf(r->needs.arena, "'%s' %s", name ? name : "_", problem);
}

static const char *order_stages(Recurrence *r, const CarrySet *inputs) {
    for (CarrySet known = 0, all = (1U << r->num_carries) - 1; known != all;) {
        CarrySet stage = 0;
        for (int i = 0; i < r->num_carries; i++)
            stage |= (CarrySet)(!(known >> i & 1) && !(inputs[i] & ~known)) << i;
        int first = __builtin_ctz(~known);
        if (!stage)
            return carry_problem(r, first,
                                 inputs[first] & AFTER_WRITES ? "needs what the step has written"
                                                              : "needs carries that need one another");
        r->stages[r->num_stages++] = stage;
        known |= stage;
    }
    return NULL;
}

static const char *find_obstacle(Recurrence *r) {
    const Region *body = loop_body(r->scan);
    if (!value_is_int(region_yielded(body, 0), true))
        return "it may break";
    if (r->scan->results.count > MAX_CARRIES)
        return "it has too many carries";
    Map written = {.arena = r->needs.arena};
    FOR_OPS(op, body) {
        CarrySet *set = ARENA_NEW(r->needs.arena, CarrySet);
        *set = gather_needs(r, op, &written);
        map_put(&r->needs, op, set);
    }
    CarrySet inputs[MAX_CARRIES] = {0};
    for (int i = 0; i < r->scan->results.count; i++) {
        r->carries[r->num_carries++] = (Carry){.before = body->args.items[1 + i], .after = region_yielded(body, 1 + i)};
        if (!classify(r, &r->carries[i], &inputs[i]))
            return carry_problem(r, i, "is not updated associatively");
    }
    return order_stages(r, inputs);
}

Recurrence recurrence_of(const Op *scan, Arena *arena) {
    Recurrence r = {.scan = scan, .needs = {.arena = arena}};
    r.obstacle = find_obstacle(&r);
    return r;
}
