/* Cache blocking for a CPU. In a product, every row reads the same operand, a column of vectors at a time. Those lie a
 * whole row apart, or across memory, and fight over a few cache sets. So the operand is first copied into panels, each
 * one register tile wide and contiguous, and the rows then run a panel at a time, which stays in the cache.
 *
 *   grid %i, %j {                      grid %k, %panel, %j in the panel { %packed[%panel, %k, %j % W] = %b[%k, %j] }
 *     reduce %k {               =>     grid %panel, %i, %j in the panel {
 *       %a[%i, %k] * %b[%k, %j]          reduce %k { %a[%i, %k] * %packed[%panel, %k, %j % W] }
 */
#include "codegen/schedule/passes.h"

#include "codegen/schedule/blocked/plans.h"
#include "codegen/schedule/survey/rewrite_grids.h"
#include "codegen/schedule/variants/variants.h"
#include "compiler/ir/clone.h"
#include "compiler/ir/memory.h"

enum {
    LEAST_ROWS = 6,   // With fewer, the copy costs more than it saves.
    PATCH_TERMS = 64, // Of a panel that is transposed: so many of its rows stay in the cache while they fill.
};

typedef struct {
    const Survey *s;
    Op *rows, *columns;
    int width;
    Value *panels;
} Packer;

static bool is_host_range(const Survey *s, const Op *loop) {
    return value_is_int(loop_lo(loop), 0) && survey_is_host(s, loop_hi(loop));
}

/* The loops that index a load, outermost first, if it is worth packing: it follows the columns and one loop inside
 * them, but not the rows. Each panel would repeat any loop inside that one. */
static OpList operand_loops(const Packer *p, const Op *load) {
    OpList loops = {0}, none = {0};
    Op *inner = op_parent(load);
    if (load->kind != OP_LOAD || !array_is_read_only(access_array(load)) || !value_is_int(access_predicate(load), 1) ||
        inner->kind != OP_REDUCE || op_parent(inner) != p->columns || loop_is_small(inner) || loop_holds_loops(inner))
        return none;
    int matched = 0;
    for (int i = 0; i <= p->s->axes.count; i++) {
        Op *loop = i < p->s->axes.count ? p->s->axes.items[i] : inner;
        int uses = 0;
        for (int axis = 0; axis < access_num_indices(load); axis++)
            uses += access_index(load, axis) == loop_index(loop);
        if (uses ? loop == p->rows || !is_host_range(p->s, loop) : loop == p->columns || loop == inner)
            return none;
        if (uses)
            VEC_PUSH(p->s->arena, &loops, loop);
        matched += uses;
    }
    for (int axis = 0; axis < access_num_indices(load); axis++)
        matched += survey_is_host(p->s, access_index(load, axis));
    return matched == access_num_indices(load) && loops.count < MAX_RANK ? loops : none;
}

/* Narrows a loop to its n-th run of `size` indices. */
static void confine(Op *loop, Value *n, int size) {
    Builder b = builder_before(loop);
    Value *first = build_binary_int(&b, OP_MUL, n, size);
    op_set_operand(loop, 1, build_binary(&b, OP_MIN, build_binary_int(&b, OP_ADD, first, size), loop_hi(loop)));
    op_set_operand(loop, 0, first);
}

static Op *enter(Builder *b, OpKind kind, Value *hi, const char *name) {
    Op *loop = build_loop(b, kind, const_i64(b->fn, 0), hi, name);
    *b = builder_at_end(loop_body(loop), b->span);
    b->before = build_yield(b, (Value *[]){const_bool(b->fn, true)}, kind == OP_SCAN);
    return loop;
}

/* The last two of `loops` are the columns and the reduction. `values` maps their indices. */
static void packed_indices(const Packer *p, Builder *b, const OpList *loops, const Map *values, Value *panel,
                           Value **indices) {
    int outer = loops->count - 2;
    for (int i = 0; i < loops->count; i++)
        indices[i] = clone_lookup(b->fn, values, loop_index(loops->items[i]));
    indices[outer + 2] = build_binary(b, OP_SUB, indices[outer], build_binary_int(b, OP_MUL, panel, p->width));
    indices[outer] = panel;
}

