/* Each access of device or shared memory is one instruction, predicated rather than branched around, so that ptxas can
 * issue many loads before it waits for the first. */
#include "codegen/ptx/instructions.h"
#include "compiler/ir/memory.h"
#include "support/numbers.h"

#include <inttypes.h>

enum {
    SHARED_BASE_ALIGNMENT = 1024,     // The most that any instruction asks.
    MAX_IMMEDIATE_ELEMENTS = 1 << 27, // An address's constant is an i32 count of bytes.
    MAX_SPLIT_DEPTH = 6,
};

/* An offset as `varying + constant`, in its type's wrapping arithmetic. */
typedef struct {
    LLVMValueRef varying;
    uint64_t constant;
} Split;

static Split split_offset(Emitter *e, const Value *offset, int depth) {
    Split whole = {emit_value(e, offset), 0};
    if (value_is_const(offset))
        return (Split){ll_int_like(whole.varying, 0), offset->bits};
    const Op *op = offset->op;
    bool scales = value_def(offset, OP_MUL) && value_is_const(op_operand(op, 1));
    // Of a value of the host's, only the value itself is passed to the launch.
    if (depth == MAX_SPLIT_DEPTH || !(scales || value_def(offset, OP_ADD)) || !op_enclosing(op, OP_LAUNCH))
        return whole;
    Split x = split_offset(e, op_operand(op, 0), depth + 1), y = split_offset(e, op_operand(op, 1), depth + 1);
    uint64_t constant = scales ? x.constant * y.constant : x.constant + y.constant;
    if (constant == 0)
        return whole;
    if (scales)
        return (Split){ll_binary(e, LLVMMul, x.varying, emit_operand(e, op, 1)), constant};
    return (Split){ll_binary(e, LLVMAdd, x.varying, y.varying), constant};
}

/* Accesses that differ only in the constant then share one address register. An i32 offset is widened without its
 * constant. That is exact for a constant that is not negative, unless the sum overflows, which no array allows. */
Address ptx_address(Emitter *e, const Value *array, const Value *offset) {
    Split split = split_offset(e, offset, 0);
    if (split.constant >= MAX_IMMEDIATE_ELEMENTS)
        split = (Split){emit_value(e, offset), 0};
    LLVMTypeRef type = ll_int_type(e, array_space(array) == SPACE_SHARED ? 32 : 64);
    LLVMValueRef start = LLVMBuildPtrToInt(e->builder, emit_value(e, array), type, "");
    LLVMValueRef elements = LLVMBuildIntCast2(e->builder, split.varying, type, true, "");
    int bytes = type_bytes(array->type);
    return (Address){ll_binary(e, LLVMAdd, start, ll_binary_int(e, LLVMMul, elements, bytes)),
                     (int64_t)split.constant * bytes};
}

const char *ptx_address_operand(Asm *a, Address address) {
    return arena_printf(a->text.arena, "[%s+%" PRId64 "]", asm_input(a, address.base), address.bytes);
}

void ptx_shared_scratch(Emitter *e, const Op *op) {
    static const char name[] = "kiln$shared";
    LLVMValueRef memory = LLVMGetNamedGlobal(e->unit->module, name);
    if (!memory) {
        memory =
            LLVMAddGlobalInAddressSpace(e->unit->module, LLVMArrayType2(ll_int_type(e, 8), 0), name, PTX_SHARED_SPACE);
        LLVMSetAlignment(memory, SHARED_BASE_ALIGNMENT);
    }
    LLVMValueRef offset = ll_i32(e, launch_shared_offset(op_result(op, 0)));
    define(e, op_result(op, 0), LLVMConstGEP2(ll_int_type(e, 8), memory, &offset, 1));
}

static const char *width_suffix(int bytes) {
    static const char *const by_log2[] = {".u8", ".u16", ".b32", ".v2.b32", ".v4.b32"};
    return by_log2[log2_i64(bytes)];
}

static Address access_address(Emitter *e, const Op *op) {
    return ptx_address(e, access_array(op), access_index(op, 0));
}

static bool is_shared(const Op *op) { return array_space(access_array(op)) == SPACE_SHARED; }

static LLVMValueRef *load_words(Emitter *e, const Op *op, LLVMValueRef condition, Address from) {
    const Value *array = access_array(op);
    int bytes = op->results.count * type_bytes(array->type), count = (int)cdiv_i64(bytes, WORD_BYTES);
    Asm a = asm_begin(e);
    const char *words[MAX_WORDS] = {0};
    for (int i = 0; i < count; i++)
        words[i] = asm_output(&a, TYPE_U32);
    const char *predicate = asm_predicate(&a, condition), *address = ptx_address_operand(&a, from);
    for (int i = 0; *predicate && i < count; i++)
        asm_line(&a, "mov.b32 %s, 0;", words[i]);
    // ptxas may move a non-coherent load past any store.
    const char *space = is_shared(op) ? ".shared" : array_is_read_only(array) ? ".global.nc" : ".global";
    const char *hint = !is_shared(op) && op_has_attr(op, ATTR_STREAMING) ? ".L1::no_allocate" : "";
    asm_line(&a, "%sld%s%s%s %s, %s;", predicate, space, hint, width_suffix(bytes), asm_vector(&a, words, count),
             address);
    return asm_end(&a, ASM_ORDERED);
}

