#include "compiler/passes/overlap.h"

#include "compiler/ir/memory.h"
#include "compiler/ir/prover.h"

enum { MAX_PAIRS = 1 << 16, MAX_DEPTH = 6 };

/* An access, or one side of a transfer. */
typedef struct {
    Op *op;
    Value *array;
    bool writes;
    Value *starts[MAX_RANK];
    Value *sizes[MAX_RANK]; // NULL for a single index.
} Touch;
typedef VEC(Touch) TouchList;

typedef struct {
    const Op *scope;
    Party parties[2];
    Prover *prover;
    int level; // The loop in question. The parties are known to agree on the indices of those before it.
} Test;

/* factor · scale · index + rest, plus an offset below `width` if it has one. */
typedef struct {
    int64_t factor;
    Value *scale; // Invariant, or NULL for 1.
    Affine rest, width;
    bool has_width;
} Line;

static Touch touch_of_window(Op *dma, const Transfer *transfer, const Window *window) {
    Touch touch = {dma, window->array, window == &transfer->to, {0}, {0}};
    for (int axis = 0, sliced = 0; axis < array_rank(window->array); axis++) {
        touch.starts[axis] = window->starts[axis];
        touch.sizes[axis] = window->sliced_axes >> axis & 1 ? transfer->sizes[sliced++] : NULL;
    }
    return touch;
}

static void add_touch(Arena *arena, TouchList *touches, Party party, Touch touch) {
    if (!array_is_read_only(touch.array) && !value_is_inside(touch.array, party.owners.items[0]))
        VEC_PUSH(arena, touches, touch);
}

static TouchList touches_of(Arena *arena, Party party) {
    TouchList touches = {0};
    FOR_NESTED_OPS(op, loop_body(party.code)) {
        if (op->kind == OP_DMA) {
            Transfer transfer = transfer_of(op);
            add_touch(arena, &touches, party, touch_of_window(op, &transfer, &transfer.from));
            add_touch(arena, &touches, party, touch_of_window(op, &transfer, &transfer.to));
        } else if (op_has(op, ACCESS)) {
            Touch touch = {op, access_array(op), op_has(op, WRITES), {0}, {0}};
            for (int axis = 0; axis < access_num_indices(op); axis++)
                touch.starts[axis] = access_index(op, axis);
            add_touch(arena, &touches, party, touch);
        }
    }
    return touches;
}

// ---- Subscripts

static bool is_invariant(const Test *t, const Value *value) {
    if (t->scope)
        return !value_is_inside(value, t->scope);
    return !value_is_inside(value, t->parties[0].code) && !value_is_inside(value, t->parties[1].code);
}

/* -1 unless it is the index of one of the party's loops. */
static int level_of(const Test *t, int side, const Value *value) {
    VEC_FOR(owner, &t->parties[side].owners)
        if (loop_index(*owner) == value)
            return (int)(owner - t->parties[side].owners.items);
    return -1;
}

/* Whether the first party's `a` always equals the second's `b`. */
static bool are_equal(const Test *t, const Value *a, const Value *b, int depth) {
    if (a == b && is_invariant(t, a))
        return true;
    int level = level_of(t, 0, a);
    if (level >= 0)
        return level < t->level && level == level_of(t, 1, b);
    const Op *x = a->op, *y = b->op;
    if (!x || !y || x->kind != y->kind || a->type != b->type || depth == MAX_DEPTH)
        return false;
    if (!op_has(x, ELEMENTWISE) && (x->kind != OP_LOAD || !array_is_read_only(access_array(x))))
        return false;
    for (int i = 0; i < x->operands.count; i++)
        if (!are_equal(t, op_operand(x, i), op_operand(y, i), depth + 1))
            return false;
    return true;
}

static Affine term_alone(Value *value) { return (Affine){.num_terms = 1, .terms = {{value, 1}}}; }

