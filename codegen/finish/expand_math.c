/* Replace math ops in launches by the bodies of math.tile's functions, so that no kernel needs a math library.
 *
 *   %y = exp %x      =>      %t = mul %x, 1.442695
 *                            %y = exp2 %t approx
 *
 * A float `mod` goes the same way, since no target has an exact one. The host keeps its math ops, for libm.
 * On a target without f64, a function that the library computes with it is left to the target's own library. */
#include "codegen/finish/passes.h"
#include "compiler/front/front.h"
#include "compiler/ir/clone.h"

#include <assert.h>

static const unsigned char library_text[] = {
#include "codegen/finish/math_tile.inc"
};

typedef struct {
    const Target *target;
    Arena scratch;
    Diagnostics diags;
    Module *library; // Lowered when the first op needs it.
    Map sizes;       // By an op's kind and type: the values that it comes to.
} Expander;

static const Function *find_function(Expander *expander, const char *name) {
    if (!expander->library) {
        expander->library = module_create(&expander->diags);
        Source *source =
            source_from_text(&expander->scratch, "math.tile", (const char *)library_text, sizeof library_text);
        bool is_valid = front_compile_library(expander->library, source);
        assert(is_valid && "math.tile compiles");
    }
    name = module_intern(expander->library, name);
    VEC_FOR(fn, &expander->library->functions)
        if ((*fn)->name == name)
            return *fn;
    return NULL;
}

static const Function *find_implementation(Expander *expander, const Op *op) {
    const char *name =
        arena_printf(&expander->scratch, "%s_%s", op_info[op->kind].text, type_name(op_result(op, 0)->type));
    const Function *approximation = expander->target->approximates
                                        ? find_function(expander, arena_printf(&expander->scratch, "%s_approx", name))
                                        : NULL;
    return approximation ? approximation : find_function(expander, name);
}

static bool uses_f64(const Function *fn) {
    FOR_NESTED_OPS(op, fn->body)
        if (op->results.count && op_result(op, 0)->type == TYPE_F64)
            return true;
    return false;
}

static bool is_library_op(const Op *op) {
    bool is_float_mod = op->kind == OP_MOD && type_is_float(op_result(op, 0)->type);
    return (is_float_mod || op_has(op, MATH)) && !op_has_attr(op, ATTR_APPROX);
}

static bool needs_library(const Op *op) { return is_library_op(op) && op_enclosing(op, OP_LAUNCH); }

/* The copy speaks of the call's place in the user's source, and of none of the library's names. */
static void adopt(Op *copy, Span span) {
    copy->span = span;
    VEC_FOR(result, &copy->results)
        (*result)->name = NULL;
    VEC_FOR(region, &copy->regions)
        FOR_OPS(inner, *region)
            adopt(inner, span);
}

static bool expand(Builder *b, Op *call, void *context) {
    if (!needs_library(call))
        return false;
    Expander *expander = context;
    const Function *callee = find_implementation(expander, call);
    assert(callee && "math.tile has every math op");
    if (expander->target->lacks_f64 && uses_f64(callee))
        return false;
    Op *before = call->prev;
    Arena arena = {0};
    Map values = {.arena = &arena};
    int next_argument = 0;
    FOR_OPS(op, callee->body) {
        if (op->kind == OP_PARAM)
            map_put(&values, op_result(op, 0), op_operand(call, next_argument++));
        else if (op->kind != OP_YIELD)
            adopt(clone_op(b, op, &values), call->span);
    }
    Op *end = call->next;
    op_replace(call, clone_lookup(b->fn, &values, op_operand(callee->body->last, 0)));
    arena_release(&arena);

    // The library's functions call each other through math ops, though never inside a loop or a branch.
    for (Op *op = before ? before->next : b->region->first, *next; op != end; op = next) {
        next = op->next;
        Builder inner = builder_before(op);
        expand(&inner, op, expander);
    }
    return true;
}

static void expander_finish(Expander *expander) {
    module_destroy(expander->library);
    arena_release(&expander->scratch);
}

bool pass_expand_math(Function *fn, const Target *target) {
    Expander expander = {.target = target, .diags.arena = &expander.scratch};
    bool changed = rewrite_region(fn->body, expand, &expander);
    expander_finish(&expander);
    return changed;
}

static intptr_t expanded_values(Expander *expander, const Op *call) {
    uint64_t key = (uint64_t)call->kind * NUM_TYPES + op_result(call, 0)->type;
    intptr_t size = (intptr_t)map_find(&expander->sizes, key);
    if (size)
        return size;
    const Function *callee = find_implementation(expander, call);
    assert(callee && "math.tile has every math op");
    FOR_NESTED_OPS(op, callee->body)
        size += op->results.count + (is_library_op(op) ? expanded_values(expander, op) : 0);
    *map_slot(&expander->sizes, key) = (void *)size;
    return size;
}

int64_t math_expansion_values(const Function *fn, const Target *target) {
    Expander expander = {.target = target, .diags.arena = &expander.scratch, .sizes.arena = &expander.scratch};
    int64_t values = 0;
    FOR_NESTED_OPS(op, fn->body)
        values += needs_library(op) ? expanded_values(&expander, op) : 0;
    expander_finish(&expander);
    return values;
}
