/* One scan across many blocks, in one pass, with the same bits on every run.
 *
 * Each block takes the next tile by ticket, so the tiles before its own have all started, and waiting for them ends.
 * Totals are published in a tree with a warp's lanes as its radix: level 0 has each tile's, level 1 that of each 32
 * tiles, and so on. The last tile of a group publishes the group's. A tile whose number has the digits 0, 2, 5, 7 needs
 * 2 totals of level 2, 5 of level 1 and 7 of level 0. Which totals meet, and in what order, follows from that number
 * alone, never from timing; and no wait runs through more blocks than there are levels.
 *
 * A total travels 32 bits at a time, each in a 64-bit word that also says "written". So relaxed atomics suffice. */
#include "codegen/lower/steps.h"

#include "compiler/ir/affine.h"
#include "support/numbers.h"

enum { LEVELS = 4, PIECE_BITS = 32, CLEARING_THREADS = 256, TICKET_WORDS = 32 };

static int pieces_of(Type type) { return type_bytes(type) == 8 ? 2 : 1; }
static int digit_bits(const Lowering *l) { return log2_i64(l->target->lanes); }

// ---- The host's part

static const Op *chained_scan(const Op *grid) {
    FOR_NESTED_OPS(op, loop_body(grid))
        if (op_has_attr(op, ATTR_CHAINED))
            return op;
    return NULL;
}

static int count_pieces(const Op *scan, Arena *arena) {
    Recurrence recurrence = recurrence_of(scan, arena);
    int count = 0;
    for (const Carry *carry = recurrence.carries; carry < recurrence.carries + recurrence.num_carries; carry++)
        count += pieces_of(carry->before->type) * (1 + carry->scales) + carry->resets;
    return count;
}

static void launch_clearing(Builder *host, Value *words) {
    Function *fn = host->fn;
    Value *blocks = build_cdiv(host, array_size(words, 0), const_i64(fn, CLEARING_THREADS));
    Op *launch = build_op(host, OP_LAUNCH, &blocks, 1);
    op_set_text(launch, "clears the totals of a chain of blocks");
    op_set_attr(launch, ATTR_THREADS, CLEARING_THREADS);
    Builder b = builder_at_end(op_add_region(launch), host->span);
    Value *word = build_binary_int(&b, OP_MUL, build_value(&b, OP_BLOCK_ID, TYPE_I64, NULL, 0), CLEARING_THREADS);
    word = build_binary(&b, OP_ADD, word, build_cast(&b, TYPE_I64, build_value(&b, OP_THREAD_ID, TYPE_I32, NULL, 0)));
    Value *exists = build_binary(&b, OP_LT, word, array_size(words, 0));
    build_op(&b, OP_WRITE, (Value *[]){words, exists, word, const_int(fn, TYPE_U64, 0)}, 4);
    build_yield(&b, NULL, 0);
}

/* Of one level of a tree. */
static Value *count_entries(Lowering *l, int level) {
    return build_binary_int(&l->b, OP_ADD,
                            build_binary_int(&l->b, OP_SHR, l->chain->tiles, (int64_t)level * digit_bits(l)), 1);
}

Value *chain_blocks(Lowering *l, const Op *grid, Value *points) {
    const Op *scan = chained_scan(grid);
    if (!scan)
        return points;
    Builder *b = &l->b;
    Chain *chain = l->chain = ARENA_NEW(l->arena, Chain);
    // A row's shift is in both ends of the range, and leaves a difference that the host knows.
    Affine extent = affine_of(loop_hi(scan)), lo = affine_of(loop_lo(scan));
    affine_add(&extent, &lo, -1);
    chain->tiles = build_scan_tiles(b, scan, build_affine(b, &extent));
    chain->points = points;
    if (!l->target->blocks_progress)
        return build_binary(b, OP_MUL, points, chain->tiles);
    chain->tree_words = const_i64(b->fn, 0);
    for (int level = 0; level < LEVELS; level++)
        chain->tree_words = build_binary(b, OP_ADD, chain->tree_words, count_entries(l, level));
    chain->trees = count_pieces(scan, l->arena);
    Value *size = build_binary_int(b, OP_MUL, build_binary(b, OP_MUL, points, chain->tree_words), chain->trees);
    size = build_binary_int(b, OP_ADD, size, TICKET_WORDS);
    chain->words = build_scratch(b, TYPE_U64, SPACE_DEVICE, &size, 1);
    chain->words->name = module_intern(b->fn->module, "totals");
    launch_clearing(b, chain->words);
    return build_binary(b, OP_MUL, points, chain->tiles);
}

// ---- A block's part