static Value *build_packing(const Packer *p, Builder host, const Traffic *access, const OpList *loops) {
    const Op *load = access->op, *reduce = op_parent(load);
    int outer = loops->count - 2;
    Value *sizes[MAX_RANK], *indices[MAX_RANK];
    for (int i = 0; i < loops->count; i++)
        sizes[i] = i == outer ? p->panels : build_extent(&host, loops->items[i]);
    sizes[outer + 2] = const_i64(host.fn, p->width);
    Value *packed = build_scratch(&host, access_array(load)->type, SPACE_DEVICE, sizes, loops->count + 1);
    packed->name = module_intern(host.fn->module, "panels");
    Builder top = builder_before(packed->op);

    Map values = {.arena = p->s->arena};
    bool transposes = access->along == reduce;
    for (int i = 0; i < loops->count; i++)
        if (i < outer || (i > outer && !transposes))
            map_put(&values, loop_index(loops->items[i]),
                    loop_index(enter(&host, OP_GRID, sizes[i], loop_name(loops->items[i]))));
    Value *panel = loop_index(enter(&host, OP_GRID, p->panels, "panel")); // Last, so that a row is read in order.
    Value *patch = NULL;
    if (transposes) {
        Value *patches = build_cdiv(&top, sizes[outer + 1], const_i64(host.fn, PATCH_TERMS));
        patch = loop_index(enter(&host, OP_GRID, patches, "patch"));
    }
    Op *columns = enter(&host, transposes ? OP_SCAN : OP_EACH, loop_hi(p->columns), loop_name(p->columns));
    confine(columns, panel, p->width);
    if (transposes) { // An element at a time: that is faster than a gather or a scatter.
        Op *terms = enter(&host, OP_SCAN, loop_hi(reduce), loop_name(reduce));
        confine(terms, patch, PATCH_TERMS);
        map_put(&values, loop_index(reduce), loop_index(terms));
    } else {
        op_set_attr(columns, ATTR_TILE, p->width);
    }
    map_put(&values, loop_index(p->columns), loop_index(columns));
    Value *element = op_result(clone_op(&host, load, &values), 0);
    packed_indices(p, &host, loops, &values, panel, indices);
    build_store(&host, packed, const_bool(host.fn, true), indices, element);
    return packed;
}

static bool has_operand(const Packer *p) {
    VEC_FOR(access, &p->s->accesses)
        if (operand_loops(p, access->op).count)
            return true;
    return false;
}

static void build_packed(Packer *p, Builder b) {
    const Survey *s = p->s;
    p->panels = build_cdiv(&b, build_extent(&b, p->columns), const_i64(b.fn, p->width));
    Op *grid = enter(&b, OP_GRID, p->panels, "panel");
    Map values = {.arena = s->arena};
    clone_op(&b, s->grid, &values);
    confine(value_loop(map_get(&values, loop_index(p->columns))), loop_index(grid), p->width);
    VEC_FOR(access, &s->accesses) {
        OpList loops = operand_loops(p, access->op);
        if (!loops.count)
            continue;
        Value *packed = build_packing(p, builder_before(grid), access, &loops), *indices[MAX_RANK];
        Op *load = ((Value *)map_get(&values, op_result(access->op, 0)))->op;
        b = builder_before(load);
        packed_indices(p, &b, &loops, &values, loop_index(grid), indices);
        op_replace(load, build_load(&b, packed, const_bool(b.fn, true), indices));
    }
}

static bool pack_grid(Builder *b, const Survey *s) {
    if (s->axes.count < 2 || s->team_scratch_bytes || s->thread_scratch_bytes || survey_has_irregular_axis(s))
        return false;
    Packer p = {s, s->axes.items[s->axes.count - 2], survey_last_axis(s),
                s->target->simd_lanes * s->target->simd_registers / 8, NULL};
    if (!has_operand(&p))
        return false;
    // An axis with no index vouches for no access, so the copy must not run then either.
    Value *pays = build_binary(b, OP_LE, const_i64(b->fn, LEAST_ROWS), build_extent(b, p.rows));
    pays = build_binary(b, OP_AND, pays, build_unary(b, OP_NOT, build_is_thin(b, s)));
    VEC_FOR(axis, &s->axes)
        pays = build_binary(b, OP_AND, pays, build_binary(b, OP_LT, loop_lo(*axis), loop_hi(*axis)));
    build_packed(&p, add_alternative(s->grid, pays));
    return true;
}

bool pass_pack_panels(Function *fn, const Target *target) {
    return target->simd_lanes && rewrite_grids(fn, target, pack_grid);
}
