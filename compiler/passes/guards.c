#include "compiler/passes/guards.h"

#include "compiler/ir/memory.h"
#include "compiler/passes/regions.h"

static void add_parts(Parts *parts, Value *condition, OpKind kind, int *splits_left) {
    const Op *op = value_def(condition, kind);
    if (op && *splits_left > 0) {
        --*splits_left;
        add_parts(parts, op_operand(op, 0), kind, splits_left);
        add_parts(parts, op_operand(op, 1), kind, splits_left);
        return;
    }
    for (int i = 0; i < parts->count; i++)
        if (parts->items[i] == condition)
            return;
    if (!value_is_int(condition, kind == OP_AND))
        parts->items[parts->count++] = condition;
}

Parts parts_of(Value *condition, OpKind kind) {
    Parts parts = {0};
    int splits_left = MAX_PARTS - 1;
    add_parts(&parts, condition, kind, &splits_left);
    return parts;
}

bool parts_include(Value *condition, OpKind kind, const Value *part) {
    Parts parts = parts_of(condition, kind);
    for (int i = 0; i < parts.count; i++)
        if (parts.items[i] == part)
            return true;
    return false;
}

void parts_remove(Parts *parts, int i) {
    for (parts->count--; i < parts->count; i++)
        parts->items[i] = parts->items[i + 1];
}

Value *build_parts(Builder *b, const Parts *parts, OpKind kind) {
    Value *whole = const_bool(b->fn, kind == OP_AND);
    for (int i = 0; i < parts->count; i++)
        whole = build_binary(b, kind, whole, parts->items[i]);
    return whole;
}

static bool is_data(Value *value, Map *seen) {
    if (value_is_const(value) || value_loop(value) || map_get(seen, value))
        return false;
    map_put(seen, value, value);
    const Op *op = value->op ? value->op : loop_body(value->region->owner)->first;
    if (op_is_on_host(op))
        return false;
    if (!value->op || !op_has(op, ELEMENTWISE))
        return true;
    VEC_FOR(use, &op->operands)
        if (is_data((*use)->value, seen))
            return true;
    return false;
}

bool value_is_data(Value *value) {
    Arena scratch = {0};
    bool data = is_data(value, &(Map){.arena = &scratch});
    arena_release(&scratch);
    return data;
}

void guard_range(Op *loop, Value *condition) {
    Builder b = builder_before(loop);
    op_set_operand(loop, 1, build_select(&b, condition, loop_hi(loop), loop_lo(loop)));
}

/* An array that is written somewhere is excluded: an idle read of it could be a race. */
static bool is_always_safe(Prover *prover, const Op *load) {
    if (!array_is_read_only(access_array(load)))
        return false;
    prover_enter(prover, load);
    for (int axis = 0; axis < access_num_indices(load); axis++)
        if (!prover_shows_in_range(prover, access_index(load, axis), array_size(access_array(load), axis)))
            return false;
    return true;
}

void guard_op(Op *op, Value *guard, Prover *prover) {
    Builder b = builder_before(op);
    if (op->kind == OP_CHECK)
        op_set_operand(op, 0, build_binary(&b, OP_OR, op_operand(op, 0), build_unary(&b, OP_NOT, guard)));
    else if (op_is_predicated(op) && !(prover && op->kind == OP_LOAD && is_always_safe(prover, op)))
        op_set_operand(op, 1, build_binary(&b, OP_AND, op_operand(op, 1), guard));
    else if (op_has(op, LOOP) && (value_is_data(loop_lo(op)) || value_is_data(loop_hi(op))))
        guard_range(op, guard);
    VEC_FOR(region, &op->regions)
        FOR_OPS(inner, *region)
            guard_op(inner, guard, prover);
}

/* Whether no excuse holds when the access happens. */
static bool is_never_excused(Prover *prover, const Op *access, const Parts *others, const Parts *excuses) {
    if (excuses->count == 0)
        return true;
    prover_enter(prover, access);
    for (int i = 0; i < others->count; i++)
        prover_assume(prover, others->items[i], true);
    for (int i = 0; i < excuses->count; i++)
        if (!prover_shows(prover, excuses->items[i], false))
            return false;
    return true;
}

/* The accesses in `scope` whose predicates have `part` as a part. */
static void find_accesses(Map *seen, Value *part, const Region *scope, OpList *found) {
    if (map_get(seen, part))
        return;
    map_put(seen, part, part);
    FOR_USES(use, part) {
        Op *user = use->user;
        if (user->kind == OP_AND)
            find_accesses(seen, op_result(user, 0), scope, found);
        if (!op_is_predicated(user) || user->operands.items[1] != use)
            continue;
        const Op *outer = user;
        while (outer && outer->parent != scope)
            outer = op_parent(outer);
        if (outer)
            VEC_PUSH(seen->arena, found, user);
    }
}

void replace_in_predicates(Prover *prover, Region *region, Value *subject, const Parts *excuses, Value *replacement) {
    if (subject == replacement || value_is_const(subject))
        return;
    Arena scratch = {0};
    OpList accesses = {0};
    find_accesses(&(Map){.arena = &scratch}, subject, region, &accesses);
    VEC_FOR(access, &accesses) {
        Parts others = parts_of(op_operand(*access, 1), OP_AND);
        int at = 0;
        while (at < others.count && others.items[at] != subject)
            at++;
        if (at == others.count)
            continue;
        parts_remove(&others, at);
        if (!is_never_excused(prover, *access, &others, excuses))
            continue;
        Builder b = builder_before(*access);
        op_set_operand(*access, 1, build_binary(&b, OP_AND, build_parts(&b, &others, OP_AND), replacement));
    }
    arena_release(&scratch);
}

bool rewrite_with_prover(Function *fn, bool (*rewrite)(Builder *b, Op *op, void *prover)) {
    Arena scratch = {0};
    bool changed = rewrite_region(fn->body, rewrite, prover_create(&scratch));
    arena_release(&scratch);
    return changed;
}
