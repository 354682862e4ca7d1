/* Scratch starts uninitialised, and the points of a grid are unordered. So if all its accesses lie in one point's code,
 * whatever a point may rightly read there it has written itself, and it needs no more than the part that it touches.
 *
 *   %lo = scratch %Q                        grid %q in 0..%Q {
 *   grid %q in 0..%Q {                        %last = scan %t in 0..%T, 0 |%lo| { … yield true, %next }
 *     store %lo[%q] = 0              =>     }
 *     scan %t in 0..%T { … load %lo[%q] … store %lo[%q] = %next }
 *   }
 */
#include "compiler/passes/privatise.h"

#include "compiler/ir/memory.h"
#include "compiler/passes/guards.h"
#include "compiler/passes/regions.h"

enum { MAX_VARIABLES = 16, MAX_POINT_BYTES = 1024 };

typedef struct {
    Arena arena;
    Prover *prover;
    Value *array;
    Op *home;           // The loop whose points own it.
    unsigned kept_axes; // Those whose index may change within a point. Bit n for axis n.
    int num_elements;   // Of those axes.
} Private;

/* The innermost parallel loop around all the accesses that runs only once for each allocation. NULL if there is none.
 */
static Op *find_home(const Op *scratch) {
    const Value *array = op_result(scratch, 0);
    Op *common = array->uses ? array->uses->user : NULL, *home = NULL;
    FOR_USES(use, array) {
        if (use->user->kind != OP_LOAD && use->user->kind != OP_STORE)
            return NULL;
        while (common && !op_is_within(use->user, common))
            common = op_parent(common);
    }
    for (Op *outer = common; outer && !op_is_within(scratch, outer); outer = op_parent(outer))
        if (outer->kind == OP_GRID || outer->kind == OP_EACH)
            home = home ? home : outer;
        else if (op_repeats(outer))
            home = NULL;
    return home;
}

static bool is_fixed_in_point(const Private *p, int axis) {
    Value *index = access_index(p->array->uses->user, axis);
    FOR_USES(use, p->array)
        if (access_index(use->user, axis) != index)
            return false;
    return !value_is_inside(index, p->home) || value_region(index) == loop_body(p->home);
}

/* False if the rest is not small. */
static bool find_kept_axes(Private *p) {
    p->num_elements = 1;
    for (int axis = 0; axis < array_rank(p->array); axis++) {
        const Value *size = array_size(p->array, axis);
        if (is_fixed_in_point(p, axis))
            continue;
        if (!value_is_const(size) || size->bits == 0 ||
            size->bits > (Bits)(MAX_POINT_BYTES / type_bytes(p->array->type) / p->num_elements))
            return false;
        p->kept_axes |= 1U << axis;
        p->num_elements *= (int)size->bits;
    }
    return true;
}

/* Which of the point's elements an access touches; -1 unless that is a constant. */
static int element_of(const Private *p, const Op *access) {
    int element = 0;
    for (int axis = 0; axis < array_rank(p->array); axis++) {
        const Value *index = access_index(access, axis), *size = array_size(p->array, axis);
        if (!(p->kept_axes >> axis & 1))
            continue;
        if (!value_is_const(index) || index->bits >= size->bits)
            return -1;
        element = element * (int)size->bits + (int)index->bits;
    }
    return element;
}

static bool suits_variables(const Private *p) {
    FOR_USES(use, p->array) {
        if (element_of(p, use->user) < 0)
            return false;
        for (const Op *outer = op_parent(use->user); outer != p->home; outer = op_parent(outer))
            if (use->user->kind == OP_STORE && outer->kind != OP_IF && !op_carries(outer))
                return false;
    }
    return p->num_elements <= MAX_VARIABLES;
}

// ---- As variables

/* Without the bounds that hold anyway. */
static Value *build_predicate(Private *p, Builder *b, const Op *access) {
    Parts parts = parts_of(access_predicate(access), OP_AND);
    prover_enter(p->prover, access);
    for (int i = parts.count - 1; i >= 0; i--)
        if (prover_shows(p->prover, parts.items[i], true))
            parts_remove(&parts, i);
    return build_parts(b, &parts, OP_AND);
}

static Value *promote_region(Private *p, Region *region, int element, Value *current);

static Value *promote_branch(Private *p, Op *branch, int element, Value *current) {
    VEC_FOR(region, &branch->regions)
        op_add_operand((*region)->last, promote_region(p, *region, element, current));
    return op_add_result(branch, current->type);
}

static Value *promote_loop(Private *p, Op *loop, int element, Value *current) {
    Value *carry = loop_add_carry(loop, current);
    carry->name = p->array->name;
    op_add_operand(loop_body(loop)->last, promote_region(p, loop_body(loop), element, carry));
    return op_result(loop, loop->results.count - 1);
}

/* Takes the element's value at the region's start, and returns that at its end. */
static Value *promote_region(Private *p, Region *region, int element, Value *current) {
    FOR_OPS_SAFE(op, region) {
        Builder b = builder_before(op);
        bool is_access = op_has(op, ACCESS) && access_array(op) == p->array && element_of(p, op) == element;
        if (is_access && op->kind == OP_LOAD) {
            op_replace(op, build_select(&b, build_predicate(p, &b, op), current, const_bits(b.fn, current->type, 0)));
        } else if (is_access) {
            current = build_select(&b, build_predicate(p, &b, op), access_value(op), current);
            op_erase(op);
        } else if (op->regions.count > 0 && op_may_write(op, p->array)) {
            current = (op->kind == OP_IF ? promote_branch : promote_loop)(p, op, element, current);
        } else {
            VEC_FOR(inner, &op->regions)
                promote_region(p, *inner, element, current);
        }
    }
    return current;
}

// ---- As a point's scratch

static void shrink(Private *p) {
    Builder b = builder_before(loop_body(p->home)->first);
    b.span = p->array->op->span;
    Value *sizes[MAX_RANK];
    for (int axis = 0; axis < array_rank(p->array); axis++)
        sizes[axis] = p->kept_axes >> axis & 1 ? array_size(p->array, axis) : const_i64(b.fn, 1);
    Value *own = build_scratch(&b, p->array->type, SPACE_POINT, sizes, array_rank(p->array));
    FOR_USES(use, p->array)
        for (int axis = 0; axis < array_rank(p->array); axis++)
            if (!(p->kept_axes >> axis & 1))
                op_set_operand(use->user, 2 + axis, const_i64(b.fn, 0));
    value_forward(p->array, own);
}

bool privatise_scratch(Op *scratch) {
    Function *fn = op_function(scratch);
    Private p = {.array = op_result(scratch, 0), .home = find_home(scratch)};
    if (!p.home || !find_kept_axes(&p))
        return false;
    bool as_variables = suits_variables(&p);
    function_remark(fn, scratch->span, "'%s' is private to each point, and moves from workspace to %s",
                    p.array->name ? p.array->name : "scratch", as_variables ? "registers" : "the point's own scratch");
    p.prover = prover_create(&p.arena);
    for (int element = 0; as_variables && element < p.num_elements; element++)
        promote_region(&p, loop_body(p.home), element, const_bits(fn, p.array->type, 0));
    if (!as_variables)
        shrink(&p);
    op_erase(scratch);
    arena_release(&p.arena);
    return true;
}
