/* Matrices that lie across the registers of a warp. */
#include "codegen/sim/matrix.h"

enum { LANES = 32, LANES_PER_ROW = 4, MATRIX_ROWS = 8 };

static float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

float element_value(Type type, const void *address) {
    Bits bits = bits_load(type, address);
    return type == TYPE_BF16 ? float_from_bits((uint32_t)bits << 16) : (float)bits_to_double(type, bits);
}

/* Element j of the word that is this operand. */
static float word_element(Type type, const Thread *thread, const Step *step, int operand, int j) {
    return element_value(type, (const char *)&thread->slots[step->operands[operand]] + (ptrdiff_t)j * type_bytes(type));
}

void perform_pack(Thread *thread, const Step *step) {
    Type type = op_operand(step->op, 0)->type;
    char word[FRAGMENT_WORD_BYTES];
    for (int i = 0; i < step->op->operands.count; i++)
        bits_store(type, word + (ptrdiff_t)i * type_bytes(type), thread->slots[step->operands[i]]);
    thread->slots[step->result] = bits_load(TYPE_U32, word);
}

void perform_unpack(Thread *thread, const Step *step) {
    Type type = op_result(step->op, 0)->type;
    for (int i = 0; i < step->op->results.count; i++)
        thread->slots[step->result + i] = bits_wrap(type, thread->slots[step->a] >> 8 * type_bytes(type) * i);
}

// ---- Products

/* The first of the thread's two values of m. */
static int first_row(int thread) { return thread / LANES * MMA_ROWS + thread % LANES / LANES_PER_ROW; }

void gather_a_fragment(Factors *factors, const Group *group, const Step *step, int first) {
    int w = elements_per_word(factors->type);
    for (int t = 0; t < group->count; t++)
        for (int i = 0; i < A_FRAGMENT_WORDS; i++)
            for (int j = 0; j < w; j++)
                factors
                    ->a[first_row(t) + MATRIX_ROWS * (i % 2)][w * (t % LANES_PER_ROW + LANES_PER_ROW * (i / 2)) + j] =
                    word_element(factors->type, &group->threads[t], step, first + i, j);
}

static void gather_b_fragment(Factors *factors, const Group *warp, const Step *step) {
    int w = elements_per_word(factors->type);
    for (int t = 0; t < LANES; t++)
        for (int i = 0; i < B_FRAGMENT_WORDS; i++)
            for (int j = 0; j < w; j++)
                factors->b[w * (t % LANES_PER_ROW + LANES_PER_ROW * i) + j][t / LANES_PER_ROW] =
                    word_element(factors->type, &warp->threads[t], step, A_FRAGMENT_WORDS + i, j);
}

static Bits add_product(Type element, Bits accumulator, float product) {
    if (element == TYPE_I8)
        return bits_wrap(TYPE_I32, accumulator + (Bits)(int64_t)product);
    float sum = float_from_bits((uint32_t)accumulator) + product;
    uint32_t bits;
    memcpy(&bits, &sum, sizeof bits);
    return bits;
}

void multiply(Cluster *c, const Factors *factors, const Group *group, const Step *step, bool adds) {
    int rows = group->count / LANES * MMA_ROWS, columns = 2 * step->op->results.count;
    int depth = MMA_DEPTH_BYTES / type_bytes(factors->type);
    float sign = op_has_attr(step->op, ATTR_NEGATED) ? -1 : 1;
    const int *accumulators = &step->operands[first_accumulator(step->op)];
    for (int m = 0; m < rows; m++) {
        const Thread *owners = &group->threads[m / MMA_ROWS * LANES + m % MATRIX_ROWS * LANES_PER_ROW];
        for (int n = 0; n < columns; n += MMA_COLUMNS) {
            float sums[MMA_COLUMNS] = {0};
            for (int k = 0; k < depth; k++)
                for (int j = 0; j < MMA_COLUMNS; j++)
                    sums[j] += factors->a[m][k] * factors->b[k][n + j];
            for (int j = 0; j < MMA_COLUMNS; j++) {
                Bits *slots = owners[j / 2].slots;
                int i = n / 2 + m % MMA_ROWS / MATRIX_ROWS * 2 + j % 2;
                slots[step->result + i] = add_product(factors->type, adds ? slots[accumulators[i]] : 0, sign * sums[j]);
            }
        }
    }
    c->stats->mma_flops += 2 * (int64_t)rows * columns * depth;
}

void perform_mma(Cluster *c, const Group *warp, const Step *step) {
    Factors factors;
    factors.type = mma_type(step->op);
    gather_a_fragment(&factors, warp, step, 0);
    gather_b_fragment(&factors, warp, step);
    multiply(c, &factors, warp, step, true);
}

// ---- Between registers and shared memory

/* Each element counts as touched by the lane whose register holds it. */
static void move_word(Cluster *c, const Step *step, const Place *rows, const Thread *thread, int lane, int word) {
    Array *array = rows->array;
    bool transposed = op_has_attr(step->op, ATTR_TRANSPOSED);
    int w = elements_per_word(array->type);
    char bytes[FRAGMENT_WORD_BYTES];
    if (step->kind == OP_STORE_MATRIX)
        bits_store(TYPE_U32, bytes, thread->slots[step->operands[FIRST_WRITTEN_OPERAND + word]]);
    for (int j = 0; j < w; j++) {
        int across = lane / LANES_PER_ROW, along = lane % LANES_PER_ROW * w + j;
        int64_t offset = transposed ? rows[along].offset + across : rows[across].offset + along;
        char *element = bytes + (ptrdiff_t)j * array->element_bytes;
        if (step->kind == OP_STORE_MATRIX)
            array_write(c->run, array, offset, step, bits_load(array->type, element));
        else
            bits_store(array->type, element, array_read(c->run, array, offset, step));
    }
    if (step->kind == OP_LOAD_MATRIX)
        thread->slots[step->result + word] = bits_load(TYPE_U32, bytes);
}

void perform_matrix_move(Cluster *c, const Group *warp, const Step *step) {
    int count =
        step->kind == OP_LOAD_MATRIX ? step->op->results.count : step->op->operands.count - FIRST_WRITTEN_OPERAND;
    Wanted row = {.offset_operand = OFFSET_OPERAND,
                  .count = CHUNK_BYTES / type_bytes(access_array(step->op)->type),
                  .block = warp->threads->block};
    for (int word = 0; word < count; word++) {
        Place rows[MATRIX_ROWS];
        for (int i = 0; i < MATRIX_ROWS; i++) {
            rows[i] = thread_locate(c, &warp->threads[word * MATRIX_ROWS + i], step, row);
            if (!rows[i].array)
                return;
        }
        for (int lane = 0; lane < LANES; lane++) {
            thread_take_turn(c, &warp->threads[lane]);
            move_word(c, step, rows, &warp->threads[lane], lane, word);
        }
    }
}
