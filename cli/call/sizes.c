#include "cli/call/sizes.h"

#include "compiler/ir/memory.h"

#include <inttypes.h>

/* A NULL origin makes it unknown again. */
static void assign(Sizes *sizes, const Op *param, Bits bits, const char *origin) {
    int position = param_position(param);
    sizes->call.scalars[position] = bits;
    sizes->call.known[position] = origin != NULL;
    sizes->origins[position] = origin;
    host_values_update(&sizes->values);
}

static bool is_open_integer(const Sizes *sizes, const Op *param) {
    return !sizes->call.known[param_position(param)] && type_is_integer(param_type(param)) &&
           param_role(param) != ROLE_STRIDE;
}

Sizes sizes_start(Function *fn, const GivenList *givens, Arena *arena) {
    OpList params = function_params(fn, arena);
    Sizes sizes = {
        .arena = arena,
        .givens = givens,
        .call = {fn, params, ARENA_ARRAY(arena, Array, params.count), ARENA_ARRAY(arena, Bits, params.count),
                 ARENA_ARRAY(arena, bool, params.count)},
        .origins = ARENA_ARRAY(arena, const char *, params.count),
        .unsolved = ARENA_ARRAY(arena, const char *, params.count),
    };
    for (int i = 0; i < params.count; i++) {
        sizes.call.known[i] = params.items[i]->kind == OP_ARRAY || op_has_attr(params.items[i], ATTR_FIXED);
        sizes.call.scalars[i] = (Bits)op_attr(params.items[i], ATTR_FIXED, 0);
        sizes.origins[i] = "fixed";
    }
    sizes.values = host_values(fn, &sizes.call, NULL, arena);
    return sizes;
}

// ---- Solving

/* What one axis of a given array says: that the kernel's `size` equals `actual`. */
typedef struct {
    const Given *given;
    int axis;
    const Value *size;
    int64_t actual;
} Equation;

typedef VEC(Equation) EquationList;

static EquationList gather_equations(const Sizes *sizes) {
    EquationList equations = {0};
    VEC_FOR(param, &sizes->call.params) {
        const Given *given = given_find(sizes->givens, param_name(*param));
        const Shape *shape = (*param)->kind == OP_ARRAY ? given_shape(given) : NULL;
        for (int axis = 0; shape && axis < shape->rank; axis++)
            VEC_PUSH(sizes->arena, &equations,
                     (Equation){given, axis, array_size(op_result(*param, 0), axis), shape->sizes[axis]});
    }
    return equations;
}

static const char *axis_text(const Sizes *sizes, const Equation *equation) {
    return arena_printf(sizes->arena, "axis %d of '%s'", equation->axis, equation->given->name);
}

/* The sign of the size less the actual one, were the parameter `guess`. */
static int compare_at(Sizes *sizes, const Equation *equation, const Op *param, int64_t guess) {
    int64_t size;
    assign(sizes, param, (Bits)guess, "a guess");
    host_value(&sizes->values, equation->size, &size);
    return (size > equation->actual) - (size < equation->actual);
}

/* Sizes such as `L + 1` and `N * N` move one way as the parameter grows, so this looks for where the size first meets
 * the actual one: by doubling, which keeps clear of overflow, then by halving. */
static int64_t find_crossing(Sizes *sizes, const Equation *equation, const Op *param) {
    int64_t most = (int64_t)(bits_greatest(param_type(param)) >> 2), before = 0, after = 1;
    int side = compare_at(sizes, equation, param, 0);
    if (side == 0)
        return 0;
    for (; after <= most && compare_at(sizes, equation, param, after) == side; after *= 2)
        before = after;
    while (after - before > 1) {
        int64_t middle = before + (after - before) / 2;
        *(compare_at(sizes, equation, param, middle) == side ? &before : &after) = middle;
    }
    return after;
}

/* Succeeds if the parameter is the size's only unknown, and exactly one value of it fits. */
static bool solve_for(Sizes *sizes, const Equation *equation, const Op *param) {
    int64_t size, root = 0;
    bool solved = false;
    assign(sizes, param, 0, "a guess");
    if (host_value(&sizes->values, equation->size, &size)) {
        root = find_crossing(sizes, equation, param);
        bool fits = compare_at(sizes, equation, param, root) == 0;
        solved = fits && compare_at(sizes, equation, param, root + 1) != 0;
        if (!fits)
            sizes->unsolved[param_position(param)] =
                arena_printf(sizes->arena, "%s has size %" PRId64 ", which no value of '%s' gives it",
                             axis_text(sizes, equation), equation->actual, param_name(param));
    }
    assign(sizes, param, (Bits)root, solved ? arena_printf(sizes->arena, "from %s", axis_text(sizes, equation)) : NULL);
    return solved;
}

