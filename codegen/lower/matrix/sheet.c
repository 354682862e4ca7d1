/* What the threads with rows do to a sheet's elements: fill them, where no producer does, and scrub them.
 *
 * A term that a sum leaves out has a left factor of zero, but 0 · inf is NaN. So a right factor must be zero wherever
 * no row takes it. A fill masks the end of the range itself, but the copy engine stops only at the end of the array. */
#include "codegen/lower/matrix/block.h"

#include "codegen/schedule/matrix/alignment.h"

enum {
    LINE_CHUNKS = PANEL_BYTES / CHUNK_BYTES,
    FEW_CHUNKS = 4, // For a thread to compute side by side, so that their loads are in flight together.
};

/* 16 bytes of a sheet. */
typedef struct {
    const Sheet *sheet;
    Value *exists, *offset;
    Value *outer, *inner; // The loops' indices at its first element.
} Chunk;

/* Takes the whole multiples of `unit` out of a sum's constant. */
static Value *without_constant(Builder *b, Value *value, int unit, int *constant) {
    Value *last = value_def(value, OP_ADD) ? op_operand(value->op, 1) : NULL;
    if (!last || !value_is_const(last))
        return value;
    *constant = (int)last->bits / unit * unit;
    return build_binary_int(b, OP_ADD, op_operand(value->op, 0), (int)last->bits - *constant);
}

/* Constants come last, where they end up in the instruction. */
Value *sheet_offset(Block *k, const Sheet *sheet, Value *line, Value *column) {
    Builder *b = k->b;
    int width = panel_elements(sheet->value->type), lines = 0, columns = 0;
    line = without_constant(b, line, SWIZZLE_ROWS, &lines);
    column = without_constant(b, column, width, &columns);
    Value *turn = build_binary_int(b, OP_AND, line, SWIZZLE_ROWS - 1);
    turn = build_binary_int(b, OP_MUL, turn, chunk_elements(sheet->value->type));
    Value *offset = build_binary(b, OP_XOR, build_binary_int(b, OP_AND, column, width - 1), turn);
    offset = build_scaled_sum(b, line, width, offset);
    offset = build_scaled_sum(b, build_quotient(b, column, width), sheet_panel_stride(sheet), offset);
    return build_binary_int(b, OP_ADD, offset,
                            sheet->offset + lines * width + columns / width * sheet_panel_stride(sheet));
}

static Value *index_at(Block *k, const Op *loop, Value *place, int further) {
    Value *index = build_binary(k->b, OP_ADD, frame_of(k, loop).base, build_cast(k->b, TYPE_I64, place));
    return build_binary_int(k->b, OP_ADD, index, further);
}

static void visit_line(Block *k, const Sheet *sheet, Value *start, Value *number, int further,
                       void (*visit)(Block *k, const Chunk *chunk)) {
    Builder *b = k->b;
    int width = panel_elements(sheet->value->type);
    Value *line = build_quotient(b, number, LINE_CHUNKS),
          *column = build_binary_int(b, OP_AND, number, LINE_CHUNKS - 1);
    column = build_binary_int(b, OP_MUL, column, chunk_elements(sheet->value->type));
    for (int panel = 0; panel < sheet_panels(sheet); panel++) {
        int columns = loop_tile(sheet->inner) - panel * width, lines = loop_tile(sheet->outer);
        Chunk chunk = {sheet, .exists = columns < width ? build_binary_int(b, OP_LT, column, columns) : block_true(k)};
        if (lines % (k->threads / LINE_CHUNKS) != 0)
            chunk.exists = build_binary(b, OP_AND, chunk.exists, build_binary_int(b, OP_LT, line, lines - further));
        Value *own_line = build_binary_int(b, OP_ADD, line, further);
        Value *own_column = build_binary_int(b, OP_ADD, column, (int64_t)panel * width);
        chunk.offset = build_binary(b, OP_ADD, start, sheet_offset(k, sheet, own_line, own_column));
        chunk.outer = index_at(k, sheet->outer, line, further);
        chunk.inner = index_at(k, sheet->inner, column, panel * width);
        visit(k, &chunk);
    }
}

