/* A block's reads and writes: one element if every lane names the same, one vector if they name neighbours, and
 * otherwise a gather or a scatter. */
#include "codegen/cpu/simd.h"

#include "compiler/ir/memory.h"

typedef enum { PATTERN_SAME, PATTERN_ADJACENT, PATTERN_SCATTERED } Pattern;

/* One element of an access, in every lane. */
typedef struct {
    Pattern pattern;
    LLVMTypeRef element;
    LLVMValueRef address; // A vector of them if scattered.
    LLVMValueRef mask;
} Move;

static Move move_of(Simd *s, const Op *op, int i) {
    Emitter *e = &s->e;
    const Value *array = access_array(op), *offset = access_index(op, 0);
    LaneShape shape = s->shapes[offset->id];
    Move move = {.element = ll_stored_type(e, array->type),
                 .mask = simd_running(s, emit_value(e, access_predicate(op)))};
    move.pattern = shape.kind == LANES_VARYING || (shape.step & ~1) ? PATTERN_SCATTERED
                   : shape.step                                     ? PATTERN_ADJACENT
                                                                    : PATTERN_SAME;
    LLVMValueRef at = move.pattern == PATTERN_SCATTERED ? emit_value(e, offset) : simd_first(s, offset);
    at = ll_binary_int(e, LLVMAdd, at, i);
    move.address = LLVMBuildGEP2(e->builder, move.element, emit_value(e, array), &at, 1, "");
    return move;
}

static LLVMValueRef unaligned(LLVMValueRef access) {
    LLVMSetAlignment(access, 1);
    return access;
}

/* AVX2 and NEON move narrow elements under a mask one at a time, and AMD's processors store all so. It then pays to ask
 * first whether any lane is off. */
static LLVMValueRef is_plain(Simd *s, const Move *move, bool stores) {
    bool is_narrow = LLVMGetTypeKind(move->element) == LLVMIntegerTypeKind && LLVMGetIntTypeWidth(move->element) < 32;
    if (move->pattern != PATTERN_ADJACENT || !(is_narrow || stores))
        return NULL;
    return ll_compare_int(&s->e, LLVMIntEQ, simd_bits(s, move->mask), -1);
}

static LLVMValueRef load_masked(Simd *s, const Move *move) {
    LLVMTypeRef types[] = {simd_type(s, move->element), LLVMTypeOf(move->address)};
    LLVMValueRef args[] = {move->address, move->mask, LLVMConstNull(types[0])};
    const char *name = move->pattern == PATTERN_ADJACENT ? "llvm.masked.load" : "llvm.masked.gather";
    return ll_intrinsic_of_types(&s->e, name, types, COUNT_OF(types), args, COUNT_OF(args));
}

static LLVMValueRef load(Simd *s, const Move *move) {
    Emitter *e = &s->e;
    LLVMValueRef plain = is_plain(s, move, false), whole, part;
    if (move->pattern == PATTERN_SAME) {
        Guard any = guard_begin(e, simd_any(s, move->mask));
        whole = LLVMBuildLoad2(e->builder, move->element, move->address, "");
        guard_end(e, any, &whole, 1);
        return ll_select(e, move->mask, simd_spread(s, whole), LLVMConstNull(simd_type(s, move->element)));
    }
    if (!plain)
        return load_masked(s, move);
    Guard guard = guard_begin(e, plain);
    whole = unaligned(LLVMBuildLoad2(e->builder, simd_type(s, move->element), move->address, ""));
    guard_end(e, guard, &whole, 1);
    guard = guard_begin(e, LLVMBuildNot(e->builder, plain, ""));
    part = load_masked(s, move);
    guard_end(e, guard, &part, 1);
    return ll_select(e, plain, whole, part);
}

/* A prefetch never faults, wherever it points. */
static void fetch_ahead(Emitter *e, LLVMValueRef address, int64_t bytes) {
    enum { FOR_READING = 0, TO_SECOND_LEVEL = 2, DATA = 1 };
    LLVMValueRef distance = LLVMConstInt(ll_int_type(e, 64), (uint64_t)bytes, true);
    LLVMValueRef args[] = {LLVMBuildGEP2(e->builder, ll_int_type(e, 8), address, &distance, 1, ""),
                           ll_i32(e, FOR_READING), ll_i32(e, TO_SECOND_LEVEL), ll_i32(e, DATA)};
    ll_intrinsic_of_types(e, "llvm.prefetch", (LLVMTypeRef[]){LLVMTypeOf(address)}, 1, args, COUNT_OF(args));
}

void simd_read(Simd *s, const Op *op) {
    const Value *array = access_array(op);
    for (int i = 0; i < op->results.count; i++) {
        Move move = move_of(s, op, i);
        LLVMValueRef x = load(s, &move);
        if (op_has_attr(op, ATTR_AHEAD) && move.pattern == PATTERN_ADJACENT)
            fetch_ahead(&s->e, move.address, op_attr(op, ATTR_AHEAD, 0));
        if (array_space(array) != SPACE_DEVICE)
            x = LLVMBuildFreeze(s->e.builder, x, ""); // As emit_read does.
        define(&s->e, op_result(op, i), emit_from_bits(&s->e, array->type, x));
    }
}

/* Of lanes that write one element, the first wins. */
static void store_first(Simd *s, const Move *move, LLVMValueRef x) {
    Emitter *e = &s->e;
    Guard any = guard_begin(e, simd_any(s, move->mask));
    LLVMValueRef args[] = {simd_bits(s, move->mask), LLVMConstNull(ll_int_type(e, 1))};
    LLVMValueRef lane = ll_intrinsic(e, "llvm.cttz", args, COUNT_OF(args));
    LLVMBuildStore(e->builder, LLVMBuildExtractElement(e->builder, x, lane, ""), move->address);
    guard_end(e, any, NULL, 0);
}

static void store(Simd *s, const Move *move, LLVMValueRef x) {
    Emitter *e = &s->e;
    LLVMValueRef plain = is_plain(s, move, true);
    Guard guard = {0};
    if (plain) {
        guard = guard_begin(e, plain);
        unaligned(LLVMBuildStore(e->builder, x, move->address));
        guard_end(e, guard, NULL, 0);
        guard = guard_begin(e, LLVMBuildNot(e->builder, plain, ""));
    }
    LLVMTypeRef types[] = {LLVMTypeOf(x), LLVMTypeOf(move->address)};
    LLVMValueRef args[] = {x, move->address, move->mask};
    const char *name = move->pattern == PATTERN_ADJACENT ? "llvm.masked.store" : "llvm.masked.scatter";
    ll_intrinsic_of_types(e, name, types, COUNT_OF(types), args, COUNT_OF(args));
    guard_end(e, guard, NULL, 0);
}

void simd_write(Simd *s, const Op *op) {
    for (int i = 0; FIRST_WRITTEN_OPERAND + i < op->operands.count; i++) {
        Move move = move_of(s, op, i);
        LLVMValueRef x = simd_value(s, op_operand(op, FIRST_WRITTEN_OPERAND + i));
        x = LLVMBuildZExtOrBitCast(s->e.builder, x, simd_type(s, move.element), "");
        (move.pattern == PATTERN_SAME ? store_first : store)(s, &move, x);
    }
}
