/* A `staged` loop's sources, which all the lanes of a warp would load alike, pass through shared memory instead. Each
 * lane loads a few of a stage's sources, and all then read each one. Values of one type share a record, so that one
 * read serves them wherever they came from:
 *
 *   x[s], y[s], z[s]     =>     x0 y0 z0 _  x1 y1 z1 _  …
 *
 * Every warp has a stage of its own, so warps never wait for each other. */
#include "codegen/lower/lower.h"

#include "support/numbers.h"

enum { STAGE_BYTES = 2048, MOST_STAGE_SOURCES = 128 };

typedef struct {
    OpList loads;
    int width; // Elements.
    Value *array, *start;
} Record;

struct SourceStage {
    const Op *loop;
    VEC(Record) records;
    Map needed; // The loads, and the ops of the body that they rest on.
    int sources;
};

/* Whether the op's results are the same in all the lanes and slots of the loops around. */
static bool is_shared(const Lowering *l, const Op *op) {
    LoopSet varies = dependence_of(&l->deps, op_result(op, 0)) & l->active;
    for (int depth = 0; depth <= MAX_DEPTH; depth++) {
        Layout layout = l->axes[depth].layout;
        bool takes_lanes = layout.spread > 1 && layout.spacing < l->target->lanes;
        if (varies >> depth & 1 && (takes_lanes || layout_slots(layout) > 1))
            return false;
    }
    return true;
}

static bool is_source(const Lowering *l, const Op *op, const Op *loop) {
    return op->kind == OP_LOAD && array_is_read_only(access_array(op)) && is_shared(l, op) &&
           depends_on(&l->deps, op_result(op, 0), loop);
}

/* False if the op rests on more than arithmetic and sources. */
static bool add_needed(const Lowering *l, SourceStage *stage, Op *op) {
    if (!op || op_parent(op) != stage->loop || map_get(&stage->needed, op))
        return true;
    map_put(&stage->needed, op, op);
    bool is_plain = op_has(op, ELEMENTWISE) || is_source(l, op, stage->loop);
    VEC_FOR(use, &op->operands)
        is_plain = is_plain && add_needed(l, stage, (*use)->value->op);
    return is_plain;
}

static void add_source(Lowering *l, SourceStage *stage, Op *load) {
    Type type = access_array(load)->type;
    Record *record = stage->records.count ? &stage->records.items[stage->records.count - 1] : NULL;
    if (!record || access_array(record->loads.items[0])->type != type ||
        record->loads.count == l->target->vector_bytes / type_bytes(type)) {
        VEC_PUSH(l->arena, &stage->records, (Record){0});
        record = &stage->records.items[stage->records.count - 1];
    }
    VEC_PUSH(l->arena, &record->loads, load);
    record->width = (int)next_power_of_two(record->loads.count);
}

SourceStage *stage_create(Lowering *l, const Op *loop) {
    if (!op_has_attr(loop, ATTR_STAGED) || !value_is_const(l->guard.slots[0]))
        return NULL;
    SourceStage *stage = ARENA_NEW(l->arena, SourceStage);
    *stage = (SourceStage){.loop = loop, .needed.arena = l->arena};
    FOR_OPS(op, loop_body(loop))
        if (is_source(l, op, loop)) {
            if (!add_needed(l, stage, op))
                return NULL;
            add_source(l, stage, op);
        }
    int64_t bytes = 0;
    VEC_FOR(record, &stage->records)
        bytes += (int64_t)record->width * type_bytes(access_array(record->loads.items[0])->type);
    if (bytes == 0 || bytes * l->target->lanes > STAGE_BYTES || l->stage_bytes >= 2 * STAGE_BYTES)
        return NULL;
    stage->sources = 1 << log2_i64(min_i64(STAGE_BYTES / bytes, MOST_STAGE_SOURCES));
    l->stage_bytes += bytes * stage->sources;
    Value *warp = build_binary_int(&l->b, OP_SHR, l->thread, log2_i64(l->target->lanes));
    VEC_FOR(record, &stage->records) {
        int64_t elements = (int64_t)stage->sources * record->width;
        record->array = declare_array(l, access_array(record->loads.items[0])->type, SPACE_SHARED,
                                      elements * l->threads / l->target->lanes, "sources");
        record->start = build_binary_int(&l->b, OP_MUL, warp, elements);
    }
    return stage;
}

Layout stage_layout(const Lowering *l, const SourceStage *stage) {
    int lanes = l->target->lanes;
    return (Layout){.vector = 1, .spread = lanes, .spacing = 1, .repeat = stage->sources / lanes};
}

static Value *record_offset(Lowering *l, const Record *record, Value *source, int64_t further) {
    Value *offset = build_binary(&l->b, OP_ADD, record->start, build_binary_int(&l->b, OP_MUL, source, record->width));
    return build_binary_int(&l->b, OP_ADD, offset, further * record->width);
}

void stage_fill(Lowering *l, const SourceStage *stage) {
    FOR_OPS(op, loop_body(stage->loop))
        if (map_get(&stage->needed, op))
            lower_op(l, op);
    emit_barrier(l, SCOPE_WARP, PHASE_BOTH); // The last stage has been read.
    Layout layout = stage_layout(l, stage);
    Value *lane = thread_place(l, layout), *always = const_bool(l->b.fn, true);
    VEC_FOR(record, &stage->records)
        for (int slot = 0; slot < layout.repeat; slot++) {
            Value *offset = record_offset(l, record, lane, layout_place(layout, slot));
            Op *write = build_op(&l->b, OP_WRITE, (Value *[]){record->array, always, offset}, 3);
            for (int k = 0; k < record->width; k++)
                op_add_operand(write,
                               tile_of(l, op_result(record->loads.items[k % record->loads.count], 0)).slots[slot]);
        }
    emit_barrier(l, SCOPE_WARP, PHASE_BOTH);
}

/* One read takes the records of as many sources as fit a vector. */
static void read_records(Lowering *l, const Record *record, Value *first, int count) {
    Type type = record->array->type;
    int at_once = (int)min_i64(l->target->vector_bytes / type_bytes(type) / record->width, count);
    Op **reads = ARENA_ARRAY(l->arena, Op *, count / at_once);
    for (int i = 0; i < count / at_once; i++) {
        Value *offset = record_offset(l, record, first, (int64_t)i * at_once);
        reads[i] = build_op(&l->b, OP_READ, (Value *[]){record->array, const_bool(l->b.fn, true), offset}, 3);
        for (int k = 0; k < at_once * record->width; k++)
            op_add_result(reads[i], type);
    }
    for (int field = 0; field < record->loads.count; field++) {
        const Value *loaded = op_result(record->loads.items[field], 0);
        Tile tile = tile_new(l, dependence_of(&l->deps, loaded) & l->active);
        for (int source = 0; source < count; source++)
            tile.slots[source] = op_result(reads[source / at_once], source % at_once * record->width + field);
        tile_bind(l, loaded, tile);
    }
}

void stage_use(Lowering *l, const SourceStage *stage, Value *first) {
    VEC_FOR(record, &stage->records)
        read_records(l, record, first, loop_layout(stage->loop).repeat);
    FOR_OPS(op, loop_body(stage->loop))
        if (op->kind != OP_LOAD || !map_get(&stage->needed, op))
            lower_op(l, op);
}