/* Eight neighbouring threads take a line's chunks. Only a short visit is worth writing out for every line. */
static void visit_chunks(Block *k, const Sheet *sheet, Value *start, bool unrolls,
                         void (*visit)(Block *k, const Chunk *chunk)) {
    int at_once = k->threads / LINE_CHUNKS, passes = (int)cdiv_i64(loop_tile(sheet->outer), at_once);
    for (int pass = 0; unrolls && pass < passes; pass++)
        visit_line(k, sheet, start, k->l->thread, pass * at_once, visit);
    if (unrolls)
        return;
    Value *pass = enter_steps(k, block_i32(k, 0), block_i32(k, passes), &(TileList){0});
    Value *number = build_scaled_sum(k->b, pass, k->threads, k->l->thread);
    // This changes nothing, but keeps the bounds of every element from being hoisted into registers of their own.
    if (grid_filling(k->nest.grid) == FILLING_ELEMENTS)
        number = build_value(k->b, OP_SHUFFLE, TYPE_I32, (Value *[]){number, k->lane}, 2);
    visit_line(k, sheet, start, number, 0, visit);
    leave_steps(k, &(TileList){0});
}

static Value *is_before_end(Block *k, const Op *loop, Value *index) {
    return build_binary(k->b, OP_LT, index, frame_of(k, loop).hi);
}

static Map point_in(Block *k, const Chunk *chunk, int element) {
    Map point = point_with(k, chunk->sheet->inner, build_binary_int(k->b, OP_ADD, chunk->inner, element));
    map_put(&point, loop_index(chunk->sheet->outer), chunk->outer);
    return point;
}

// ---- Filling

static int load_width(Block *k, const Sheet *sheet, const Op *load) {
    bool has_vectors = grid_filling(k->nest.grid) == FILLING_VECTORS;
    return has_vectors ? sheet_load_width(&k->nest, sheet, load, &(DemandList){0}) : 1;
}

static void copy_chunk(Block *k, const Chunk *chunk) {
    Builder *b = k->b;
    const Sheet *sheet = chunk->sheet;
    const Op *load = sheet->value->op;
    Map point = point_in(k, chunk, 0);
    Value *is_inside = is_before_end(k, sheet->outer, chunk->outer), *from = offset_at(k, &point, load, &is_inside);
    Value *left = build_binary(b, OP_MAX, frame_of(k, sheet->inner).hi, chunk->inner);
    left = build_binary(b, OP_SUB, left, chunk->inner);
    left = build_cast(b, TYPE_I32, build_binary_int(b, OP_MIN, left, chunk_elements(sheet->value->type)));
    Value *bytes = build_binary_int(b, OP_MUL, left, type_bytes(sheet->value->type));
    bytes = build_select(b, is_inside, bytes, block_i32(k, 0));
    Value *operands[] = {sheet_array(k, sheet),     chunk->exists, chunk->offset, access_array(load), from,
                         block_i32(k, CHUNK_BYTES), bytes};
    build_op(b, OP_COPY_ASYNC, operands, COUNT_OF(operands));
}

/* Gives the points the values of a load that moves as vectors. */
static void read_vectors(Block *k, const Chunk *chunk, const Op *load, Map *points) {
    int width = load_width(k, chunk->sheet, load);
    for (int first = 0; width > 1 && first < chunk_elements(chunk->sheet->value->type); first += width) {
        Value *is_inside = block_true(k), *offset = offset_at(k, &points[first], load, &is_inside);
        Op *read = build_op(k->b, OP_READ, (Value *[]){access_array(load), is_inside, offset}, 3);
        for (int i = 0; i < width; i++)
            map_put(&points[first + i], op_result(load, 0), op_add_result(read, op_result(load, 0)->type));
    }
}

