#include "codegen/schedule/matrix/staging.h"

#include "support/numbers.h"

/* Room for each ring's mbarriers. */
enum { BARRIER_BYTES_PER_STAGE = 32 };

/* The lines follow memory, unless the unit cannot transpose the elements. */
static bool runs_along_depth(Nest *nest, Value *value, const Op *depth, const Op *other) {
    OpList loads = slice_loads(nest, value);
    for (int i = 0; type_bytes(value->type) > 1 && i < loads.count; i++) {
        Value *load = op_result(loads.items[i], 0);
        if (value_spans(nest, load, depth) && value_spans(nest, load, other))
            return !value_spans(nest, access_index(load->op, access_num_indices(load->op) - 1), other);
    }
    return true;
}

static Op *home_of(Nest *nest, const Contraction *contraction, Value *value) {
    LoopSet loops = value_loops(nest, value);
    if (contraction->is_filtered)
        loops |= value_loops(nest, op_operand(contraction->op, 0)) | loop_bit(&nest->deps, nest->rows);
    Op *loop = contraction->depth;
    while (loop->kind != OP_GRID &&
           !(op_has(loop, LOOP) && !nest_is_whole(nest, loop) && loops & loop_bit(&nest->deps, loop)))
        loop = op_parent(loop);
    return loop;
}

static bool tiles_coincide(const Nest *nest, const Op *a, const Op *b) {
    return a == b || (nest_is_whole(nest, a) && nest_is_whole(nest, b) && loop_lo(a) == loop_lo(b) &&
                      loop_hi(a) == loop_hi(b) && loop_tile(a) == loop_tile(b));
}

static Sheet *find_sheet(const Nest *nest, Staging *staging, Sheet wanted) {
    VEC_FOR(known, &staging->sheets) {
        Sheet *sheet = *known;
        if (sheet->home == wanted.home && sheet->filter == wanted.filter &&
            tiles_coincide(nest, sheet->outer, wanted.outer) && tiles_coincide(nest, sheet->inner, wanted.inner) &&
            slices_match(nest, sheet->value, (Op *[]){sheet->outer, sheet->inner}, wanted.value,
                         (Op *[]){wanted.outer, wanted.inner}))
            return sheet;
    }
    Sheet *sheet = ARENA_NEW(nest->arena, Sheet);
    *sheet = wanted;
    VEC_PUSH(nest->arena, &staging->sheets, sheet);
    return sheet;
}

static void add_user(Arena *arena, OpList *users, Op *op) {
    VEC_FOR(user, users)
        if (*user == op)
            return;
    VEC_PUSH(arena, users, op);
}

/* `other` is the factor's loop besides the depth. */
static void stage_factor(Nest *nest, Staging *staging, const Contraction *contraction, Factor *factor, Op *other) {
    Op *depth = contraction->depth, *user = contraction->op;
    factor->transposed = !runs_along_depth(nest, factor->value, depth, other);
    bool is_filtered = contraction->is_filtered && type_is_float(factor->value->type);
    Sheet *sheet = find_sheet(nest, staging,
                              (Sheet){.value = factor->value,
                                      .outer = factor->transposed ? depth : other,
                                      .inner = factor->transposed ? other : depth,
                                      .home = home_of(nest, contraction, factor->value),
                                      .filter = is_filtered ? contraction : NULL});
    *(factor->transposed ? &sheet->sums_outer : &sheet->sums_inner) = true;
    *(depth == sheet->home ? &sheet->is_late : &sheet->is_early) = true;
    while (op_parent(user) != sheet->home)
        user = op_parent(user);
    add_user(nest->arena, &sheet->users, user);
    factor->sheet = sheet;
}

static bool joins_feed(const Sheet *sheet, const Feed *feed) {
    return sheet->home == feed->home && sheet->value->type == feed->type && sheet->is_early == feed->is_early &&
           sheet->is_late == feed->is_late;
}

static void add_to_feed(const Nest *nest, Staging *staging, Sheet *sheet) {
    while (sheet->feed < staging->feeds.count && !joins_feed(sheet, &staging->feeds.items[sheet->feed]))
        sheet->feed++;
    if (sheet->feed == staging->feeds.count)
        VEC_PUSH(nest->arena, &staging->feeds,
                 (Feed){sheet->home, sheet->value->type, .is_early = sheet->is_early, sheet->is_late});
    Feed *feed = &staging->feeds.items[sheet->feed];
    sheet->offset = feed->elements;
    feed->elements += sheet_panels(sheet) * sheet_panel_stride(sheet);
    VEC_PUSH(nest->arena, &feed->sheets, sheet);
    VEC_FOR(user, &sheet->users)
        add_user(nest->arena, &feed->users, *user);
}

static int strip_elements(const Feed *feed) {
    return (int)cdiv_i64(loop_tile(feed->home), panel_elements(feed->type)) * panel_elements(feed->type);
}

