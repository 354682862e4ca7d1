/* Copies of boxes. A copy holds its source until it has read it, so the bytes can be gathered as it starts. */
#include "codegen/sim/matrix.h"
#include "codegen/sim/mbarrier.h"
#include "support/numbers.h"

#include <inttypes.h>

enum { BOX_ALIGNMENT = 128, STRIDE_BITS = 40 };

static Array *mapped_array(const Cluster *c, const Op *map) { return c->run->arrays[tensor_map_array(map)->id]; }

static const char *map_problem(const Array *array) {
    if (array->extent == 0)
        return NULL;
    if ((uintptr_t)array->data % CHUNK_BYTES)
        return "its address is not a multiple of 16";
    for (int axis = 0; axis < array->rank; axis++) {
        if (array->sizes[axis] > INT32_MAX)
            return "an axis is too long";
        if (array->sizes[axis] == 1)
            continue;
        int64_t bytes = array->strides[axis] * array->element_bytes;
        if (axis == array->rank - 1 && array->strides[axis] != 1)
            return "its last stride is not 1";
        if (axis < array->rank - 1 && ((uint64_t)bytes >> STRIDE_BITS || bytes % CHUNK_BYTES))
            return "a stride is negative, too long, or not a multiple of 16 bytes";
    }
    return NULL;
}

void check_tensor_maps(Cluster *c) {
    VEC_FOR(map, &c->launch.maps) {
        const Array *array = mapped_array(c, *map);
        const char *problem = map_problem(array);
        if (problem)
            run_hazard(c->run, HAZARD_MISALIGNED, *map, "%s cannot have a tensor map: %s", array_name(array), problem);
    }
}

typedef struct {
    const Op *map;
    Array *array;
    int64_t corner[MAX_MAP_RANK];
    int64_t num_rows, row_elements;
    Place shared;
} Box;

static const char *box_problem(const Box *box, const Step *step, int64_t shared_address) {
    int swizzle = tensor_map_swizzle(box->map), rank = box->array->rank;
    if (box->array->extent == 0)
        return "of an empty array";
    if (shared_address % (swizzle ? SWIZZLE_ROWS * swizzle : BOX_ALIGNMENT))
        return "that is misaligned in shared memory";
    if (box->corner[rank - 1] * box->array->element_bytes % CHUNK_BYTES)
        return "that does not start at a multiple of 16 bytes along the last axis";
    for (int axis = 0; axis < rank && step->kind == OP_TENSOR_STORE; axis++)
        if (box->corner[axis] < 0)
            return "to a negative coordinate";
    return NULL;
}

static bool locate_box(Cluster *c, const Thread *thread, const Step *step, int block, Box *box) {
    const Op *map = tensor_copy_map(step->op);
    int rank = tensor_map_rank(map);
    *box = (Box){map, mapped_array(c, map), .num_rows = 1, .row_elements = tensor_map_box(map, rank - 1)};
    for (int axis = 0; axis < rank; axis++) {
        box->corner[axis] = thread_operand(thread, step, TENSOR_COORDINATES + axis);
        box->num_rows *= axis < rank - 1 ? tensor_map_box(map, axis) : 1;
    }
    Wanted wanted = {0, OFFSET_OPERAND, box->num_rows * box->row_elements, CHUNK_BYTES, block};
    box->shared = thread_locate(c, thread, step, wanted);
    if (!box->shared.array)
        return false;
    int64_t address = launch_shared_offset(access_array(step->op)) +
                      thread_operand(thread, step, OFFSET_OPERAND) * box->array->element_bytes;
    const char *problem = box_problem(box, step, address);
    if (problem)
        run_hazard(c->run, HAZARD_MISALIGNED, step->op, "%s copies a box %s", cluster_thread_name(c, thread), problem);
    return !problem;
}

/* The elements of a row of the box that are inside the array. `skipped` others come before them. */
static Place row_in_array(const Box *box, int64_t row, int64_t *skipped) {
    Array *array = box->array;
    int last = array->rank - 1;
    int64_t first = max_i64(box->corner[last], 0),
            end = min_i64(box->corner[last] + box->row_elements, array->sizes[last]);
    Place place = {array, first, max_i64(end - first, 0)};
    *skipped = first - box->corner[last];
    for (int axis = last - 1; axis >= 0; axis--) {
        int64_t size = tensor_map_box(box->map, axis), index = box->corner[axis] + row % size;
        if (index < 0 || index >= array->sizes[axis])
            return (Place){0};
        place.offset += index * array->strides[axis];
        row /= size;
    }
    return place;
}

/* Where an element of the box is, in bytes from the box's start in shared memory. */
static int64_t shared_byte(const Box *box, int64_t element) {
    return swizzled_address(element * box->array->element_bytes, tensor_map_swizzle(box->map));
}

static void load_box(Cluster *c, Pending *work, const Box *box) {
    size_t bytes = (size_t)box->array->element_bytes;
    char *contents = arena_alloc(&c->arena, (size_t)box->shared.count * bytes);
    for (int64_t row = 0, skipped; row < box->num_rows; row++) {
        Place from = row_in_array(box, row, &skipped);
        if (from.count)
            pending_reads(c, work, from);
        for (int64_t i = 0; i < from.count; i++)
            memcpy(contents + shared_byte(box, row * box->row_elements + skipped + i),
                   array_address(from.array, from.offset + i), bytes);
    }
    pending_writes(c, work, box->shared, contents);
}

static void store_box(Cluster *c, Pending *work, const Box *box) {
    size_t bytes = (size_t)box->array->element_bytes;
    const char *shared = array_address(box->shared.array, box->shared.offset);
    for (int64_t row = 0, skipped; row < box->num_rows; row++) {
        Place to = row_in_array(box, row, &skipped);
        if (to.count == 0)
            continue;
        int64_t first = row * box->row_elements;
        char *contents = arena_alloc(&c->arena, (size_t)to.count * bytes);
        for (int64_t i = 0; i < to.count; i++)
            memcpy(contents + (size_t)i * bytes, shared + shared_byte(box, first + i), bytes);
        // What lies outside the array goes nowhere, so nothing need have written it.
        for (int64_t i = 0, chunk = CHUNK_BYTES / (int64_t)bytes; i < to.count; i += chunk)
            pending_reads(c, work,
                          (Place){box->shared.array, box->shared.offset + shared_byte(box, first + i) / (int64_t)bytes,
                                  min_i64(chunk, to.count - i)});
        pending_writes(c, work, to, contents);
    }
}

static void copy_box(Cluster *c, Thread *thread, const Step *step, int block) {
    Box box;
    if (!locate_box(c, thread, step, block, &box))
        return;
    Pending *work = pending_start(c, thread, step);
    if (step->kind == OP_TENSOR_STORE) {
        store_box(c, work, &box);
        pending_enqueue(work, QUEUE_BULK);
        return;
    }
    int operand = signalled_operand(step->op);
    Mbarrier *barrier = mbarrier_find(c, thread, step, operand, operand + 1, block);
    if (!barrier)
        return;
    load_box(c, work, &box);
    mbarrier_attach(c, barrier, work);
}

/* A multicast reads device memory once. */
void start_tensor_copy(Cluster *c, Thread *thread, const Step *step) {
    SimStats before = *c->stats;
    for (Reach blocks = thread_reach(c, thread, step); blocks.first < blocks.end; blocks.first++) {
        *c->stats = before;
        copy_box(c, thread, step, blocks.first);
    }
}