static bool solve_one(Sizes *sizes, const EquationList *equations) {
    int64_t size;
    // Plain dimensions go first: a mismatch is then blamed on the size that is derived from them.
    VEC_FOR(equation, equations) {
        const Op *param = value_def(equation->size, OP_PARAM);
        if (param && is_open_integer(sizes, param) && solve_for(sizes, equation, param))
            return true;
    }
    VEC_FOR(equation, equations)
        VEC_FOR(param, &sizes->call.params)
            if (!host_value(&sizes->values, equation->size, &size) && is_open_integer(sizes, *param) &&
                solve_for(sizes, equation, *param))
                return true;
    return false;
}

static const char *describe_mismatch(const Sizes *sizes, const Equation *equation, int64_t size) {
    Text text = {.arena = sizes->arena};
    text_printf(&text, "'%s' has shape %s, but its axis %d must have size %" PRId64, equation->given->name,
                shape_text(sizes->arena, given_shape(equation->given)), equation->axis, size);
    const Op *param = value_def(equation->size, OP_PARAM);
    if (param)
        text_printf(&text, ": that is '%s', %s", param_name(param), sizes->origins[param_position(param)]);
    else if (!value_is_const(equation->size))
        text_printf(&text, " in '%s'", call_text(&sizes->call, sizes->arena));
    return text_string(&text);
}

static const char *take_given_scalars(Sizes *sizes) {
    VEC_FOR(param, &sizes->call.params) {
        const Given *given = given_find(sizes->givens, param_name(*param));
        if (!given || sizes->call.known[param_position(*param)])
            continue;
        Bits bits = 0;
        const char *problem = scalar_from_text(given->text, param_type(*param), sizes->arena, &bits);
        if (!problem && param_role(*param) == ROLE_DIMENSION && (int64_t)bits < 0)
            problem = "a dimension cannot be negative";
        if (problem)
            return arena_printf(sizes->arena, "bad value for '%s': %s", given->name, problem);
        assign(sizes, *param, bits, "as given");
    }
    return NULL;
}

const char *sizes_solve(Sizes *sizes) {
    const char *problem = take_given_scalars(sizes);
    if (problem)
        return problem;
    EquationList equations = gather_equations(sizes);
    while (solve_one(sizes, &equations))
        continue;
    VEC_FOR(equation, &equations) {
        int64_t size;
        if (host_value(&sizes->values, equation->size, &size) && size != equation->actual)
            return describe_mismatch(sizes, equation, size);
    }
    for (int i = 0; i < sizes->call.params.count; i++)
        if (!sizes->call.known[i] && sizes->unsolved[i])
            return sizes->unsolved[i];
    return NULL;
}

// ---- Inventing

static bool breaks_a_require(const Sizes *sizes) {
    FOR_OPS(op, sizes->call.fn->body) {
        int64_t holds;
        if (op->kind == OP_REQUIRE && host_value(&sizes->values, op_operand(op, 0), &holds) && !holds)
            return true;
    }
    return false;
}

/* Roughly how many ops the interpreter would execute. */
static double count_work(const Sizes *sizes, const Region *region) {
    enum { GUESSED_STEPS = 16 };
    double work = 0;
    FOR_OPS(op, region) {
        int64_t hi = 1;
        if (op_has(op, LOOP) && !host_value(&sizes->values, loop_hi(op), &hi))
            hi = GUESSED_STEPS;
        work += 1;
        VEC_FOR(inner, &op->regions)
            work += (double)hi * count_work(sizes, *inner);
    }
    return work;
}

enum { PATTERN_LENGTH = 4 };

static void assign_pattern(Sizes *sizes, const OpList *open, const Bits *pattern) {
    enum { SCALAR = 2 };
    int dimensions = 0;
    VEC_FOR(param, open)
        assign(sizes, *param, param_role(*param) == ROLE_DIMENSION ? pattern[dimensions++ % PATTERN_LENGTH] : SCALAR,
               "invented");
}

void sizes_invent(Sizes *sizes) {
    // Each size is above every random integer, so that those serve as indices.
    static const Bits patterns[][PATTERN_LENGTH] = {{5, 37, 19, 7},   {4, 5, 7, 5},         {16, 16, 16, 16},
                                                    {64, 64, 64, 64}, {128, 128, 128, 128}, {256, 256, 256, 256}};
    static const double quick_work = 3e8;
    OpList open = {0};
    VEC_FOR(param, &sizes->call.params)
        if (is_open_integer(sizes, *param))
            VEC_PUSH(sizes->arena, &open, *param);
    for (int i = 0; i < COUNT_OF(patterns); i++) {
        assign_pattern(sizes, &open, patterns[i]);
        if (!breaks_a_require(sizes) && (i > 0 || count_work(sizes, sizes->call.fn->body) <= quick_work))
            return;
    }
    assign_pattern(sizes, &open, patterns[0]);
}
