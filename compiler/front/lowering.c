/* The state of lowering: its messages, its limits and its cursor. */
#include "compiler/front/lower.h"

Lowering lowering_start(Program *program, Function *fn) {
    return (Lowering){.program = program,
                      .arena = program->arena,
                      .b = builder_at_end(fn->body, fn->span),
                      .broke = const_bool(fn, false)};
}

void lowering_finish(Lowering *l, ValueList results) {
    enum { WORK_OF_A_FUNCTION = 20 }; // Even an empty one takes memory.
    build_yield(&l->b, results.items, results.count);
    l->program->work += WORK_OF_A_FUNCTION + l->work + l->b.fn->num_values;
}

/* Of a long chain, the innermost calls and the outermost one. */
static void note_calls(Lowering *l) {
    enum { MAX_NOTES = 6 };
    int count = 0;
    for (const Call *call = l->call; call; call = call->caller)
        if (++count < MAX_NOTES || !call->caller)
            diag_note(l->program->diags, call->node->span, "in '%s', called here", call->node->text);
}

Item lowering_error(Lowering *l, Node *node, const char *format, ...) {
    l->failed = true;
    if (node->reported || l->program->gave_up)
        return item_error();
    node->reported = true;
    va_list args;
    va_start(args, format);
    diag_error(l->program->diags, node->span, "%s", arena_vprintf(l->arena, format, args));
    va_end(args);
    note_calls(l);
    if (l->instance)
        diag_note(l->program->diags, l->b.fn->span, "in '%s' with %s", l->b.fn->name, l->instance);
    return item_error();
}

static void give_up(Lowering *l, Node *node, const char *what, int limit, const char *unit) {
    node->reported = false;
    lowering_error(l, node, "%s: the limit is %d %s", what, limit, unit);
    l->program->gave_up = true;
}

bool lowering_spend(Lowering *l, Node *node, int work) {
    l->work += work;
    int64_t spent = l->work + l->b.fn->num_values;
    if (spent > MAX_KERNEL_WORK)
        give_up(l, node, "the kernel is too large once its calls are inlined", MAX_KERNEL_WORK, "operations");
    else if (l->program->work + spent > MAX_TOTAL_WORK)
        give_up(l, node, "the program is too large once its calls are inlined and its generics expanded",
                MAX_TOTAL_WORK, "operations");
    return !l->program->gave_up;
}

bool lowering_enter(Lowering *l, Node *node, Span *outer) {
    if (l->depth >= MAX_LOWERING_DEPTH)
        give_up(l, node, "this is nested too deeply once calls are inlined", MAX_LOWERING_DEPTH, "levels");
    if (!lowering_spend(l, node, 1) || node->rejected)
        return false;
    l->depth++;
    *outer = l->b.span;
    l->b.span = node->span;
    return true;
}

void lowering_leave(Lowering *l, Span outer) {
    l->depth--;
    l->b.span = outer;
}

Builder lowering_enter_region(Lowering *l, Node *node, Region *region) {
    Builder outer = l->b;
    if (++l->region_depth > MAX_REGION_DEPTH)
        give_up(l, node, "loops and conditions are nested too deeply", MAX_REGION_DEPTH, "levels");
    if (op_has(region->owner, LOOP))
        l->grid_loops = op_enclosing(region->owner, OP_GRID) ? l->grid_loops + 1 : 0;
    if (l->grid_loops > MAX_GRID_LOOPS)
        give_up(l, node, "the grid has too many loops once its calls are inlined", MAX_GRID_LOOPS, "binders");
    l->b = builder_at_end(region, outer.span);
    return outer;
}

void lowering_leave_region(Lowering *l, Builder outer) {
    l->region_depth--;
    l->b = outer;
}

void lowering_check(Lowering *l, Value *condition, const char *format, ...) {
    va_list args;
    va_start(args, format);
    build_check(&l->b, condition, arena_vprintf(l->arena, format, args));
    va_end(args);
}

void lowering_require(Lowering *l, Value *condition, const char *message) {
    if (!value_is_int(condition, 1))
        op_set_text(build_op(&l->b, OP_REQUIRE, &condition, 1), message);
}

Branch branch_begin(Lowering *l, Node *node, Value *condition) {
    Branch branch = {.op = build_if(&l->b, condition), .outer_dead = l->dead};
    branch.outer = lowering_enter_region(l, node, op_region(branch.op, SIDE_TRUE));
    branch_switch(l, &branch, SIDE_TRUE);
    return branch;
}

void branch_switch(Lowering *l, const Branch *branch, Side side) {
    l->b.region = op_region(branch->op, side);
    l->dead = branch->outer_dead || value_is_int(op_operand(branch->op, 0), side == SIDE_FALSE);
}

static bool is_arithmetic(const Region *region) {
    FOR_OPS(op, region)
        if (!op_has(op, ELEMENTWISE))
            return false;
    return true;
}

static void hoist_side(Lowering *l, Op *op, Side side) {
    FOR_OPS_SAFE(inner, op_region(op, side)) {
        op_move(inner, op->parent, op);
        l->work++;
    }
}

static Value *build_choice(Builder *b, Value *condition, Value *yes, Value *no) {
    if (yes->type == TYPE_BOOL && value_is_int(no, 0))
        return build_binary(b, OP_AND, condition, yes);
    if (yes->type == TYPE_BOOL && value_is_int(yes, 1))
        return build_binary(b, OP_OR, condition, no);
    return build_select(b, condition, yes, no);
}

/* Gives the `if` a result for each pair that needs one. */
static ValueList merge_by_results(Lowering *l, Op *op, ValueList yes, ValueList no) {
    Builder sides[] = {builder_at_end(op_region(op, 0), op->span), builder_at_end(op_region(op, 1), op->span)};
    Op *yes_yield = build_yield(&sides[0], NULL, 0), *no_yield = build_yield(&sides[1], NULL, 0);
    ValueList merged = {0};
    for (int i = 0; i < yes.count; i++) {
        Value *x = yes.items[i], *y = no.items[i];
        if (x == y || (x->type == TYPE_BOOL && value_is_int(x, 1) && value_is_int(y, 0))) {
            VEC_PUSH(l->arena, &merged, x == y ? x : op_operand(op, 0));
            continue;
        }
        op_add_operand(yes_yield, x);
        op_add_operand(no_yield, y);
        VEC_PUSH(l->arena, &merged, op_add_result(op, x->type));
    }
    return merged;
}

ValueList branch_end(Lowering *l, const Branch *branch, ValueList yes, ValueList no, Merge merge) {
    Op *op = branch->op;
    Value *condition = op_operand(op, 0);
    lowering_leave_region(l, branch->outer);
    l->dead = branch->outer_dead;
    if (value_is_const(condition)) {
        hoist_side(l, op, condition->bits ? SIDE_TRUE : SIDE_FALSE);
        op_erase(op);
        return condition->bits ? yes : no;
    }
    if (merge == MERGE_BY_IF || !is_arithmetic(op_region(op, SIDE_TRUE)) || !is_arithmetic(op_region(op, SIDE_FALSE)))
        return merge_by_results(l, op, yes, no);
    hoist_side(l, op, SIDE_TRUE);
    hoist_side(l, op, SIDE_FALSE);
    op_erase(op);
    ValueList merged = {0};
    for (int i = 0; i < yes.count; i++)
        VEC_PUSH(l->arena, &merged, build_choice(&l->b, condition, yes.items[i], no.items[i]));
    return merged;
}
