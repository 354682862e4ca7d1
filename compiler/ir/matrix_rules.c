/* The verifier's rules for tensor cores, tensor maps, and warps with different jobs. */
#include "compiler/ir/matrix.h"
#include "compiler/ir/rule_parts.h"
#include "support/numbers.h"

enum { WARP_THREADS = 32, MAX_BLOCK_THREADS = 1024, MIN_REGISTERS = 24, MAX_REGISTERS = 256, REGISTER_STEP = 8 };

static bool takes_multiple(const Op *op, int i, int step, int least, int most) {
    int64_t number = (int64_t)op_operand(op, i)->bits;
    return takes_constant(op, i, least) &&
           ((number <= most && number % step == 0) ||
            op_reject(op, "needs a multiple of %d up to %d as operand %d", step, most, i + 1));
}

static bool multiplies(const Op *op, Type type) {
    return type == TYPE_F16 || type == TYPE_BF16 || type == TYPE_I8 ||
           op_reject(op, "does not multiply %s", type_name(type));
}

/* The fragments' operands end at `first`. */
static bool accumulates(const Op *op, Type element, int first) {
    return gives_count(op, op->operands.count - first) && gives_all(op, accumulator_type(element)) &&
           takes_like(op, first, &op->results);
}

static bool check_mma(const Op *op) {
    int end = A_FRAGMENT_WORDS + B_FRAGMENT_WORDS;
    return has_attr(op, ATTR_ELEMENT) && takes_all(op, 0, end, TYPE_U32) && accumulates(op, mma_type(op), end);
}

static bool moves_matrices(const Op *op, int count) {
    int bytes = type_bytes(operand_type(op, 0));
    return takes_element(op, 0, 2, SPACE_SHARED) && takes(op, 1, TYPE_BOOL) &&
           holds(op, value_is_int(access_predicate(op), true), "needs the predicate true") &&
           holds(op, is_power_of_two(count) && count <= 4 && bytes <= FRAGMENT_WORD_BYTES,
                 "moves 1, 2 or 4 words a lane") &&
           holds(op, bytes == 2 || !op_has_attr(op, ATTR_TRANSPOSED), "transposes only 16-bit elements");
}

static bool fills_word(const Op *op, Type type, int count) {
    return holds(op, type != TYPE_BOOL && count > 1 && count == elements_per_word(type),
                 "needs 2 or 4 numbers that fill a word");
}

static bool is_swizzle(const Op *op, int64_t bytes) {
    return holds(op, bytes == 32 || bytes == 64 || bytes == MAX_SWIZZLE, "needs a swizzle of 32, 64 or 128 bytes");
}

static bool check_tile(const Op *op, int operand) {
    SharedTile tile = wgmma_tile(op, operand);
    return takes_element(op, operand, operand + 1, SPACE_SHARED) && takes(op, operand, wgmma_type(op)) &&
           is_swizzle(op, tile.swizzle) &&
           holds(op, !tile.transposed || wgmma_type(op) != TYPE_I8, "transposes only 16-bit elements") &&
           holds(op, tile.panel_bytes % (SWIZZLE_ROWS * tile.swizzle) == 0, "needs panels of 8 rows or a multiple");
}

static bool check_wgmma(const Op *op) {
    Type type = wgmma_type(op);
    if (!takes(op, WGMMA_ADDS, TYPE_BOOL) || !multiplies(op, type) || !check_tile(op, WGMMA_B))
        return false;
    int end = WGMMA_A + (wgmma_has_fragment(op) ? A_FRAGMENT_WORDS : 2);
    int columns = wgmma_columns(op), step = type == TYPE_I8 ? 2 * MMA_COLUMNS : MMA_COLUMNS;
    if (columns == 0 || columns % step || columns > WGMMA_MAX_COLUMNS)
        return op_reject(op, "cannot make %d columns", columns);
    return accumulates(op, type, end) &&
           (wgmma_has_fragment(op) ? takes_all(op, WGMMA_A, end, TYPE_U32) : check_tile(op, WGMMA_A));
}

static bool gives_back(const Op *op, int first) {
    VEC_FOR(result, &op->results)
        if (type_bytes((*result)->type) != FRAGMENT_WORD_BYTES)
            return op_reject(op, "takes only 32-bit values");
    return gives_count(op, op->operands.count - first) && takes_like(op, first, &op->results);
}

