/* The tensor-core ops of a warp, on simdgroup matrices.
 *
 * A fragment of matrix.h is made of 8x8 tiles, in each of which a lane holds two neighbours of one row. So does a lane
 * of a simdgroup matrix, but the bits of its number are in another order:
 *
 *   Kiln's lane    row2 row1 row0 pair1 pair0
 *   Metal's lane   row2 pair1 row1 row0 pair0
 *
 * A kernel with a product therefore renumbers its lanes, and its words are then the matrices' elements as they stand.
 * Only the right factor must be transposed. Apple does not document this layout, so libkiln tests it on the device. */
#include "compiler/ir/matrix.h"
#include "codegen/metal/emitter.h"

static const char lane_functions[] = "static inline int kiln_lane(uint lane) {\n"
                                     "    return (int)((lane & 17) | (lane << 1 & 12) | (lane >> 2 & 2));\n}\n\n"
                                     "static inline ushort metal_lane(int lane) {\n"
                                     "    return (ushort)((lane & 17) | (lane >> 1 & 6) | (lane << 2 & 8));\n}\n\n";

static const char transpose_function[] = "static inline uint transposed_tile(uint word, int lane) {\n"
                                         "    const int from = 8 * (lane & 3) + (lane >> 3), shift = 4 * (lane & 4);\n"
                                         "    const uint first = simd_shuffle(word, metal_lane(from));\n"
                                         "    const uint second = simd_shuffle(word, metal_lane(from + 4));\n"
                                         "    return (first >> shift & 0xffff) | second >> shift << 16;\n}\n\n";

/* Takes the name of the elements' type. */
#define PRODUCT_FUNCTION(T)                                                                                            \
    "static inline float2 " T "_product(uint a, uint b, float2 c) {\n"                                                 \
    "    simdgroup_" T "8x8 left, right;\n"                                                                            \
    "    simdgroup_float8x8 sums;\n"                                                                                   \
    "    reinterpret_cast<thread " T "2 &>(left.thread_elements()) = as_type<" T "2>(a);\n"                            \
    "    reinterpret_cast<thread " T "2 &>(right.thread_elements()) = as_type<" T "2>(b);\n"                           \
    "    reinterpret_cast<thread float2 &>(sums.thread_elements()) = c;\n"                                             \
    "    simdgroup_multiply_accumulate(sums, left, right, sums);\n"                                                    \
    "    return reinterpret_cast<thread float2 &>(sums.thread_elements());\n}\n\n"

static const char half_function[] = PRODUCT_FUNCTION("half"), bfloat_function[] = PRODUCT_FUNCTION("bfloat");

/* Metal has no integer matrices. A half holds any i8, and a float any sum of 16 of their products. */
static const char char_functions[] =
    "static inline uint halves_of(uint bytes) {\n"
    "    return as_type<uint>(half2{half((int8_t)bytes), half((int8_t)(bytes >> 8))});\n}\n\n"
    "static inline uint2 char_product(uint a, uint b, uint2 c, int lane) {\n"
    "    float2 sums = half_product(halves_of(a), transposed_tile(halves_of(b), lane), float2(0));\n"
    "    sums = half_product(halves_of(a >> 16), transposed_tile(halves_of(b >> 16), lane), sums);\n"
    "    return uint2{c.x + (uint)(int)sums.x, c.y + (uint)(int)sums.y};\n}\n\n";

/* Each lane names a row, by its offset. `tile` is the first of the 8 lanes that name this tile's rows. */
static const char row_function[] =
    "static inline uint load_rows(const threadgroup uchar *bytes, int offset, int tile, int lane) {\n"
    "    return ((const threadgroup uint *)(bytes + simd_shuffle(offset, metal_lane(tile + (lane >> 2)))))[lane & 3];\n"
    "}\n\n";

static const char column_function[] =
    "static inline uint load_columns(const threadgroup uchar *bytes, int offset, int tile, int lane) {\n"
    "    const int first = simd_shuffle(offset, metal_lane(tile + 2 * (lane & 3)));\n"
    "    const int second = simd_shuffle(offset, metal_lane(tile + 2 * (lane & 3) + 1));\n"
    "    return (uint)((const threadgroup ushort *)(bytes + first))[lane >> 2] |\n"
    "           (uint)((const threadgroup ushort *)(bytes + second))[lane >> 2] << 16;\n}\n\n";