static void compute_chunk(Block *k, const Chunk *chunk) {
    const Sheet *sheet = chunk->sheet;
    int count = chunk_elements(sheet->value->type);
    Map points[CHUNK_BYTES];
    for (int i = 0; i < count; i++)
        points[i] = point_in(k, chunk, i);
    OpList loads = slice_loads(&k->nest, sheet->value);
    VEC_FOR(load, &loads)
        read_vectors(k, chunk, *load, points);
    Value *operands[3 + CHUNK_BYTES] = {sheet_array(k, sheet), chunk->exists, chunk->offset};
    Value *has_line = is_before_end(k, sheet->outer, chunk->outer);
    for (int i = 0; i < count; i++) {
        Value *value = slice_at(k, &points[i], sheet->value);
        Value *is_live = is_before_end(k, sheet->inner, slice_at(k, &points[i], loop_index(sheet->inner)));
        is_live = build_binary(k->b, OP_AND, has_line, is_live);
        operands[3 + i] = build_select(k->b, is_live, value, const_int(k->b->fn, value->type, 0));
    }
    build_op(k->b, OP_WRITE, operands, 3 + count);
}

void fill_sheet(Block *k, const Sheet *sheet, Value *start) {
    const Op *load = value_def(sheet->value, OP_LOAD);
    bool copies = k->l->target->copies_async && load && load_width(k, sheet, load) > 1;
    int chunks = loop_tile(sheet->outer) * sheet_panels(sheet) * LINE_CHUNKS / k->threads;
    bool is_short = grid_filling(k->nest.grid) == FILLING_VECTORS && chunks <= FEW_CHUNKS;
    visit_chunks(k, sheet, start, copies || is_short, copies ? copy_chunk : compute_chunk);
}

// ---- Scrubbing

/* Whether any of the block's rows takes this index of a filtered contraction's depth. Slow, and rarely asked. */
static Value *any_row_takes(Block *k, const Contraction *contraction, Value *index) {
    Builder *b = k->b;
    Frame rows = frame_of(k, k->nest.rows);
    Value *end = build_binary(b, OP_MIN, build_binary_int(b, OP_ADD, rows.base, loop_tile(k->nest.rows)), rows.hi);
    TileList state = {(Tile[]){tile_scalar(k->l, const_bool(b->fn, false))}, 1, 1};
    Map point = point_with(k, k->nest.rows, enter_steps(k, rows.base, end, &state));
    map_put(&point, loop_index(contraction->depth), index);
    Value *takes = slice_at(k, &point, op_operand(contraction->op, 0));
    Value *lo = slice_at(k, &point, loop_lo(contraction->depth)),
          *hi = slice_at(k, &point, loop_hi(contraction->depth));
    takes = build_binary(b, OP_AND, takes, build_binary(b, OP_LE, lo, index));
    takes = build_binary(b, OP_AND, takes, build_binary(b, OP_LT, index, hi));
    state.items[0] = tile_binary(k->l, OP_OR, state.items[0], tile_scalar(k->l, takes));
    leave_steps(k, &state);
    return state.items[0].slots[0];
}

static Value *is_special(Block *k, Value *element) {
    Value *size = build_unary(k->b, OP_ABS, build_cast(k->b, TYPE_F32, element));
    return build_unary(k->b, OP_NOT, build_binary(k->b, OP_LT, size, const_identity(k->b->fn, MONOID_MIN, TYPE_F32)));
}

static void zero_element(Block *k, const Chunk *chunk, Value *predicate, Value *offset) {
    Value *zero = const_int(k->b->fn, chunk->sheet->value->type, 0);
    build_op(k->b, OP_WRITE, (Value *[]){sheet_array(k, chunk->sheet), predicate, offset, zero}, 4);
}