static bool check_tensor_map(const Op *op) {
    const Value *array = tensor_map_array(op);
    int rank = array_rank(array), swizzle = tensor_map_swizzle(op);
    if (!has_count(op, "operand", op->operands.count, 1 + rank) || !gives(op, TYPE_U64) ||
        !holds(op, rank <= MAX_MAP_RANK, "takes 5 axes at most"))
        return false;
    for (int axis = 0; axis < rank; axis++)
        if (!takes_multiple(op, 1 + axis, 1, 1, MAX_BOX_SIZE))
            return false;
    FOR_USES(use, op_result(op, 0))
        if (use->user->kind != OP_TENSOR_LOAD && use->user->kind != OP_TENSOR_STORE)
            return op_reject(use->user, "cannot take a tensor map");
    int64_t row_bytes = tensor_map_box(op, rank - 1) * type_bytes(array->type);
    if (swizzle == 0)
        return holds(op, row_bytes % CHUNK_BYTES == 0, "needs a box whose rows are a multiple of 16 bytes");
    return is_swizzle(op, swizzle) &&
           holds(op, row_bytes == swizzle, "needs a box whose rows are as long as its swizzle");
}

static bool check_tensor_copy(const Op *op) {
    const Op *map = value_def(op_operand(op, TENSOR_MAP_OPERAND), OP_TENSOR_MAP);
    if (!map)
        return op_reject(op, "needs a tensor map as operand %d", TENSOR_MAP_OPERAND + 1);
    bool loads = op->kind == OP_TENSOR_LOAD;
    int end = TENSOR_COORDINATES + tensor_map_rank(map);
    return has_count(op, "operand", op->operands.count, loads ? end + 2 : end) && check_async_access(op) &&
           takes(op, 0, tensor_map_array(map)->type) && takes_all(op, TENSOR_COORDINATES, end, TYPE_I32) &&
           (loads ? signals_mbarrier(op) : is_writable(op, tensor_map_array(map)));
}

/* ptxas drops an elected lane's predicate from a copy. A kernel that predicates its wait too hangs on an H100, which
 * suggests that the other lanes run ahead and issue the copy. */
static bool check_elect(const Op *op) {
    if (!gives(op, TYPE_BOOL))
        return false;
    FOR_USES(use, op_result(op, 0))
        if (use->user->kind == OP_MBARRIER_WAIT)
            return op_reject(use->user, "cannot have an 'elect' as its predicate: let the whole warp wait");
    return true;
}

static bool check_named_barrier(const Op *op) {
    return takes(op, 0, TYPE_I32) &&
           (!value_is_const(op_operand(op, 0)) || takes_multiple(op, 0, 1, 1, NUM_NAMED_BARRIERS - 1)) &&
           takes_multiple(op, 1, WARP_THREADS, WARP_THREADS, MAX_BLOCK_THREADS) && gives_count(op, 0) &&
           holds(op, op_attr(op, ATTR_PHASE, PHASE_BOTH) != PHASE_WAIT, "cannot wait without arriving");
}

bool check_matrix_op(const Op *op) {
    int count = op->operands.count;
    switch (op->kind) {
    case OP_MMA: return check_mma(op);
    case OP_LOAD_MATRIX: return moves_matrices(op, op->results.count) && gives_all(op, TYPE_U32);
    case OP_STORE_MATRIX:
        return moves_matrices(op, count - 3) && takes_all(op, 3, count, TYPE_U32) && gives_count(op, 0);
    case OP_PACK:
        return fills_word(op, operand_type(op, 0), count) && takes_all(op, 1, count, operand_type(op, 0)) &&
               gives(op, TYPE_U32);
    case OP_UNPACK:
        return takes(op, 0, TYPE_U32) && holds(op, op->results.count > 0, "needs results") &&
               fills_word(op, op_result(op, 0)->type, op->results.count) && gives_all(op, op_result(op, 0)->type);
    case OP_WGMMA: return check_wgmma(op);
    case OP_WGMMA_FENCE: return gives_back(op, 0);
    case OP_WGMMA_COMMIT: return gives_count(op, 0);
    case OP_WGMMA_WAIT: return takes_constant(op, 0, 0) && gives_back(op, 1);
    case OP_TENSOR_MAP: return check_tensor_map(op);
    case OP_TENSOR_LOAD:
    case OP_TENSOR_STORE: return check_tensor_copy(op);
    case OP_ELECT: return check_elect(op);
    case OP_NAMED_BARRIER: return check_named_barrier(op);
    case OP_RELEASE_REGISTERS:
    case OP_CLAIM_REGISTERS:
        return takes_multiple(op, 0, REGISTER_STEP, MIN_REGISTERS, MAX_REGISTERS) && gives_count(op, 0);
    default: return op_reject(op, "has no rule in the verifier");
    }
}