/* Takes a term of the form (f · index + c) · scale into the line. */
static bool add_scaled(const Test *t, Line *line, AffineTerm term, const Value *index) {
    const Op *product = value_def(term.value, OP_MUL);
    for (int i = 0; product && line->factor == 0 && i < 2; i++) {
        Affine inner = affine_of(op_operand(product, i)), scale = term_alone(op_operand(product, 1 - i));
        int64_t factor, shift;
        if (inner.num_terms != 1 || inner.terms[0].value != index || !is_invariant(t, scale.terms[0].value) ||
            __builtin_mul_overflow(inner.terms[0].factor, term.factor, &factor) ||
            __builtin_mul_overflow(inner.constant, term.factor, &shift))
            continue;
        Affine rest = line->rest, whole_scale = affine_of(scale.terms[0].value);
        if (shift && !affine_add(&rest, &whole_scale, shift))
            return false;
        *line = (Line){.factor = factor, .scale = scale.terms[0].value, .rest = rest};
        return true;
    }
    return false;
}

static bool write_line(const Test *t, int side, const Affine *affine, Line *line) {
    Value *index = loop_index(t->parties[side].owners.items[t->level]);
    *line = (Line){.factor = affine_factor(affine, index), .rest.constant = affine->constant};
    for (int i = 0; i < affine->num_terms; i++) {
        AffineTerm term = affine->terms[i];
        Affine alone = term_alone(term.value);
        if (term.value != index && !add_scaled(t, line, term, index) && !affine_add(&line->rest, &alone, term.factor))
            return false;
    }
    return true;
}

/* Gives the line a width that is at least end - start, and that the index has no part in. A NULL start is 0. */
static bool set_width(const Test *t, int side, Line *line, Value *start, Value *end) {
    if (value_def(end, OP_MIN))
        return set_width(t, side, line, start, op_operand(end->op, 1)) ||
               set_width(t, side, line, start, op_operand(end->op, 0));
    Affine first = start ? affine_of(start) : (Affine){0}, last = affine_of(end);
    Line from, to;
    if (!write_line(t, side, &first, &from) || !write_line(t, side, &last, &to) || from.factor != to.factor ||
        from.scale != to.scale || !affine_add(&to.rest, &from.rest, -1))
        return false;
    line->width = to.rest;
    line->has_width = true;
    return true;
}

/* An inner loop's index becomes the start of its range, and a width. */
static bool line_of(const Test *t, int side, const Touch *touch, int axis, Line *line) {
    Affine index = affine_of(touch->starts[axis]);
    if (touch->sizes[axis])
        return write_line(t, side, &index, line) && set_width(t, side, line, NULL, touch->sizes[axis]);
    for (int i = 0; i < index.num_terms; i++) {
        Value *value = index.terms[i].value;
        const Op *loop = value_loop(value);
        int level = level_of(t, side, value);
        if (!loop || index.terms[i].factor != 1 || is_invariant(t, value) || (level >= 0 && level <= t->level))
            continue;
        Affine start = index, own = term_alone(value), lo = affine_of(loop_lo(loop));
        if (affine_add(&start, &own, -1) && affine_add(&start, &lo, 1) && write_line(t, side, &start, line) &&
            set_width(t, side, line, loop_lo(loop), loop_hi(loop)))
            return true;
    }
    return write_line(t, side, &index, line);
}

static void cancel_common_terms(const Test *t, Affine *a, Affine *b) {
    for (int i = a->num_terms - 1; i >= 0; i--)
        for (int j = 0; j < b->num_terms; j++)
            if (a->terms[i].factor == b->terms[j].factor && are_equal(t, a->terms[i].value, b->terms[j].value, 0)) {
                a->terms[i] = a->terms[--a->num_terms];
                b->terms[j] = b->terms[--b->num_terms];
                break;
            }
}

/* False if the factors are so large that the sum might not fit. */
static bool range_of_affine(const Test *t, const Affine *affine, Range *sum) {
    *sum = (Range){affine->constant, affine->constant};
    for (int i = 0; i < affine->num_terms; i++) {
        Range range = range_of(&t->prover->ranges, affine->terms[i].value);
        int64_t factor = affine->terms[i].factor;
        if (factor != (int32_t)factor)
            return false;
        sum->least += factor * (factor > 0 ? range.least : range.most);
        sum->most += factor * (factor > 0 ? range.most : range.least);
    }
    return true;
}

static bool range_of_offset(const Test *t, const Line *line, Range *range) {
    Range width = {1, 1};
    if (!range_of_affine(t, &line->rest, range) || (line->has_width && !range_of_affine(t, &line->width, &width)))
        return false;
    range->most += width.most - 1;
    return true;
}

