/* Tensor cores: a warp's products and matrix moves, and a warpgroup's asynchronous products. */
#include "compiler/ir/matrix.h"
#include "codegen/ptx/instructions.h"

#include <inttypes.h>

/* A matrix descriptor (PTX ISA, "Matrix Descriptor Format") counts in chunks. Its low word has the address and, from
 * bit 16, the distance between panels. Its high word has the distance between groups of 8 rows, and the swizzle. */
enum { ADDRESS_MASK = 0x3FFFF, PANEL_SHIFT = 16, SWIZZLE_SHIFT = 30 };

static const char *element_name(Type type) { return type == TYPE_I8 ? "s8" : type_name(type); }

static const char *sum_name(Type element) { return element == TYPE_I8 ? "s32" : "f32"; }

/* In braces, even if there is one. */
static const char *list(Asm *a, const char *const *names, int count) {
    return count == 1 ? arena_printf(a->text.arena, "{%s}", names[0]) : asm_vector(a, names, count);
}

static const char *inputs(Asm *a, const Op *op, int first, int count) {
    const char *names[MAX_WORDS] = {0};
    for (int i = 0; i < count; i++)
        names[i] = asm_input(a, emit_operand(a->e, op, first + i));
    return list(a, names, count);
}

static const char *outputs(Asm *a, Type type, int count) {
    const char **names = ARENA_ARRAY(a->text.arena, const char *, count);
    for (int i = 0; i < count; i++)
        names[i] = asm_output(a, type);
    return list(a, names, count);
}

static void tie_results(Asm *a, const Op *op) {
    for (int i = 0; i < op->results.count; i++)
        asm_tie(a, i, emit_operand(a->e, op, first_accumulator(op) + i));
}

static void define_results(Asm *a, const Op *op) {
    LLVMValueRef *values = asm_end(a, ASM_COLLECTIVE);
    for (int i = 0; i < op->results.count; i++)
        define(a->e, op_result(op, i), values[i]);
}

// ---- Warps

static void emit_mma(Emitter *e, const Op *op) {
    Type type = mma_type(op);
    Asm a = asm_begin(e);
    const char *sums = outputs(&a, accumulator_type(type), MMA_ACCUMULATORS);
    const char *left = inputs(&a, op, 0, A_FRAGMENT_WORDS), *right = inputs(&a, op, A_FRAGMENT_WORDS, B_FRAGMENT_WORDS);
    asm_line(&a, "mma.sync.aligned.m16n8k%d.row.col.%s.%s.%s.%s %s, %s, %s, %s;", MMA_DEPTH_BYTES / type_bytes(type),
             sum_name(type), element_name(type), element_name(type), sum_name(type), sums, left, right,
             inputs(&a, op, first_accumulator(op), MMA_ACCUMULATORS));
    define_results(&a, op);
}

static void emit_matrix_move(Emitter *e, const Op *op) {
    bool loads = op->kind == OP_LOAD_MATRIX;
    int count = loads ? op->results.count : op->operands.count - FIRST_WRITTEN_OPERAND;
    Asm a = asm_begin(e);
    const char *words = loads ? outputs(&a, TYPE_U32, count) : inputs(&a, op, FIRST_WRITTEN_OPERAND, count);
    const char *row = ptx_element_operand(&a, op, 0, OFFSET_OPERAND);
    asm_line(&a, "%smatrix.sync.aligned.m8n8.x%d%s.shared.b16 %s, %s;", loads ? "ld" : "st", count,
             op_has_attr(op, ATTR_TRANSPOSED) ? ".trans" : "", loads ? words : row, loads ? row : words);
    define_results(&a, op);
}

// ---- Warpgroups

/* Sets the register of this name. Tiles whose offsets differ by a constant share all but one addition. */
static void describe_tile(Asm *a, const Op *op, int operand, const char *name) {
    Emitter *e = a->e;
    SharedTile tile = wgmma_tile(op, operand);
    Address address = ptx_address(e, op_operand(op, operand), op_operand(op, operand + 1));
    LLVMValueRef base = ll_binary_int(e, LLVMAdd, address.base, address.bytes % CHUNK_BYTES);
    LLVMValueRef chunk = ll_binary_int(e, LLVMUDiv, ll_binary_int(e, LLVMAnd, base, ADDRESS_MASK), CHUNK_BYTES);
    int64_t panel_chunks = tile.transposed ? (tile.panel_bytes & ADDRESS_MASK) / CHUNK_BYTES : 1;
    unsigned mode = tile.swizzle == MAX_SWIZZLE ? 1 : tile.swizzle == MAX_SWIZZLE / 2 ? 2 : 3;
    asm_line(a, "add.u32 low, %s, %" PRId64 ";", asm_input(a, chunk),
             address.bytes / CHUNK_BYTES + (panel_chunks << PANEL_SHIFT));
    asm_line(a, "mov.b64 %s, {low, 0x%x};", name,
             mode << SWIZZLE_SHIFT | (unsigned)(SWIZZLE_ROWS * tile.swizzle / CHUNK_BYTES));
}

