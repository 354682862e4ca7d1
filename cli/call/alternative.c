/* The candidates are narrowed by the generics that are named, then by sizes, then by the arrays' types. */
#include "cli/call/alternative.h"

#include "cli/call/sizes.h"
#include "compiler/ir/memory.h"

#include <limits.h>
#include <string.h>

typedef struct {
    Job *job;
    const GivenList *givens;
    VEC(Sizes) candidates;
    const char **labels; // Scratch: one for each candidate.
} Choice;

static const char *value_text(Arena *arena, Type type, Bits bits) {
    Text text = {.arena = arena};
    bits_print(&text, type, bits);
    return text_string(&text);
}

/* Keeps the candidates that have this label. If none has, it keeps all and returns the labels that they do have. */
static const char *keep_labelled(Choice *choice, const char *label) {
    StringList others = {0};
    int kept = 0;
    for (int i = 0; i < choice->candidates.count; i++) {
        if (strcmp(choice->labels[i], label) == 0)
            choice->candidates.items[kept++] = choice->candidates.items[i];
        strings_add(choice->job->arena, &others, choice->labels[i]);
    }
    if (kept == 0)
        return strings_join(choice->job->arena, &others, " or ");
    choice->candidates.count = kept;
    return NULL;
}

static const Call *candidate(const Choice *choice, int i) { return &choice->candidates.items[i].call; }

static bool keep_given(Choice *choice, const Given *given, const char *label) {
    const char *listed = keep_labelled(choice, label);
    return !listed || job_fail(choice->job, "'%s' must be %s, not %s", given->name, listed, given->text);
}

static bool narrow_by_type_args(Choice *choice) {
    const Function *first = candidate(choice, 0)->fn;
    for (int arg = 0; arg < first->type_args.count; arg++) {
        const Given *given = given_find(choice->givens, first->type_args.items[arg].name);
        for (int i = 0; i < choice->candidates.count; i++)
            choice->labels[i] = type_name(candidate(choice, i)->fn->type_args.items[arg].type);
        if (given && !keep_given(choice, given, given->text))
            return false;
    }
    return true;
}

static void label_by_fixed_value(Choice *choice, const Op *param) {
    for (int i = 0; i < choice->candidates.count; i++)
        choice->labels[i] =
            value_text(choice->job->arena, param_type(param), candidate(choice, i)->scalars[param_position(param)]);
}

static bool narrow_by_fixed_value(Choice *choice, const Op *param, const Given *given) {
    Arena *arena = choice->job->arena;
    Bits bits;
    bool malformed = scalar_from_text(given->text, param_type(param), arena, &bits);
    label_by_fixed_value(choice, param);
    return keep_given(choice, given, malformed ? given->text : value_text(arena, param_type(param), bits));
}

/* An axis says nothing here unless the generics alone decide its size. */
static bool narrow_by_axis(Choice *choice, const Op *param, const Given *given, int axis) {
    Arena *arena = choice->job->arena;
    for (int i = 0; i < choice->candidates.count; i++) {
        const Value *array = op_result(candidate(choice, i)->params.items[param_position(param)], 0);
        int64_t size;
        if (!host_value(&choice->candidates.items[i].values, array_size(array, axis), &size))
            return true;
        choice->labels[i] = value_text(arena, TYPE_I64, (Bits)size);
    }
    const Shape *shape = given_shape(given);
    const char *listed = keep_labelled(choice, value_text(arena, TYPE_I64, (Bits)shape->sizes[axis]));
    return !listed || job_fail(choice->job, "'%s' has shape %s, but its axis %d must have size %s", given->name,
                               shape_text(arena, shape), axis, listed);
}