static bool stay_within_constant(const Test *t, const Line *lines) {
    Range a, b;
    Wide stride = lines[0].factor < 0 ? -(Wide)lines[0].factor : lines[0].factor;
    return range_of_offset(t, &lines[0], &a) && range_of_offset(t, &lines[1], &b) && a.most - b.least < stride &&
           b.most - a.least < stride;
}

static bool stays_within_scale(const Test *t, const Line *line, const Op *access) {
    Affine spare = affine_of(line->scale);
    if (line->has_width)
        return affine_add(&spare, &line->width, -1) && spare.num_terms == 0 && spare.constant >= 0;
    prover_enter(t->prover, access);
    return prover_shows_less(t->prover, const_i64(op_function(access), 0), line->scale);
}

static bool axis_tells_apart(const Test *t, const Touch *a, const Touch *b, int axis) {
    Line lines[2];
    if (!line_of(t, 0, a, axis, &lines[0]) || !line_of(t, 1, b, axis, &lines[1]) || lines[0].factor == 0 ||
        lines[0].factor != lines[1].factor || lines[0].factor != (int32_t)lines[0].factor ||
        lines[0].scale != lines[1].scale)
        return false;
    cancel_common_terms(t, &lines[0].rest, &lines[1].rest);
    if (!lines[0].scale)
        return stay_within_constant(t, lines);
    return lines[0].rest.num_terms + lines[1].rest.num_terms == 0 && lines[0].rest.constant == lines[1].rest.constant &&
           stays_within_scale(t, &lines[0], a->op) && stays_within_scale(t, &lines[1], b->op);
}

// ---- Accesses

static bool never_meet(const Test *t, const Touch *a, const Touch *b) {
    for (int axis = 0; axis < array_rank(a->array); axis++) {
        Range x = range_of(&t->prover->ranges, a->starts[axis]), y = range_of(&t->prover->ranges, b->starts[axis]);
        if (!a->sizes[axis] && !b->sizes[axis] && (x.most < y.least || y.most < x.least))
            return true;
    }
    return false;
}

static bool commute(const Op *a, const Op *b) {
    return a->kind == OP_ATOMIC && b->kind == OP_ATOMIC && op_attrs_equal(a, b) && !op_result(a, 0)->uses &&
           !op_result(b, 0)->uses;
}

static bool has_one_index(const Test *t, const Op *loop) {
    Range range = range_of(&t->prover->ranges, loop_index(loop));
    return range.least == range.most;
}

static bool are_apart(Test *t, const Touch *a, const Touch *b) {
    if (commute(a->op, b->op) || never_meet(t, a, b))
        return true;
    for (t->level = 0; t->level < t->parties[0].owners.count; t->level++) {
        bool apart = has_one_index(t, t->parties[0].owners.items[t->level]);
        for (int axis = 0; !apart && axis < array_rank(a->array); axis++)
            apart = axis_tells_apart(t, a, b, axis);
        if (!apart)
            return false;
    }
    return true;
}

Conflict find_conflict(Arena *arena, const Op *scope, Party first, Party second) {
    Test t = {scope, {first, second}, prover_create(arena), 0};
    TouchList ours = touches_of(arena, first), theirs = touches_of(arena, second);
    Conflict found = {0};
    int pairs = 0;
    VEC_FOR(a, &ours)
        VEC_FOR(b, &theirs) {
            if (a->array != b->array || (!a->writes && !b->writes) || (++pairs < MAX_PAIRS && are_apart(&t, a, b)))
                continue;
            found = a->writes ? (Conflict){a->op, b->op, a->array} : (Conflict){b->op, a->op, a->array};
            // A read says more about what is carried than a second write does.
            if (!a->writes || !b->writes || pairs >= MAX_PAIRS)
                return found;
        }
    return found;
}

Conflict find_conflict_between_steps(Arena *arena, Op *scan) {
    Party steps = {.code = scan};
    VEC_PUSH(arena, &steps.owners, scan);
    return find_conflict(arena, scan, steps, steps);
}

const char *conflict_describe(Arena *arena, Conflict conflict, const char *owner) {
    const Op *other = conflict.other, *write = conflict.write;
    const char *kind = other->kind == OP_DMA ? "transfer" : op_has(other, WRITES) ? "write" : "read";
    return arena_printf(arena, "the %s of '%s' at %d:%d may touch an element that another %s writes at %d:%d", kind,
                        conflict.array->name ? conflict.array->name : "scratch", other->span.line, other->span.column,
                        owner, write->span.line, write->span.column);
}
