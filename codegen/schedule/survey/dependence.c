#include "codegen/schedule/survey/dependence.h"

#include "compiler/ir/memory.h"

typedef struct {
    Dependence *deps;
    bool grew;
    Map written; // The arrays that the root stores to.
} Analysis;

typedef struct {
    LoopSet loops;      // All those around.
    LoopSet conditions; // What the `if`s around vary with.
} Context;

LoopSet dependence_of(const Dependence *deps, const Value *value) {
    const LoopSet *set = map_get(&deps->sets, value);
    return set ? *set : 0;
}

int loop_depth(const Dependence *deps, const Op *loop) {
    int depth = 0;
    for (; loop != deps->root && depth < MAX_DEPTH; loop = op_parent(loop))
        depth += op_has(op_parent(loop), LOOP);
    return depth;
}

LoopSet dependence_of_range(const Dependence *deps, const Op *loop) {
    LoopSet set = 0;
    if (op_has(loop, LOOP))
        set = dependence_of(deps, loop_lo(loop)) | dependence_of(deps, loop_hi(loop));
    if (loop->kind == OP_SCAN || loop->kind == OP_WHILE)
        set |= dependence_of(deps, op_operand(loop_body(loop)->last, 0));
    return set;
}

static void include(Analysis *a, const Value *value, LoopSet more) {
    if (!(more & ~dependence_of(a->deps, value)))
        return;
    void **slot = map_slot(&a->deps->sets, (uintptr_t)value);
    if (!*slot)
        *slot = ARENA_NEW(a->deps->sets.arena, LoopSet);
    *(LoopSet *)*slot |= more;
    a->grew = true;
}

static LoopSet of_operand(const Analysis *a, const Op *op, int i) { return dependence_of(a->deps, op_operand(op, i)); }

static void visit_op(Analysis *a, const Op *op, Context context);

static void visit_region(Analysis *a, const Region *region, Context context) {
    FOR_OPS(op, region)
        visit_op(a, op, context);
}

static void visit_loop(Analysis *a, const Op *loop, Context context) {
    const Region *body = loop_body(loop);
    LoopSet outer = context.loops, own = op_has(loop, LOOP) ? loop_bit(a->deps, loop) : 0;
    if (own)
        include(a, loop_index(loop),
                own | (a->deps->shares_tiles && loop->kind != OP_SCAN ? 0 : of_operand(a, loop, 0)));
    context.loops |= own;
    visit_region(a, body, context);
    // Carries are the last of the operands, of the arguments and of the yielded values alike.
    for (int back = loop->results.count; back > 0; back--) {
        LoopSet set = of_operand(a, body->last, body->last->operands.count - back);
        if (loop->kind != OP_REDUCE) {
            set |= of_operand(a, loop, loop->operands.count - back);
            include(a, body->args.items[body->args.count - back], set | own);
        }
        include(a, op_result(loop, loop->results.count - back), (set | dependence_of_range(a->deps, loop)) & outer);
    }
}

static void visit_op(Analysis *a, const Op *op, Context context) {
    if (op_has(op, LOOP) || op->kind == OP_WHILE) {
        visit_loop(a, op, context);
        return;
    }
    LoopSet set = 0;
    for (int i = 0; i < op->operands.count; i++)
        set |= of_operand(a, op, i);
    if (op_has(op, READS))
        set |= context.conditions;
    // Where the grid writes, a point that is masked must not read along with the others: that would be a race.
    if (op_has(op, WRITES | DECLARES_ARRAY) || (op->kind == OP_LOAD && map_get(&a->written, access_array(op))))
        set |= context.loops;
    if (op_has(op, ACCUMULATES))
        set |= loop_bit(a->deps, op_parent(op)) |
               (a->deps->shares_tiles ? dependence_of_range(a->deps, op_parent(op)) : 0);
    if (op->kind == OP_IF)
        context.conditions |= set;
    VEC_FOR(region, &op->regions) {
        VEC_FOR(arg, &(*region)->args)
            include(a, *arg, set);
        visit_region(a, *region, context);
        for (int i = 0; i < op->results.count; i++)
            include(a, op_result(op, i), of_operand(a, (*region)->last, i));
    }
    VEC_FOR(result, &op->results) {
        // A merge's results come back as its arguments.
        LoopSet merged = op->kind == OP_COMBINE ? dependence_of(a->deps, *result) : 0;
        for (int i = 0; merged && i < op_region(op, 0)->args.count; i++)
            include(a, op_region(op, 0)->args.items[i], merged);
        include(a, *result, set);
    }
}

static Dependence analyse(Dependence deps) {
    Analysis a = {&deps, true, {.arena = deps.sets.arena}};
    VEC_FOR(region, &deps.root->regions)
        FOR_NESTED_OPS(op, *region)
            if (op->kind == OP_STORE && array_space(access_array(op)) == SPACE_DEVICE)
                map_put(&a.written, access_array(op), op);
    while (a.grew) {
        a.grew = false;
        visit_op(&a, deps.root, (Context){0});
    }
    return deps;
}

Dependence dependence_analyse(const Op *root, Arena *arena) { return analyse((Dependence){root, .sets.arena = arena}); }

Dependence dependence_analyse_tiled(const Op *root, Arena *arena) {
    return analyse((Dependence){root, {.arena = arena}, .shares_tiles = true});
}
