#include "compiler/interp/transfers.h"

#include "compiler/ir/memory.h"

#include <inttypes.h>

typedef struct {
    Array *array;
    int64_t offset;            // Of the window's first element.
    int64_t strides[MAX_RANK]; // Of its sliced axes.
} Side;

struct Flight {
    const Step *dma;
    Side from, to;
    int64_t sizes[MAX_RANK];
    int num_sizes, depth;
    const Array *semaphore;
    Bits slot;
    bool due;
};

typedef void ElementAction(Run *run, const Flight *flight, int64_t from, int64_t to);

static void for_elements(Run *run, const Flight *flight, ElementAction *action, int axis, int64_t from, int64_t to) {
    if (axis == flight->num_sizes) {
        action(run, flight, from, to);
        return;
    }
    for (int64_t i = 0; i < flight->sizes[axis]; i++)
        for_elements(run, flight, action, axis + 1, from + i * flight->from.strides[axis],
                     to + i * flight->to.strides[axis]);
}

/* The accesses count as made when the transfer starts, and the elements are then off limits until it ends. */
static void reserve_element(Run *run, const Flight *flight, int64_t from, int64_t to) {
    if (!run->options.checking)
        return;
    if (flight->from.array->shadow.watched) {
        shadow_touch(run, flight->from.array, from, TOUCH_READ, flight->dma);
        shadow_count_transfer(run, flight->from.array, from, PLANE_LEAVING, flight->dma, +1);
    }
    shadow_touch(run, flight->to.array, to, TOUCH_WRITE, flight->dma);
    shadow_count_transfer(run, flight->to.array, to, PLANE_ARRIVING, flight->dma, +1);
}

static void move_element(Run *run, const Flight *flight, int64_t from, int64_t to) {
    Array *source = flight->from.array, *destination = flight->to.array;
    memmove(array_address(destination, to), array_address(source, from), (size_t)source->element_bytes);
    if (!run->options.checking)
        return;
    if (source->shadow.watched)
        shadow_count_transfer(run, source, from, PLANE_LEAVING, flight->dma, -1);
    shadow_count_transfer(run, destination, to, PLANE_ARRIVING, flight->dma, -1);
}

static Side locate(Run *run, const Flight *flight, const Window *window, const Bits *slots) {
    Side side = {.array = run->arrays[window->array->id]};
    for (int axis = 0, sliced = 0; axis < side.array->rank; axis++) {
        int64_t start = (int64_t)slots[program_slot(run->program, window->starts[axis])], size = 1;
        if (window->sliced_axes >> axis & 1) {
            size = flight->sizes[sliced];
            side.strides[sliced++] = side.array->strides[axis];
        }
        if (start < 0 || size < 0 || start > side.array->sizes[axis] - size) {
            run_hazard(run, HAZARD_OUT_OF_BOUNDS, flight->dma->op,
                       "the slice %" PRId64 " +: %" PRId64 " is outside axis %d of %s, which has size %" PRId64, start,
                       size, axis, array_name(side.array), side.array->sizes[axis]);
            break;
        }
        side.offset += start * side.array->strides[axis];
    }
    return side;
}

void transfers_start(Run *run, Flights *flights, const Step *dma, const Bits *slots, int depth) {
    Transfer transfer = transfer_of(dma->op);
    if (!slots[program_slot(run->program, transfer.predicate)])
        return;
    Flight flight = {.dma = dma,
                     .num_sizes = transfer.num_sizes,
                     .depth = depth,
                     .semaphore = run->arrays[transfer.semaphore->id],
                     .slot = slots[program_slot(run->program, transfer.slot)]};
    for (int i = 0; i < transfer.num_sizes; i++) {
        flight.sizes[i] = (int64_t)slots[program_slot(run->program, transfer.sizes[i])];
        if (flight.sizes[i] == 0)
            return;
    }
    flight.from = locate(run, &flight, &transfer.from, slots);
    flight.to = locate(run, &flight, &transfer.to, slots);
    if (run->stopped)
        return;
    if (run->options.checking)
        for_elements(run, &flight, reserve_element, 0, flight.from.offset, flight.to.offset);
    VEC_PUSH(&run->arena, flights, flight);
}

static void complete_due(Run *run, Flights *flights) {
    int kept = 0;
    VEC_FOR(flight, flights) {
        if (flight->due)
            for_elements(run, flight, move_element, 0, flight->from.offset, flight->to.offset);
        else
            flights->items[kept++] = *flight;
    }
    flights->count = kept;
}

void transfers_wait(Run *run, Flights *flights, const Array *semaphore, Bits slot) {
    VEC_FOR(flight, flights)
        flight->due = flight->semaphore == semaphore && flight->slot == slot;
    complete_due(run, flights);
}

void transfers_end_point(Run *run, Flights *flights, int depth) {
    VEC_FOR(flight, flights)
        flight->due = flight->depth >= depth;
    complete_due(run, flights);
}

void transfers_end_array(Run *run, Flights *flights, const Array *array) {
    VEC_FOR(flight, flights)
        flight->due = flight->semaphore == array || flight->from.array == array || flight->to.array == array;
    complete_due(run, flights);
}
