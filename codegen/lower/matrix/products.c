/* A tile's products as instructions: a warpgroup's `wgmma`, or a warp's `load_matrix` and `mma`. compiler/ir/matrix.h
 * has the layouts. A quad's slots are already in the order of both the sums and the left factor's fragments. */
#include "codegen/lower/matrix/block.h"

/* The product of 16 of each warp's rows, 32 bytes deep. */
typedef struct {
    const Product *product;
    int repeat, step;
    Value *const *words; // Of the left factor, or NULL if it is staged.
} Piece;

static int row_repeats(const Block *k) { return layout_slots(loop_layout(k->nest.rows)) / 2; }
static int step_elements(Type type) { return MMA_DEPTH_BYTES / type_bytes(type); }

static int depth_steps(const Contraction *contraction) {
    return loop_tile(contraction->depth) / step_elements(contraction->products.items[0].left.value->type);
}

Value **tile_element(Block *k, Tile tile, const Op *quad, int row_slot, int quad_slot) {
    return &tile.slots[row_slot * tile_stride(k->l, tile.axes, block_depth(k, k->nest.rows)) +
                       quad_slot * tile_stride(k->l, tile.axes, block_depth(k, quad))];
}

/* The unit's accumulator i. */
static Value **accumulator(Block *k, const Contraction *contraction, Tile sums, int repeat, int i) {
    return tile_element(k, sums, contraction->columns, 2 * repeat + i / 2 % 2, i / MMA_ACCUMULATORS * 2 + i % 2);
}

Tile zero_sums(Block *k, const Contraction *contraction) {
    Tile zero = tile_scalar(k->l, const_int(k->b->fn, op_result(contraction->op, 0)->type, 0));
    return tile_expand(k->l, zero, block_bit(k, k->nest.rows) | block_bit(k, contraction->columns));
}

/* The mask goes before the cast, where other sums of the same values have it too, and two casts make one word. */
static Tile masked_factor(Block *k, const Contraction *contraction, Value *value) {
    Lowering *l = k->l;
    Value *source = value_def(value, OP_CAST) ? op_operand(value->op, 0) : value;
    Tile keep = operand_tile(l, contraction->op, 0);
    if (!is_zero_where_masked(k, contraction->op, source))
        keep = tile_binary(l, OP_AND, keep, l->axes[block_depth(k, contraction->depth)].mask);
    Tile kept = tile_select(l, keep, tile_of(l, source), tile_scalar(l, const_int(k->b->fn, source->type, 0)));
    return tile_apply(l, OP_CAST, value->type, (Tile[3]){kept});
}

Value *pack_word(Block *k, Tile tile, const Op *quad, int row_slot, int word) {
    Value *elements[FRAGMENT_WORD_BYTES];
    int count = elements_per_word(tile.slots[0]->type);
    for (int i = 0; i < count; i++)
        elements[i] = *tile_element(k, tile, quad, row_slot, word * count + i);
    return build_value(k->b, OP_PACK, TYPE_U32, elements, count);
}

ValueList pack_fragments(Block *k, const Contraction *contraction) {
    ValueList words = {0};
    VEC_FOR(product, &contraction->products) {
        if (product->left.is_staged)
            continue;
        Tile tile = masked_factor(k, contraction, product->left.value);
        tile = tile_expand(k->l, tile, tile.axes | block_bit(k, k->nest.rows) | block_bit(k, contraction->depth));
        for (int step = 0; step < depth_steps(contraction); step++)
            for (int repeat = 0; repeat < row_repeats(k); repeat++)
                for (int i = 0; i < A_FRAGMENT_WORDS; i++)
                    VEC_PUSH(k->l->arena, &words,
                             pack_word(k, tile, contraction->depth, 2 * repeat + i % 2, 2 * step + i / 2));
    }
    return words;
}

static Value *stage_of(Block *k, const Sheet *sheet) { return feed_start(k, &k->staging.feeds.items[sheet->feed]); }

// ---- A warpgroup