static void scrub_specials(Block *k, const Chunk *chunk) {
    Builder *b = k->b;
    const Sheet *sheet = chunk->sheet;
    int count = chunk_elements(sheet->value->type);
    Op *read = build_op(b, OP_READ, (Value *[]){sheet_array(k, sheet), chunk->exists, chunk->offset}, 3);
    Value *any = const_bool(b->fn, false);
    for (int i = 0; i < count; i++)
        any = build_binary(b, OP_OR, any, is_special(k, op_add_result(read, sheet->value->type)));
    Value *i =
        enter_steps(k, block_i32(k, 0), build_select(b, any, block_i32(k, count), block_i32(k, 0)), &(TileList){0});
    Value *index = sheet->sums_outer ? chunk->outer : build_binary(b, OP_ADD, chunk->inner, build_cast(b, TYPE_I64, i));
    Value *is_unused = build_unary(b, OP_NOT, any_row_takes(k, sheet->filter, index));
    zero_element(k, chunk, is_unused, build_binary(b, OP_ADD, chunk->offset, i));
    leave_steps(k, &(TileList){0});
}

static void scrub_overhang(Block *k, const Chunk *chunk) {
    Builder *b = k->b;
    const Sheet *sheet = chunk->sheet;
    Value *has_line = is_before_end(k, sheet->outer, chunk->outer);
    Value *operands[3 + CHUNK_BYTES] = {sheet_array(k, sheet), NULL, chunk->offset};
    int count = chunk_elements(sheet->value->type);
    operands[1] = build_binary(b, OP_AND, chunk->exists, build_unary(b, OP_NOT, has_line));
    for (int i = 0; i < count; i++)
        operands[3 + i] = const_int(b->fn, sheet->value->type, 0);
    build_op(b, OP_WRITE, operands, 3 + count);
    for (int i = 0; sheet->sums_inner && i < count; i++) {
        Value *is_live = is_before_end(k, sheet->inner, build_binary_int(b, OP_ADD, chunk->inner, i));
        Value *is_dead = build_binary(b, OP_AND, chunk->exists, build_unary(b, OP_NOT, is_live));
        zero_element(k, chunk, is_dead, build_binary_int(b, OP_ADD, chunk->offset, i));
    }
}

/* Whether the copy engine has brought elements from past the end of a depth. */
static Value *overhangs(Block *k, const Sheet *sheet, const Op *loop) {
    Builder *b = k->b;
    const Op *load = sheet->value->op;
    Frame frame = frame_of(k, loop);
    if (frame.is_full)
        return const_bool(b->fn, false);
    Map at_end = point_with(k, loop, frame.hi);
    int axis = 0;
    while (!value_spans(&k->nest, access_index(load, axis), loop))
        axis++;
    Value *has_more =
        build_binary(b, OP_LT, slice_at(k, &at_end, access_index(load, axis)), array_size(access_array(load), axis));
    Value *is_partial = build_binary(b, OP_LT, frame.hi, build_binary_int(b, OP_ADD, frame.base, loop_tile(loop)));
    return build_binary(b, OP_AND, has_more, is_partial);
}

static Value *needs_scrub(Block *k, const Sheet *sheet) {
    Value *needs = const_bool(k->b->fn, false);
    if (k->has_producer && sheet->sums_outer)
        needs = overhangs(k, sheet, sheet->outer);
    if (k->has_producer && sheet->sums_inner)
        needs = build_binary(k->b, OP_OR, needs, overhangs(k, sheet, sheet->inner));
    return needs;
}

void scrub_feed(Block *k, const Feed *feed) {
    Value *any = const_bool(k->b->fn, false);
    VEC_FOR(sheet, &feed->sheets)
        any = (*sheet)->filter ? block_true(k) : build_binary(k->b, OP_OR, any, needs_scrub(k, *sheet));
    if (value_is_int(any, false))
        return;
    enter_branch(k->l, any);
    VEC_FOR(sheet, &feed->sheets) {
        if (!value_is_int(needs_scrub(k, *sheet), false))
            visit_chunks(k, *sheet, feed_start(k, feed), false, scrub_overhang);
        if ((*sheet)->filter)
            visit_chunks(k, *sheet, feed_start(k, feed), false, scrub_specials);
    }
    publish_sheets(k);
    leave_branch(k->l, &(TileList){0}, &(TileList){0});
}
