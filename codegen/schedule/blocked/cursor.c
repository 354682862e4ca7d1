#include "codegen/schedule/blocked/cursor.h"

#include "compiler/ir/clone.h"
#include "compiler/ir/memory.h"

static bool only_reads(const Survey *s, const Op *nest, const Op *op, Map *seen) {
    if (!op || !op_is_within(op, nest) || map_get(seen, op))
        return true;
    map_put(seen, op, (void *)op);
    bool is_plain = op->kind == OP_LOAD ? !op_may_write(s->grid, access_array(op))
                                        : op_has(op, ELEMENTWISE) || op->kind == OP_REDUCE ||
                                              op->kind == OP_ACCUMULATE || op->kind == OP_YIELD;
    VEC_FOR(use, &op->operands)
        is_plain = is_plain && only_reads(s, nest, (*use)->value->op, seen);
    VEC_FOR(region, &op->regions)
        FOR_OPS(inner, *region)
            is_plain = is_plain && only_reads(s, nest, inner, seen);
    return is_plain;
}

bool can_rebuild(const Survey *s, const Op *nest, const Op *op) {
    return only_reads(s, nest, op, &(Map){.arena = s->arena});
}

Cursor cursor_at(const Cursor *outer, Builder b) {
    return (Cursor){outer->rebuild, outer, b, {.arena = outer->rebuild->s->arena}};
}

Cursor cursor_loop(Cursor *c, OpKind kind, Value *count, Layout layout, const char *name) {
    Op *loop = build_loop(&c->b, kind, const_i64(c->b.fn, 0), count, name);
    loop_set_layout(loop, layout);
    Builder end = builder_at_end(loop_body(loop), c->b.span);
    return cursor_at(c, builder_before(build_yield(&end, (Value *[]){const_bool(end.fn, true)}, kind == OP_SCAN)));
}

Cursor cursor_enter(Cursor *c, OpKind kind, Part part, Layout layout) {
    Cursor inner = cursor_loop(c, kind, part.count, layout, loop_index(part.loop)->name);
    Value *place = loop_index(cursor_owner(&inner)), *index = build_binary(&inner.b, OP_ADD, part.first, place);
    map_put(&inner.values, part.loop, place);
    map_put(&inner.values, loop_index(part.loop), part.last ? build_binary(&inner.b, OP_MIN, index, part.last) : index);
    return inner;
}

void cursor_resume(Cursor *c, Part part) {
    map_put(&c->values, part.loop, build_binary(&c->b, OP_SUB, loop_index(part.loop), part.first));
}

static Value *look_up(const Cursor *c, const void *old) {
    Value *found = NULL;
    for (; c && !found; c = c->outer)
        found = map_get(&c->values, old);
    return found;
}

static void bring_operands(Cursor *c, const Op *op, const Op *outermost) {
    VEC_FOR(use, &op->operands)
        if (!value_is_const((*use)->value) && !value_is_inside((*use)->value, outermost))
            map_put(&c->values, (*use)->value, cursor_value(c, (*use)->value));
    VEC_FOR(region, &op->regions)
        FOR_OPS(inner, *region)
            bring_operands(c, inner, outermost);
}

static void guard_load(Cursor *c, const Op *old, Op *load) {
    Builder b = builder_before(load);
    for (int axis = 0; axis < access_num_indices(load); axis++)
        if (depends_on(c->rebuild->deps, access_index(old, axis), c->rebuild->overruns)) {
            Value *fits = build_binary(&b, OP_IN_RANGE, access_index(load, axis), array_size(access_array(load), axis));
            op_set_operand(load, 1, build_binary(&b, OP_AND, access_predicate(load), fits));
        }
}

Value *cursor_value(Cursor *c, Value *old) {
    Value *known = value_is_inside(old, c->rebuild->nest) ? look_up(c, old) : old;
    if (known)
        return known;
    const Table *table = map_get(&c->rebuild->tables, old);
    if (table) {
        map_put(&c->values, old, table_load(c, table));
    } else {
        bring_operands(c, old->op, old->op);
        Op *copy = clone_op(&c->b, old->op, &c->values);
        if (copy->kind == OP_LOAD && c->rebuild->overruns && op_is_within(old->op, c->rebuild->overruns))
            guard_load(c, old->op, copy);
    }
    return map_get(&c->values, old);
}

Value *cursor_accumulate(Cursor *c, const Op *accumulator, Value *live) {
    Value *keep = cursor_value(c, keep_of(accumulator)), *term = cursor_value(c, term_of(accumulator));
    keep = live ? build_binary(&c->b, OP_AND, keep, live) : keep;
    return reduce_add_result(build_accumulate(&c->b, monoid_of(accumulator), keep, term));
}

Part part_whole(Builder *b, const Op *loop) { return (Part){loop, loop_lo(loop), build_extent(b, loop), NULL}; }

Part part_nth(Builder *b, const Op *loop, Value *first, Value *end, Value *n, Value *size) {
    first = build_binary(b, OP_ADD, first, build_binary(b, OP_MUL, n, size));
    return (Part){loop, first, build_binary(b, OP_MIN, build_binary(b, OP_SUB, end, first), size), NULL};
}

void part_narrow(Part part, Op *loop) {
    Builder b = builder_before(loop);
    op_set_operand(loop, 0, part.first);
    op_set_operand(loop, 1, build_binary(&b, OP_ADD, part.first, part.count));
}

Table *table_create(Rebuild *rebuild, Type type, const Op *major, const Op *minor, Value *pitch, int64_t elements) {
    Value *size = const_i64(rebuild->scratch.fn, elements);
    Table *table = ARENA_NEW(rebuild->s->arena, Table);
    *table = (Table){build_scratch(&rebuild->scratch, type, SPACE_POINT, &size, 1), major, minor, pitch};
    rebuild->scratch_bytes += elements * type_bytes(type);
    return table;
}

static Value *table_offset(Cursor *c, const Table *table) {
    Value *place = look_up(c, table->minor);
    if (!table->major)
        return place;
    return build_binary(&c->b, OP_ADD, build_binary(&c->b, OP_MUL, look_up(c, table->major), table->pitch), place);
}

Value *table_load(Cursor *c, const Table *table) {
    return build_load(&c->b, table->array, const_bool(c->b.fn, true), (Value *[]){table_offset(c, table)});
}

void table_store(Cursor *c, const Table *table, Value *value) {
    build_store(&c->b, table->array, const_bool(c->b.fn, true), (Value *[]){table_offset(c, table)}, value);
}

void table_keep(Cursor *c, Table *table, Value *old) {
    table_store(c, table, cursor_value(c, old));
    map_put(&c->rebuild->tables, old, table);
}