static Value *update_word(Lowering *l, Monoid monoid, Value *predicate, Value *offset, Value *bits) {
    Value *old = build_value(&l->b, OP_UPDATE, TYPE_U64, (Value *[]){l->chain->words, predicate, offset, bits}, 4);
    op_set_attr(old->op, ATTR_MONOID, monoid);
    return old;
}

/* Gives the whole block what its first thread has. */
static TileList broadcast(Lowering *l, TileList tiles, const char *name) {
    Value *entry = const_i32(l->b.fn, 0);
    ValueList buffers = declare_buffers(l, &tiles, 1, name);
    write_buffers(l, &buffers, build_binary_int(&l->b, OP_EQ, l->thread, 0), entry, &tiles);
    emit_barrier(l, SCOPE_BLOCK, PHASE_BOTH);
    return read_buffers(l, &buffers, entry, &tiles);
}

static Value *draw_ticket(Lowering *l) {
    Builder *b = &l->b;
    if (!l->target->blocks_progress)
        return build_cast(b, TYPE_U64, build_value(b, OP_BLOCK_ID, TYPE_I64, NULL, 0));
    Value *is_first = build_binary_int(b, OP_EQ, l->thread, 0);
    Tile drawn =
        tile_scalar(l, update_word(l, MONOID_ADD, is_first, const_i64(b->fn, 0), const_int(b->fn, TYPE_U64, 1)));
    return broadcast(l, (TileList){&drawn, 1, 1}, "ticket").items[0].slots[0];
}

Value *take_ticket(Lowering *l) {
    Builder *b = &l->b;
    Chain *chain = l->chain;
    Value *ticket = draw_ticket(l);
    Value *point = build_cast(b, TYPE_I64, build_binary(b, OP_DIV, ticket, build_cast(b, TYPE_U64, chain->tiles)));
    Value *point_start = build_binary(b, OP_MUL, point, chain->tiles);
    chain->tile = build_binary(b, OP_SUB, build_cast(b, TYPE_I64, ticket), point_start);
    if (!l->target->blocks_progress)
        return point;
    Value *earlier_trees = build_binary_int(b, OP_MUL, point, chain->trees);
    chain->next_tree =
        build_binary_int(b, OP_ADD, build_binary(b, OP_MUL, earlier_trees, chain->tree_words), TICKET_WORDS);
    return point;
}

static Type bits_type(Type type) {
    if (!type_is_float(type))
        return type;
    return type_bytes(type) == 8 ? TYPE_U64 : type_bytes(type) == 4 ? TYPE_U32 : TYPE_U16;
}

static ValueList split_into_words(Lowering *l, const TileList *step) {
    Builder *b = &l->b;
    ValueList values = tiles_flatten(l, NULL, step), words = {0};
    VEC_FOR(value, &values) {
        Type type = (*value)->type;
        Value *bits = build_cast(b, TYPE_U64, build_elementwise(b, OP_BITCAST, bits_type(type), value));
        for (int64_t k = 0; k < pieces_of(type); k++) {
            Value *piece = build_binary_int(b, OP_AND, build_binary_int(b, OP_SHR, bits, k * PIECE_BITS), UINT32_MAX);
            VEC_PUSH(l->arena, &words, build_binary_int(b, OP_OR, piece, (int64_t)1 << PIECE_BITS));
        }
    }
    return words;
}

static TileList join_words(Lowering *l, const TileList *words, const TileList *shapes) {
    Builder *b = &l->b;
    ValueList values = tiles_flatten(l, NULL, shapes);
    const Tile *word = words->items;
    VEC_FOR(value, &values) {
        Type type = (*value)->type;
        Value *bits = build_binary_int(b, OP_AND, word++->slots[0], UINT32_MAX);
        if (pieces_of(type) == 2)
            bits = build_binary(b, OP_OR, bits, build_binary_int(b, OP_SHL, word++->slots[0], PIECE_BITS));
        bits = build_cast(b, bits_type(type), bits);
        *value = build_elementwise(b, OP_BITCAST, type, &bits);
    }
    return tiles_refill(l, shapes, values.items);
}

/* One level of the trees, as a lane of the block's first warp sees it. Each piece of a step has a tree of its own. */
typedef struct {
    Value *digit;       // Of the tile's number, an i32.
    Value *own;         // The entry of the group that holds this tile, in the first tree.
    Value *sibling;     // That of the earlier group which this lane reads,
    Value *has_sibling; // if there is one.
    TileList words;     // What it has read there.
} Level;

static Value *in_tree(Lowering *l, Value *entry, int piece) {
    return build_binary(&l->b, OP_ADD, entry, build_binary_int(&l->b, OP_MUL, l->chain->tree_words, piece));
}