static void define(Body *b, const char *functions) {
    if (!map_get(&b->helpers->defined, functions))
        text_puts(&b->helpers->text, functions);
    map_put(&b->helpers->defined, functions, b);
}

void metal_define_lanes(Body *b) { define(b, lane_functions); }

/* Whether all that it loads are right factors, which it then loads transposed. */
static bool loads_right_factors(const Op *load) {
    VEC_FOR(result, &load->results)
        FOR_USES(use, *result) {
            const Op *user = use->user;
            if (user->kind != OP_MMA || mma_type(user) == TYPE_I8 ||
                (use != user->operands.items[A_FRAGMENT_WORDS] && use != user->operands.items[A_FRAGMENT_WORDS + 1]))
                return false;
        }
    return true;
}

void metal_load_matrix(Body *b, const Op *op) {
    const Value *array = access_array(op);
    bool by_columns = op_has_attr(op, ATTR_TRANSPOSED) != loads_right_factors(op);
    define(b, by_columns ? column_function : row_function);
    const char *offset = body_snapshot(
        b, TYPE_I32,
        arena_printf(b->arena, "%d * int(%s)", type_bytes(array->type), body_text(b, access_index(op, 0))));
    VEC_FOR(result, &op->results)
        body_line(b, "const uint %s = load_%s((const threadgroup uchar *)%s, %s, %d, lane);", body_name(b, *result),
                  by_columns ? "columns" : "rows", body_text(b, array), offset, 8 * (*result)->index);
}

static const char *right_factor(Body *b, const Op *op, int i) {
    const Value *word = op_operand(op, A_FRAGMENT_WORDS + i);
    const Op *load = value_def(word, OP_LOAD_MATRIX);
    if (mma_type(op) == TYPE_I8 || (load && loads_right_factors(load)))
        return body_text(b, word);
    define(b, transpose_function);
    return body_snapshot(b, TYPE_U32, arena_printf(b->arena, "transposed_tile(%s, lane)", body_text(b, word)));
}

void metal_mma(Body *b, const Op *op) {
    Type type = mma_type(op);
    bool is_integer = type == TYPE_I8;
    define(b, type == TYPE_BF16 ? bfloat_function : half_function);
    if (is_integer) {
        define(b, transpose_function);
        define(b, char_functions);
    }
    const char *element = is_integer ? "char" : type == TYPE_BF16 ? "bfloat" : "half";
    const char *sum = is_integer ? "uint" : "float", *right[B_FRAGMENT_WORDS];
    for (int k = 0; k < B_FRAGMENT_WORDS; k++)
        right[k] = right_factor(b, op, k);
    for (int rows = 0; rows < 2; rows++) {
        const char *first = body_text(b, op_operand(op, first_accumulator(op) + 2 * rows));
        const char *second = body_text(b, op_operand(op, first_accumulator(op) + 2 * rows + 1));
        const char *sums = names_take(&b->names, NULL);
        body_line(b, "%s2 %s = {%s(%s), %s(%s)};", sum, sums, sum, first, sum, second);
        for (int k = 0; k < B_FRAGMENT_WORDS; k++)
            body_line(b, "%s = %s_product(%s, %s, %s%s);", sums, element, body_text(b, op_operand(op, 2 * k + rows)),
                      right[k], sums, is_integer ? ", lane" : "");
        for (int i = 0; i < 2; i++)
            b->spellings[op_result(op, 2 * rows + i)->id] =
                c_atom(arena_printf(b->arena, "%s%s.%c", is_integer ? "(int32_t)" : "", sums, "xy"[i]));
    }
}

// ---- Words

Expression metal_pack(Body *b, const Op *op) {
    int bits = 32 / op->operands.count;
    Text word = {.arena = b->arena};
    for (int i = 0; i < op->operands.count; i++) {
        text_printf(&word, "%s(uint)%s(%s)", i ? " | " : "", bits == 8 ? "uchar" : "ushort",
                    body_text(b, op_operand(op, i)));
        if (i)
            text_printf(&word, " << %d", i * bits);
    }
    return (Expression){word.chars, LEVEL_ANY};
}

void metal_unpack(Body *b, const Op *op) {
    const char *word = body_snapshot(b, TYPE_U32, body_text(b, op_operand(op, 0)));
    VEC_FOR(result, &op->results)
        b->spellings[(*result)->id] = c_atom(arena_printf(b->arena, "(%s)(%s >> %d)", c_type((*result)->type), word,
                                                          (*result)->index * 32 / op->results.count));
}