/* Loads the aligned vectors around the elements, and shifts them down: by two words, by one, and by what is left. */
static void read_unaligned(Emitter *e, const Op *op, LLVMValueRef condition, Address from) {
    enum { VECTOR_BYTES = MAX_WORDS * WORD_BYTES };
    LLVMValueRef start = ll_binary_int(e, LLVMAdd, from.base, from.bytes % VECTOR_BYTES);
    LLVMValueRef skipped = ll_binary_int(e, LLVMAnd, ll_resize(e, start, 32), VECTOR_BYTES - 1), words[2 * MAX_WORDS];
    from = (Address){ll_binary_int(e, LLVMAnd, start, -VECTOR_BYTES), from.bytes & -VECTOR_BYTES};
    for (int half = 0; half < 2; half++, from.bytes += VECTOR_BYTES) {
        const LLVMValueRef *loaded = load_words(e, op, condition, from);
        for (int i = 0; i < MAX_WORDS; i++)
            words[half * MAX_WORDS + i] = loaded[i];
        condition = ll_binary(e, LLVMAnd, condition, ll_compare_int(e, LLVMIntNE, skipped, 0));
    }
    int element_bytes = type_bytes(access_array(op)->type);
    for (int step = 2; step > 0 && step * WORD_BYTES >= element_bytes; step--) {
        LLVMValueRef bit = ll_binary_int(e, LLVMAnd, skipped, (int64_t)step * WORD_BYTES);
        LLVMValueRef moves = ll_compare_int(e, LLVMIntNE, bit, 0);
        for (int i = 0; i < MAX_WORDS + step; i++)
            words[i] = ll_select(e, moves, words[i + step], words[i]);
    }
    for (int i = 0; element_bytes < WORD_BYTES && i < MAX_WORDS; i++) {
        LLVMValueRef operands[] = {words[i + 1], words[i], ll_binary_int(e, LLVMShl, skipped, 3)};
        words[i] = ll_intrinsic_of_types(e, "llvm.fshr", (LLVMTypeRef[]){ll_int_type(e, 32)}, 1, operands, 3);
    }
    ptx_unpack(e, op, words);
}

void ptx_read(Emitter *e, const Op *op) {
    LLVMValueRef condition = emit_value(e, access_predicate(op));
    Address from = access_address(e, op);
    if (op_has_attr(op, ATTR_UNALIGNED))
        read_unaligned(e, op, condition, from);
    else
        ptx_unpack(e, op, load_words(e, op, condition, from));
}

void ptx_warm(Emitter *e, const Op *op) {
    Address address = access_address(e, op);
    Asm a = asm_begin(e);
    const char *predicate = asm_predicate(&a, emit_value(e, access_predicate(op)));
    asm_line(&a, "%sprefetch.global.L2 %s;", predicate, ptx_address_operand(&a, address));
    asm_end(&a, ASM_ORDERED);
}

static void store(Emitter *e, const Op *op, const char *space, Address to, int count) {
    Words packed = ptx_pack(e, op, FIRST_WRITTEN_OPERAND, count);
    Asm a = asm_begin(e);
    const char *predicate = asm_predicate(&a, emit_value(e, access_predicate(op)));
    const char *address = ptx_address_operand(&a, to), *words[MAX_WORDS] = {0};
    for (int i = 0; i < packed.count; i++)
        words[i] = asm_input(&a, packed.items[i]);
    asm_line(&a, "%sst%s%s %s, %s;", predicate, space, width_suffix(count * type_bytes(access_array(op)->type)),
             address, asm_vector(&a, words, packed.count));
    asm_end(&a, ASM_ORDERED);
}

void ptx_write(Emitter *e, const Op *op) {
    store(e, op, is_shared(op) ? ".shared" : ".global", access_address(e, op),
          op->operands.count - FIRST_WRITTEN_OPERAND);
}

Address ptx_remote_address(Emitter *e, Address address, LLVMValueRef rank) {
    Asm a = asm_begin(e);
    const char *remote = asm_output(&a, TYPE_U32);
    const char *own = asm_input(&a, ll_binary_int(e, LLVMAdd, address.base, address.bytes));
    asm_line(&a, "mapa.shared::cluster.u32 %s, %s, %s;", remote, own, asm_input(&a, rank));
    return (Address){asm_end(&a, ASM_PURE)[0], 0};
}

void ptx_send(Emitter *e, const Op *op) {
    Address own = access_address(e, op);
    store(e, op, ".shared::cluster", ptx_remote_address(e, own, emit_operand(e, op, SEND_RANK)), 1);
}