/* Integer products have neither signs nor transpositions to choose. */
static const char *wgmma_options(Emitter *e, const Op *op) {
    if (wgmma_type(op) == TYPE_I8)
        return "";
    const char *left = wgmma_has_fragment(op) ? "" : wgmma_tile(op, WGMMA_A).transposed ? ", 1" : ", 0";
    // Asked to negate an A that is in registers, ptxas 13.0 may negate its words as integers.
    const char *signs = !op_has_attr(op, ATTR_NEGATED) ? "1, 1" : wgmma_has_fragment(op) ? "1, -1" : "-1, 1";
    return arena_printf(&e->unit->arena, ", %s%s, %d", signs, left, wgmma_tile(op, WGMMA_B).transposed);
}

static void spell_wgmma(Asm *a, const Op *op, const char *sums) {
    Type type = wgmma_type(op);
    const Value *adds = op_operand(op, WGMMA_ADDS);
    const char *left = "left";
    asm_line(a, "{ .reg .b32 low; .reg .b64 left, right;");
    if (wgmma_has_fragment(op))
        left = inputs(a, op, WGMMA_A, A_FRAGMENT_WORDS);
    else
        describe_tile(a, op, WGMMA_A, left);
    describe_tile(a, op, WGMMA_B, "right");
    const char *scale = !value_is_const(adds) ? asm_input(a, emit_value(a->e, adds)) : adds->bits ? "1" : "0";
    asm_line(a, "wgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s %s, %s, right, %s%s; }", wgmma_columns(op),
             MMA_DEPTH_BYTES / type_bytes(type), sum_name(type), element_name(type), element_name(type), sums, left,
             scale, wgmma_options(a->e, op));
}

static bool uses_only_registers(const Op *op) {
    return op_has(op, ELEMENTWISE) || op->kind == OP_PACK ||
           (op->kind == OP_READ && array_space(access_array(op)) == SPACE_LOCAL);
}

/* The wgmma that alone takes this one's sums, if only arithmetic stands between them. */
static const Op *next_in_chain(const Op *op) {
    const Op *next = op->next;
    while (next && uses_only_registers(next))
        next = next->next;
    if (op->kind != OP_WGMMA || !next || next->kind != OP_WGMMA || next->results.count != op->results.count)
        return NULL;
    for (int i = 0; i < op->results.count; i++)
        if (op_operand(next, first_accumulator(next) + i) != op_result(op, i) || !value_has_one_use(op_result(op, i)))
            return NULL;
    return next;
}

static const Op *first_in_chain(const Op *op) {
    const Op *previous = op_operand(op, first_accumulator(op))->op;
    return previous && next_in_chain(previous) == op ? first_in_chain(previous) : op;
}

/* A chain is one statement, made at its end: LLVM's time grows with the square of the statements that tie a sum. */
static void emit_wgmma(Emitter *e, const Op *op) {
    if (next_in_chain(op))
        return;
    const Op *first = first_in_chain(op);
    Asm a = asm_begin(e);
    const char *sums = outputs(&a, accumulator_type(wgmma_type(op)), op->results.count);
    if (!value_is_int(op_operand(first, WGMMA_ADDS), false))
        tie_results(&a, first);
    for (const Op *link = first; link; link = next_in_chain(link))
        spell_wgmma(&a, link, sums);
    define_results(&a, op);
}

/* The values pass through the instruction, since nothing else would keep LLVM from moving their uses past it. */
static void emit_ordering(Emitter *e, const Op *op) {
    Asm a = asm_begin(e);
    VEC_FOR(result, &op->results)
        asm_output(&a, (*result)->type);
    tie_results(&a, op);
    if (op->kind == OP_WGMMA_FENCE)
        asm_line(&a, "wgmma.fence.sync.aligned;");
    else
        asm_line(&a, "wgmma.wait_group.sync.aligned %" PRId64 ";", (int64_t)op_operand(op, 0)->bits);
    define_results(&a, op);
}

bool ptx_matrix(Emitter *e, const Op *op) {
    switch (op->kind) {
    case OP_PACK: define(e, op_result(op, 0), ptx_pack(e, op, 0, op->operands.count).items[0]); break;
    case OP_UNPACK: ptx_unpack(e, op, (LLVMValueRef[]){emit_operand(e, op, 0)}); break;
    case OP_MMA: emit_mma(e, op); break;
    case OP_LOAD_MATRIX:
    case OP_STORE_MATRIX: emit_matrix_move(e, op); break;
    case OP_WGMMA: emit_wgmma(e, op); break;
    case OP_WGMMA_COMMIT: asm_statement(e, "wgmma.commit_group.sync.aligned;", ASM_COLLECTIVE); break;
    case OP_WGMMA_FENCE:
    case OP_WGMMA_WAIT: emit_ordering(e, op); break;
    default: return false;
    }
    return true;
}
