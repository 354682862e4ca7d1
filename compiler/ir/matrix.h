/* The operands of the tensor-core ops, and the layouts that they assume. A product is D[m, n] += A[m, k] * B[k, n].
 *
 * Fragments (PTX ISA, "Matrix Fragments for mma.m16n8k16"). A u32 word holds w elements: 2 of 16 bits, or 4 of i8. With
 * g = lane / 4 and t = lane % 4, element j of a lane's word i, and its accumulator i, are
 *
 *   A: m = g + 8 * (i % 2),     k = w * (t + 4 * (i / 2)) + j          4 words
 *   B: n = g,                   k = w * (t + 4 * i) + j                2 words
 *   D: m = g + 8 * (i / 2 % 2), n = 8 * (i / 4) + 2 * t + i % 2        4 accumulators, or N / 2 for a wgmma
 *
 * In a wgmma, each of the warpgroup's 4 warps has the next 16 values of m.
 *
 * Shared tiles. A tile with a swizzle of s bytes has rows of s bytes, and starts at a multiple of 8 * s. A wgmma's
 * offset names its first element as if there were no swizzle, and must be in a row that is a multiple of 8. A row holds
 * one m or n, and runs along k. In a transposed tile a row holds one k, and runs along m or n for one panel of s bytes.
 * So the next 16 k are 32 bytes further, or 16 rows if transposed. Only 16-bit tiles can be transposed. */
#pragma once

#include "compiler/ir/memory.h"

enum {
    WARPGROUP_THREADS = 128,
    MMA_ROWS = 16,
    MMA_COLUMNS = 8,
    MMA_DEPTH_BYTES = 32,
    MMA_ACCUMULATORS = 4,
    WGMMA_ROWS = 64,
    WGMMA_MAX_COLUMNS = 256,
    FRAGMENT_WORD_BYTES = 4,
    A_FRAGMENT_WORDS = 4,
    B_FRAGMENT_WORDS = 2,
    CHUNK_BYTES = 16, // What a swizzle moves as one, and a row of `load_matrix`.
    SWIZZLE_ROWS = 8,
    MAX_SWIZZLE = 128,
    MAX_MAP_RANK = 5,
    MAX_BOX_SIZE = 256,
    NUM_NAMED_BARRIERS = 16,
};

/* Where a byte of shared memory really lies: the number of its 128-byte line is xored into that of its chunk. */
static inline int64_t swizzled_address(int64_t address, int swizzle) {
    return swizzle ? address ^ (address / MAX_SWIZZLE * CHUNK_BYTES & (swizzle - 1)) : address;
}

static inline int elements_per_word(Type type) { return FRAGMENT_WORD_BYTES / type_bytes(type); }
static inline Type accumulator_type(Type element) { return element == TYPE_I8 ? TYPE_I32 : TYPE_F32; }
/* Of an `mma` or a `wgmma`, whose accumulators are its last operands. */
static inline int first_accumulator(const Op *op) { return op->operands.count - op->results.count; }

// ---- mma

typedef enum { ELEMENT_F16, ELEMENT_BF16, ELEMENT_I8 } Element;

static inline Element element_of(Type type) {
    return type == TYPE_F16 ? ELEMENT_F16 : type == TYPE_BF16 ? ELEMENT_BF16 : ELEMENT_I8;
}
static inline Type mma_type(const Op *op) {
    return ((const Type[]){TYPE_F16, TYPE_BF16, TYPE_I8})[op_attr(op, ATTR_ELEMENT, 0)];
}

// ---- wgmma

enum { WGMMA_ADDS, WGMMA_B, WGMMA_B_OFFSET, WGMMA_A, WGMMA_A_OFFSET }; // Operands.

typedef struct {
    int operand; // Its array; the offset follows.
    int swizzle;
    bool transposed;
    int64_t panel_bytes;
} SharedTile;

static inline Type wgmma_type(const Op *op) { return op_operand(op, WGMMA_B)->type; }
static inline int wgmma_columns(const Op *op) { return 2 * op->results.count; }
static inline bool wgmma_has_fragment(const Op *op) { return !value_is_array(op_operand(op, WGMMA_A)); }
/* `operand` is WGMMA_A or WGMMA_B. */
static inline SharedTile wgmma_tile(const Op *op, int operand) {
    AttrKey swizzle = operand == WGMMA_A ? ATTR_A_SWIZZLE : ATTR_B_SWIZZLE;
    AttrKey panel = operand == WGMMA_A ? ATTR_A_PANEL : ATTR_B_PANEL;
    return (SharedTile){operand, (int)op_attr(op, swizzle, MAX_SWIZZLE), op_has_attr(op, panel), op_attr(op, panel, 0)};
}

// ---- Tensor maps
//
// A launch that takes a map needs its array to be empty, in which case no thread may use the map, or else: 16-byte
// aligned, with a last stride of 1, other strides that are multiples of 16 bytes from 0 to below 2^40, and sizes below
// 2^31. The stride of an axis of size 1 does not count. A box starts at a multiple of 16 bytes along the last axis, and
// in shared memory at a multiple of 128 bytes, or where a tile may.

enum { TENSOR_MAP_OPERAND = 3, TENSOR_COORDINATES }; // Of `tensor_load` and `tensor_store`.

static inline const Op *tensor_copy_map(const Op *copy) { return op_operand(copy, TENSOR_MAP_OPERAND)->op; }
static inline Value *tensor_map_array(const Op *map) { return op_operand(map, 0); }
static inline int tensor_map_rank(const Op *map) { return map->operands.count - 1; }
static inline int64_t tensor_map_box(const Op *map, int axis) { return (int64_t)op_operand(map, 1 + axis)->bits; }
static inline int tensor_map_swizzle(const Op *map) { return (int)op_attr(map, ATTR_SWIZZLE, MAX_SWIZZLE); }