/* Adds a staged factor's operands. `group_rows` is how far apart the warpgroups' parts lie, if it has rows. */
static void add_shared_tile(Block *k, ValueList *operands, Factor factor, int step, int first, int group_rows) {
    const Sheet *sheet = factor.sheet;
    int width = panel_elements(factor.value->type), depth = step * step_elements(factor.value->type);
    int line = factor.transposed ? depth : first, column = factor.transposed ? first : depth;
    int per_group = factor.transposed ? group_rows / width * sheet_panel_stride(sheet) : group_rows * width;
    Value *start = build_scaled_sum(k->b, k->group, per_group, stage_of(k, sheet));
    int fixed = sheet->offset + column / width * sheet_panel_stride(sheet) + line * width + column % width;
    VEC_PUSH(k->l->arena, operands, sheet_array(k, sheet));
    VEC_PUSH(k->l->arena, operands, build_binary_int(k->b, OP_ADD, start, fixed));
}

static void mark_transposed(Op *wgmma, AttrKey key, Factor factor) {
    if (factor.transposed)
        op_set_attr(wgmma, key, (int64_t)sheet_panel_stride(factor.sheet) * type_bytes(factor.value->type));
}

static void build_wgmma(Block *k, const Contraction *contraction, Piece piece, bool adds, Tile sums) {
    const Product *product = piece.product;
    Arena *arena = k->l->arena;
    ValueList operands = {0};
    VEC_PUSH(arena, &operands, const_bool(k->b->fn, adds));
    add_shared_tile(k, &operands, product->right, piece.step, 0, 0);
    if (!piece.words)
        add_shared_tile(k, &operands, product->left, piece.step, piece.repeat * nest_warps(&k->nest) * MMA_ROWS,
                        WGMMA_ROWS);
    for (int i = 0; piece.words && i < A_FRAGMENT_WORDS; i++)
        VEC_PUSH(arena, &operands, piece.words[i]);
    int count = loop_tile(contraction->columns) / 2;
    for (int i = 0; i < count; i++)
        VEC_PUSH(arena, &operands, *accumulator(k, contraction, sums, piece.repeat, i));
    Op *wgmma = build_op(k->b, OP_WGMMA, operands.items, operands.count);
    for (int i = 0; i < count; i++)
        *accumulator(k, contraction, sums, piece.repeat, i) = op_add_result(wgmma, sums.slots[0]->type);
    mark_transposed(wgmma, ATTR_B_PANEL, product->right);
    mark_transposed(wgmma, ATTR_A_PANEL, product->left);
    if (product->negated)
        op_set_attr(wgmma, ATTR_NEGATED, 1);
}

/* Passes registers through a fence or a wait. */
static void tie(Op *op, Value **values, int count) {
    for (int i = 0; i < count; i++) {
        op_add_operand(op, values[i]);
        values[i] = op_add_result(op, values[i]->type);
    }
}

// ---- A warp

/* Four 8x8 matrices: 16 lines by two chunks from (line, column). With `lines_first` the second is the one below the
 * first; otherwise the one beside it. */
static Op *load_matrices(Block *k, Factor factor, Value *across, int step, bool lines_first) {
    Builder *b = k->b;
    Value *depth = block_i32(k, (int64_t)step * step_elements(factor.value->type));
    Value *low = build_binary_int(b, OP_AND, build_quotient(b, k->lane, SWIZZLE_ROWS), 1);
    Value *high = build_quotient(b, k->lane, 2 * SWIZZLE_ROWS);
    Value *line = build_binary_int(b, OP_AND, k->lane, SWIZZLE_ROWS - 1);
    line = build_scaled_sum(b, lines_first ? low : high, SWIZZLE_ROWS, line);
    line = build_binary(b, OP_ADD, line, factor.transposed ? depth : across);
    Value *column = factor.transposed ? across : depth;
    column = build_scaled_sum(b, lines_first ? high : low, chunk_elements(factor.value->type), column);
    Value *start = stage_of(k, factor.sheet);
    Value *offset = build_binary(b, OP_ADD, start, sheet_offset(k, factor.sheet, line, column));
    Op *load = build_op(b, OP_LOAD_MATRIX, (Value *[]){sheet_array(k, factor.sheet), block_true(k), offset}, 3);
    for (int i = 0; i < A_FRAGMENT_WORDS; i++)
        op_add_result(load, TYPE_U32);
    if (factor.transposed)
        op_set_attr(load, ATTR_TRANSPOSED, 1);
    return load;
}

