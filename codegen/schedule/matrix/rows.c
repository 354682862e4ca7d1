#include "codegen/schedule/matrix/rows.h"

#include "codegen/schedule/matrix/alignment.h"
#include "compiler/ir/clone.h"
#include "compiler/passes/nest.h"

enum { MAX_ROW_CANDIDATES = 16 };

bool grid_sums_products(const Op *grid, Arena *arena) {
    FOR_NESTED_OPS(op, loop_body(grid))
        if (op_sums_products(op, arena))
            return true;
    return false;
}

const char *copy_nest(Builder *b, const Survey *original, const Op *rows, Nest *nest) {
    Map values = {.arena = original->arena};
    Op *grid = clone_op(b, original->grid, &values);
    FOR_NESTED_OPS(op, loop_body(grid))
        op->kind = op->kind == OP_GRID ? OP_EACH : op->kind;
    VEC_FOR(axis, &original->axes)
        value_loop(map_get(&values, loop_index(*axis)))->kind = OP_GRID;
    Op *own_rows = value_loop(map_get(&values, loop_index(rows)));
    op_set_attr(own_rows, ATTR_ROWS, 1);
    return nest_analyse(nest, grid, own_rows, original->arena);
}

/* More products are better; then outputs that run along the columns, of which a thread holds neighbours. */
static int merit_of(Nest *nest) {
    bool stores_along_quad = false;
    FOR_NESTED_OPS(op, loop_body(nest->rows))
        stores_along_quad |= op_has(op, WRITES) && access_quad(nest, op);
    return 2 * nest->contractions.count + stores_along_quad;
}

Op *choose_rows(const Survey *s, const char **problem) {
    OpList candidates = {0};
    VEC_PUSH(s->arena, &candidates, s->grid);
    FOR_NESTED_OPS(op, loop_body(s->grid))
        if ((op->kind == OP_GRID || op->kind == OP_EACH) && candidates.count < MAX_ROW_CANDIDATES)
            VEC_PUSH(s->arena, &candidates, op);
    Op *best = NULL;
    int most = 0;
    VEC_FOR(rows, &candidates) {
        Builder b = builder_before(s->grid);
        Nest nest;
        const char *own_problem = copy_nest(&b, s, *rows, &nest);
        if (own_problem && (!*problem || nest.contractions.count))
            *problem = own_problem;
        if (!own_problem && merit_of(&nest) >= most) {
            best = *rows;
            most = merit_of(&nest);
        }
        op_erase(nest.grid);
    }
    return best;
}

static bool can_lift(const Survey *s, const Op *rows, const Op *inner) {
    if (!inner || !survey_host_knows_range(s, inner) || s->axes.count == MAX_RANK ||
        nest_next_loop(survey_last_axis(s), s->grid) != rows)
        return false;
    for (const Op *op = inner->prev; op; op = op->prev)
        if (op_holds(op, FAULTS | LOOP))
            return false;
    return true;
}

void lift_out_of_rows(Survey *s, Op *rows) {
    for (Op *inner; can_lift(s, rows, inner = nest_next_loop(rows, s->grid));) {
        Builder b = builder_before(rows);
        Value *index = build_axis(&b, inner, loop_lo(inner), loop_hi(inner));
        op_move(rows, b.region, b.before);
        nest_dissolve(&(OpList){&inner, 1, 1}, &index);
        VEC_PUSH(s->arena, &s->axes, value_loop(index));
    }
}