static bool narrow_by_values(Choice *choice) {
    OpList params = candidate(choice, 0)->params;
    VEC_FOR(param, &params) {
        const Given *given = given_find(choice->givens, param_name(*param));
        if (given && op_has_attr(*param, ATTR_FIXED) && !narrow_by_fixed_value(choice, *param, given))
            return false;
    }
    VEC_FOR(param, &params) {
        const Given *given = given_find(choice->givens, param_name(*param));
        const Shape *shape = (*param)->kind == OP_ARRAY ? given_shape(given) : NULL;
        for (int axis = 0; shape && axis < shape->rank; axis++)
            if (!narrow_by_axis(choice, *param, given, axis))
                return false;
    }
    // If no candidate's sizes can be solved, all stay, and binding the chosen one tells why.
    for (int i = 0; i < choice->candidates.count; i++)
        choice->labels[i] = sizes_solve(&choice->candidates.items[i]) ? "unsolved" : "solved";
    keep_labelled(choice, "solved");
    return true;
}

/* Least for the types that suit the arrays best, and among those for f32. */
static int type_cost(const Choice *choice, const Call *call) {
    int distance = 0, other_types = 0;
    VEC_FOR(param, &call->params) {
        const Given *given = given_find(choice->givens, param_name(*param));
        distance += given ? given_type_distance(given, param_type(*param), choice->job->arena) : 0;
    }
    VEC_FOR(arg, &call->fn->type_args)
        other_types += arg->type != TYPE_F32;
    return distance * (call->fn->type_args.count + 1) + other_types;
}

static void narrow_by_types(Choice *choice) {
    const char *best = "";
    int least = INT_MAX;
    for (int i = 0; i < choice->candidates.count; i++) {
        choice->labels[i] = function_symbol(candidate(choice, i)->fn);
        int cost = type_cost(choice, candidate(choice, i));
        if (cost < least) {
            least = cost;
            best = choice->labels[i];
        }
    }
    keep_labelled(choice, best);
}

static bool check_decided(Choice *choice) {
    VEC_FOR(param, &candidate(choice, 0)->params) {
        if (!op_has_attr(*param, ATTR_FIXED))
            continue;
        label_by_fixed_value(choice, *param);
        StringList words = {0};
        for (int i = 0; i < choice->candidates.count; i++)
            strings_add(choice->job->arena, &words,
                        arena_printf(choice->job->arena, "%s=%s", param_name(*param), choice->labels[i]));
        if (words.count > 1)
            return job_fail(choice->job, "the generic '%s' has no value; give %s", param_name(*param),
                            strings_join(choice->job->arena, &words, " or "));
    }
    return true;
}

/* Functions from Kiln source always pass; IR text may give one name to unrelated ones. */
static bool same_signature(const Call *a, const Call *b) {
    if (a->params.count != b->params.count || a->fn->type_args.count != b->fn->type_args.count)
        return false;
    for (int i = 0; i < a->params.count; i++) {
        const Op *ours = a->params.items[i], *theirs = b->params.items[i];
        if (ours->kind != theirs->kind || strcmp(param_name(ours), param_name(theirs)) != 0 ||
            (ours->kind == OP_ARRAY && array_rank(op_result(ours, 0)) != array_rank(op_result(theirs, 0))))
            return false;
    }
    return true;
}

Function *alternative_choose(Job *job, FunctionList functions, const GivenList *givens, Undecided undecided) {
    Choice choice = {.job = job, .givens = givens, .labels = ARENA_ARRAY(job->arena, const char *, functions.count)};
    VEC_FOR(fn, &functions) {
        VEC_PUSH(job->arena, &choice.candidates, sizes_start(*fn, givens, job->arena));
        if (!same_signature(candidate(&choice, 0), candidate(&choice, choice.candidates.count - 1))) {
            job_fail(job, "the functions named '%s' have different parameters", (*fn)->name);
            return NULL;
        }
    }
    if (!narrow_by_type_args(&choice) || !narrow_by_values(&choice))
        return NULL;
    narrow_by_types(&choice);
    return undecided == UNDECIDED_TAKES_FIRST || check_decided(&choice) ? candidate(&choice, 0)->fn : NULL;
}