/* Reads those of the level's words again that were not yet written, and returns whether any still is not. */
static Value *poll(Lowering *l, Level *level) {
    Builder *b = &l->b;
    Value *lacks_any = const_bool(b->fn, false), *nothing = const_int(b->fn, TYPE_U64, 0);
    for (int piece = 0; piece < level->words.count; piece++) {
        Value *word = level->words.items[piece].slots[0];
        Value *lacks = build_binary(b, OP_AND, level->has_sibling, build_binary(b, OP_EQ, word, nothing));
        word =
            build_binary(b, OP_OR, word, update_word(l, MONOID_OR, lacks, in_tree(l, level->sibling, piece), nothing));
        level->words.items[piece] = tile_scalar(l, word);
        lacks_any = build_binary(b, OP_OR, lacks_any, build_binary(b, OP_EQ, word, nothing));
    }
    return build_binary(b, OP_AND, lacks_any, level->has_sibling);
}

static void open_levels(Lowering *l, Level *levels, int pieces) {
    Builder *b = &l->b;
    Value *start = l->chain->next_tree;
    for (int k = 0; k < LEVELS; k++) {
        Value *group = build_binary_int(b, OP_SHR, l->chain->tile, (int64_t)k * digit_bits(l));
        Level *level = &levels[k];
        *level = (Level){.digit = build_binary_int(b, OP_AND, build_cast(b, TYPE_I32, group), l->target->lanes - 1)};
        level->own = build_binary(b, OP_ADD, start, group);
        Value *distance = build_cast(b, TYPE_I64, build_binary(b, OP_SUB, l->thread, level->digit));
        level->sibling = build_binary(b, OP_ADD, level->own, distance);
        level->has_sibling = build_binary(b, OP_LT, l->thread, level->digit);
        for (int piece = 0; piece < pieces; piece++)
            VEC_PUSH(l->arena, &level->words, tile_scalar(l, const_int(b->fn, TYPE_U64, 0)));
        start = build_binary(b, OP_ADD, start, count_entries(l, k));
    }
}

static void publish_total(Lowering *l, const Level *level, Value *publishes, const TileList *total) {
    ValueList words = split_into_words(l, total);
    for (int piece = 0; piece < words.count; piece++)
        update_word(l, MONOID_OR, publishes, in_tree(l, level->own, piece), words.items[piece]);
}

/* Waits for the groups before this tile's own, and returns their step. It means nothing if the digit is 0. */
static TileList await_siblings(const Batch *batch, Level *level, const TileList *shapes) {
    Lowering *l = batch->l;
    enter_loop(l, build_while(&l->b), &level->words);
    leave_loop(l, poll(l, level), &level->words);
    Layout warp = {.vector = 1, .spread = l->target->lanes, .spacing = 1, .repeat = 1};
    TileList scanned = step_scan_lanes(batch, join_words(l, &level->words, shapes), warp);
    return tiles_from_place(l, scanned, warp, build_binary_int(&l->b, OP_ADD, level->digit, -1));
}

static TileList walk_levels(const Batch *batch, TileList total, TileList values, int pieces) {
    Lowering *l = batch->l;
    Builder *b = &l->b;
    Level levels[LEVELS];
    open_levels(l, levels, pieces);
    Value *publishes = build_binary_int(b, OP_EQ, l->thread, 0);
    publish_total(l, &levels[0], publishes, &total);
    // A first attempt at every level at once overlaps their latencies.
    for (int k = 0; k < LEVELS; k++)
        poll(l, &levels[k]);
    TileList earlier[LEVELS];
    for (int k = 0; k < LEVELS; k++) {
        earlier[k] = await_siblings(batch, &levels[k], &total);
        if (k + 1 == LEVELS)
            break;
        publishes =
            build_binary(b, OP_AND, publishes, build_binary_int(b, OP_EQ, levels[k].digit, l->target->lanes - 1));
        total = step_compose(batch, earlier[k], total);
        publish_total(l, &levels[k + 1], publishes, &total);
    }
    for (int k = LEVELS - 1; k >= 0; k--) {
        TileList after = step_apply(batch, earlier[k], values);
        values = tiles_select(l, build_binary_int(b, OP_EQ, levels[k].digit, 0), values, after);
    }
    return values;
}

TileList look_back(const Batch *batch, TileList total, TileList values) {
    Lowering *l = batch->l;
    if (!l->target->blocks_progress)
        return scan_totals(batch, total, values);
    int pieces = 0;
    VEC_FOR(tile, &total)
        pieces += pieces_of(tile->slots[0]->type);
    enter_branch(l, build_binary_int(&l->b, OP_LT, l->thread, l->target->lanes));
    TileList found = walk_levels(batch, total, values, pieces);
    leave_branch(l, &found, &values);
    l->chain->next_tree = in_tree(l, l->chain->next_tree, pieces);
    return broadcast(l, found, "carries");
}
