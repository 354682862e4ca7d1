#include "codegen/ptx/instructions.h"

/* Of a value of the host's, only the value itself is passed to the launch. */
static const Value *f32_source(const Value *value) {
    const Op *cast = value_def(value, OP_CAST);
    return cast && op_enclosing(cast, OP_LAUNCH) && op_operand(cast, 0)->type == TYPE_F32 ? op_operand(cast, 0) : NULL;
}

/* One instruction rounds two f32s and packs them. NULL if the values are not two such roundings. */
static LLVMValueRef round_pair(Emitter *e, const Value *low, const Value *high) {
    if ((low->type != TYPE_F16 && low->type != TYPE_BF16) || !f32_source(low) || !f32_source(high))
        return NULL;
    LLVMValueRef sources[] = {emit_value(e, f32_source(high)), emit_value(e, f32_source(low))};
    const char *name = low->type == TYPE_F16 ? "llvm.nvvm.ff2f16x2.rn" : "llvm.nvvm.ff2bf16x2.rn";
    return LLVMBuildBitCast(e->builder, ll_intrinsic(e, name, sources, 2), ll_int_type(e, 32), "");
}

static LLVMValueRef operand_bits(Emitter *e, const Op *op, int i) {
    return emit_to_bits(e, op_operand(op, i)->type, emit_operand(e, op, i));
}

static LLVMValueRef pack_word(Emitter *e, const Op *op, int first, int count) {
    LLVMValueRef word = count == 2 ? round_pair(e, op_operand(op, first), op_operand(op, first + 1)) : NULL;
    if (word)
        return word;
    int64_t width = 8 * (int64_t)type_bytes(op_operand(op, first)->type);
    word = ll_i32(e, 0);
    for (int i = 0; i < count; i++) {
        LLVMValueRef part = ll_resize(e, operand_bits(e, op, first + i), 32);
        word = ll_binary(e, LLVMOr, word, ll_binary_int(e, LLVMShl, part, i * width));
    }
    return word;
}

static LLVMTypeRef word_pair_type(Emitter *e) { return LLVMVectorType(ll_int_type(e, 32), 2); }

Words ptx_pack(Emitter *e, const Op *op, int first, int count) {
    Words words = {0};
    int bytes = type_bytes(op_operand(op, first)->type);
    if (bytes <= WORD_BYTES) {
        int per_word = count * bytes < WORD_BYTES ? count : WORD_BYTES / bytes;
        for (int i = 0; i < count; i += per_word)
            words.items[words.count++] = pack_word(e, op, first + i, per_word);
        return words;
    }
    for (int i = 0; i < count; i++) {
        LLVMValueRef pair = LLVMBuildBitCast(e->builder, emit_operand(e, op, first + i), word_pair_type(e), "");
        for (int half = 0; half < 2; half++)
            words.items[words.count++] = LLVMBuildExtractElement(e->builder, pair, ll_i32(e, half), "");
    }
    return words;
}

static LLVMValueRef element_bits(Emitter *e, const LLVMValueRef *words, int bytes, int index) {
    int start = index * bytes;
    words += start / WORD_BYTES;
    if (bytes <= WORD_BYTES)
        return ll_resize(e, ll_binary_int(e, LLVMLShr, words[0], 8 * (int64_t)(start % WORD_BYTES)), 8 * bytes);
    LLVMValueRef pair = LLVMGetPoison(word_pair_type(e));
    for (int half = 0; half < 2; half++)
        pair = LLVMBuildInsertElement(e->builder, pair, words[half], ll_i32(e, half), "");
    return LLVMBuildBitCast(e->builder, pair, ll_int_type(e, 64), "");
}

void ptx_unpack(Emitter *e, const Op *op, const LLVMValueRef *words) {
    Type type = op_result(op, 0)->type;
    for (int i = 0; i < op->results.count; i++)
        define(e, op_result(op, i), emit_from_bits(e, type, element_bits(e, words, type_bytes(type), i)));
}