static Value **left_words(Block *k, Piece piece) {
    const uint32_t sign_bits = 0x80008000;
    Factor left = piece.product->left;
    Value *const *source = piece.words;
    if (!source) {
        Value *first = block_i32(k, (int64_t)piece.repeat * nest_warps(&k->nest) * MMA_ROWS);
        source = load_matrices(k, left, build_scaled_sum(k->b, k->warp, MMA_ROWS, first), piece.step, !left.transposed)
                     ->results.items;
    }
    Value **words = ARENA_ARRAY(k->l->arena, Value *, A_FRAGMENT_WORDS);
    for (int i = 0; i < A_FRAGMENT_WORDS; i++)
        words[i] = build_binary_int(k->b, OP_XOR, source[i], piece.product->negated ? sign_bits : 0);
    return words;
}

static void build_mma(Block *k, const Contraction *contraction, Piece piece, Value *const *right, int first,
                      Tile sums) {
    Op *mma = build_op(k->b, OP_MMA, piece.words, A_FRAGMENT_WORDS);
    op_set_attr(mma, ATTR_ELEMENT, element_of(piece.product->left.value->type));
    for (int i = 0; i < B_FRAGMENT_WORDS; i++)
        op_add_operand(mma, right[i]);
    for (int i = 0; i < MMA_ACCUMULATORS; i++)
        tie(mma, accumulator(k, contraction, sums, piece.repeat, first + i), 1);
}

/* `pieces` are one step's, for each repeat. The right factor's fragments serve them all. */
static void multiply_in_warp(Block *k, const Contraction *contraction, Piece *pieces, Tile sums) {
    Factor right = pieces->product->right;
    for (int repeat = 0; repeat < row_repeats(k); repeat++)
        pieces[repeat].words = left_words(k, pieces[repeat]);
    for (int column = 0; column < loop_tile(contraction->columns); column += 2 * MMA_COLUMNS) {
        Value **words = load_matrices(k, right, block_i32(k, column), pieces->step, right.transposed)->results.items;
        for (int repeat = 0; repeat < row_repeats(k); repeat++) {
            build_mma(k, contraction, pieces[repeat], words, column / 2, sums);
            build_mma(k, contraction, pieces[repeat], words + B_FRAGMENT_WORDS, column / 2 + MMA_ACCUMULATORS, sums);
        }
    }
}

// ---- Both

void add_products(Block *k, const Contraction *contraction, ValueList fragments, Tile *sums) {
    Lowering *l = k->l;
    bool adds = !value_is_const(sums->slots[0]);
    TileList own = {sums, 1, 1};
    *sums = tiles_refill(l, &own, sums->slots).items[0];
    if (k->has_groups) {
        Op *fence = build_op(k->b, OP_WGMMA_FENCE, NULL, 0);
        tie(fence, sums->slots, adds ? tile_size(l, sums->axes) : 0);
        tie(fence, fragments.items, fragments.count);
    }
    Value **words = fragments.items;
    Piece *pieces = ARENA_ARRAY(l->arena, Piece, row_repeats(k));
    VEC_FOR(product, &contraction->products)
        for (int step = 0; step < depth_steps(contraction); step++, adds = true) {
            for (int repeat = 0; repeat < row_repeats(k); repeat++) {
                pieces[repeat] = (Piece){product, repeat, step, product->left.is_staged ? NULL : words};
                words += product->left.is_staged ? 0 : A_FRAGMENT_WORDS;
                if (k->has_groups)
                    build_wgmma(k, contraction, pieces[repeat], adds, *sums);
            }
            if (!k->has_groups)
                multiply_in_warp(k, contraction, pieces, *sums);
        }
}

void launch_flight(Block *k, Flight flight) {
    if (!k->has_groups) {
        release_feeds(k, flight.user);
        return;
    }
    build_op(k->b, OP_WGMMA_COMMIT, NULL, 0);
    VEC_PUSH(k->l->arena, &k->flights, flight);
}

void land_flights(Block *k, int count) {
    if (count == 0)
        return;
    Op *wait = build_with_int(k, OP_WGMMA_WAIT, k->flights.count - count);
    for (; count > 0; count--) {
        Flight flight = *k->flights.items++;
        k->flights.count--;
        k->flights.capacity--;
        VEC_FOR(result, &flight.user->results) {
            Tile sums = flight.sums[(*result)->index];
            tie(wait, sums.slots, tile_size(k->l, sums.axes));
            tile_bind(k->l, *result, sums);
        }
        release_feeds(k, flight.user);
    }
}