/* The stage is held to the end of the step, so that the reads need not all come at once. */
static void add_strip(const Nest *nest, Staging *staging, Op *load) {
    Feed wanted = {op_parent(load), .type = access_array(load)->type}, *feed = NULL;
    VEC_FOR(known, &staging->feeds)
        if (known->strips.count && known->home == wanted.home && known->type == wanted.type)
            feed = known;
    if (!feed) {
        VEC_PUSH(nest->arena, &wanted.users, loop_body(wanted.home)->last);
        VEC_PUSH(nest->arena, &staging->feeds, wanted);
        feed = &staging->feeds.items[staging->feeds.count - 1];
    }
    VEC_PUSH(nest->arena, &feed->strips, load);
    VEC_PUSH(nest->arena, &feed->users, load);
    int unit = SHEET_ALIGNMENT / type_bytes(feed->type);
    feed->elements = (int)cdiv_i64((int64_t)feed->strips.count * strip_elements(feed), unit) * unit;
}

const Feed *find_strip(const Staging *staging, const Op *load, int *offset) {
    VEC_FOR(feed, &staging->feeds)
        for (int i = 0; i < feed->strips.count; i++)
            if (feed->strips.items[i] == load) {
                *offset = i * strip_elements(feed);
                return feed;
            }
    return NULL;
}

static int feed_stages(const Feed *feed) { return (int)op_attr(feed->home, ATTR_RING, 1); }

static bool can_share_ring(const Staging *staging, const Feed *feed) {
    const Ring *ring = &staging->rings.items[feed->ring];
    for (const Feed *other = staging->feeds.items; other != feed; other++)
        if (other->ring == feed->ring &&
            (op_is_within(other->home, feed->home) || op_is_within(feed->home, other->home)))
            return false;
    return ring->type == feed->type && ring->stages == feed_stages(feed);
}

static void add_to_ring(const Nest *nest, Staging *staging, Feed *feed) {
    while (feed->ring < staging->rings.count && !can_share_ring(staging, feed))
        feed->ring++;
    if (feed->ring == staging->rings.count)
        VEC_PUSH(nest->arena, &staging->rings, (Ring){feed->type, 0, feed_stages(feed)});
    Ring *ring = &staging->rings.items[feed->ring];
    ring->elements = (int)max_i64(ring->elements, feed->elements);
}

Staging staging_plan(Nest *nest) {
    Staging staging = {0};
    VEC_FOR(contraction, &nest->contractions)
        VEC_FOR(product, &contraction->products) {
            if (product->left.is_staged)
                stage_factor(nest, &staging, contraction, &product->left, nest->rows);
            stage_factor(nest, &staging, contraction, &product->right, contraction->columns);
        }
    VEC_FOR(sheet, &staging.sheets)
        add_to_feed(nest, &staging, *sheet);
    FOR_NESTED_OPS(op, loop_body(nest->grid))
        if (op->kind == OP_LOAD && op_has_attr(op, ATTR_BOXED))
            add_strip(nest, &staging, op);
    VEC_FOR(feed, &staging.feeds)
        add_to_ring(nest, &staging, feed);
    return staging;
}

int64_t staging_bytes(const Nest *nest, const Staging *staging) {
    int64_t bytes = op_attr(nest->grid, ATTR_STORE_BUFFERS, 0) * nest_warps(nest) * STORE_BUFFER_BYTES;
    VEC_FOR(ring, &staging->rings)
        bytes += ring->stages * ((int64_t)ring->elements * type_bytes(ring->type) + BARRIER_BYTES_PER_STAGE);
    return bytes;
}

bool loop_is_bare(const Nest *nest, const Op *loop) {
    FOR_OPS(op, loop_body(loop)) {
        const Contraction *contraction = nest_contraction(nest, op);
        if (!contraction && nest_needs(nest, op) && op->kind != OP_YIELD)
            return false;
        for (int i = 0; contraction && i < contraction->products.count; i++)
            if (!contraction->products.items[i].left.is_staged)
                return false;
    }
    return nest_depth_bytes(nest, loop) > 0;
}

bool loop_only_multiplies(const Nest *nest, const Op *loop) {
    return nest_is_whole(nest, loop) && loop_is_bare(nest, loop);
}

bool loop_can_overlap(const Nest *nest, const Staging *staging, const Op *loop) {
    int own = 0, inner = 0;
    VEC_FOR(contraction, &nest->contractions) {
        if (contraction->depth != loop && op_is_within(contraction->depth, loop)) {
            if (op_parent(contraction->depth) != loop || !loop_only_multiplies(nest, contraction->depth))
                return false;
            inner++;
        }
        for (int i = 0; contraction->depth == loop && i < contraction->products.count; i++, own++) {
            const Product *product = &contraction->products.items[i];
            const Feed *feed = &staging->feeds.items[product->right.sheet->feed];
            if (product->left.is_staged || feed->home != loop || feed->is_early || feed_stages(feed) < 2)
                return false;
        }
    }
    return own > 0 && inner > 0;
}
