/* Whether strided arrays share memory, as a question about sums.
 *
 * Count a byte of A upwards from A's lowest, and a byte of B downwards from B's highest. They are one byte when the
 * two distances add up to the gap between those ends: Σ step·k = gap, with one k in 0..most for each axis of either
 * array. The even and the odd elements of an f32[8] give 8·(0..3) + 1·(0..3) for each, and a gap of 31. No sum of
 * 8·(0..6) + 1·(0..6) is 31, so they share nothing.
 *
 * The problem is hard in general. But in views of one dense array each step exceeds most of what the smaller ones can
 * add, so a search from the largest step tries one or two values an axis. */
#include "runtime/array.h"

#include <stdlib.h>

enum { MAX_TERMS = 2 * KILN_MAX_RANK + 2, MAX_TRIES = 1 << 14 };

typedef struct {
    int64_t step, most;
} Term;

/* By rising step. */
typedef struct {
    Term terms[MAX_TERMS];
    int count;
} Sum;

static void add_term(Sum *sum, int64_t step, int64_t most) {
    if (step == 0 || most == 0)
        return;
    int at = sum->count++;
    for (; at > 0 && sum->terms[at - 1].step > step; at--)
        sum->terms[at] = sum->terms[at - 1];
    sum->terms[at] = (Term){step, most};
}

static void add_axes(Sum *sum, const Array *array, int64_t unit) {
    for (int axis = 0; axis < array->rank; axis++)
        if (array->sizes[axis] > 1)
            add_term(sum, llabs(array->strides[axis]) * unit, array->sizes[axis] - 1);
}

/* Joins terms that together reach every multiple of the smaller step. */
static void merge_terms(Sum *sum) {
    int kept = 0;
    for (int i = 0; i < sum->count; i++) {
        Term term = sum->terms[i], *last = kept ? &sum->terms[kept - 1] : NULL;
        if (last && term.step % last->step == 0 && term.step / last->step <= last->most + 1)
            last->most += term.step / last->step * term.most;
        else
            sum->terms[kept++] = term;
    }
    sum->count = kept;
}

static int64_t greatest_sum(const Term *terms, int count) {
    int64_t total = 0;
    for (int i = 0; i < count; i++)
        total += terms[i].step * terms[i].most;
    return total;
}

static int64_t common_divisor(const Term *terms, int count) {
    int64_t divisor = 0;
    for (int i = 0; i < count; i++)
        for (int64_t other = terms[i].step; other;) {
            int64_t rest = divisor % other;
            divisor = other;
            other = rest;
        }
    return divisor;
}

static bool search(const Term *terms, int count, int64_t target, int *tries) {
    if (count == 0 || target <= 0)
        return target == 0;
    // The smallest term is often the bytes of an element, so leave it out of the test for divisibility.
    int64_t divisor = common_divisor(terms + 1, count - 1);
    if (divisor && target % divisor > terms[0].step * terms[0].most)
        return false;
    Term top = terms[count - 1];
    int64_t rest = greatest_sum(terms, count - 1), k = target / top.step < top.most ? target / top.step : top.most;
    for (; k >= 0 && target - k * top.step <= rest && ++*tries < MAX_TRIES; k--)
        if (search(terms, count - 1, target - k * top.step, tries))
            return true;
    return false;
}

static bool reaches(Sum *sum, int64_t target) {
    int tries = 0;
    merge_terms(sum);
    return search(sum->terms, sum->count, target, &tries);
}

static void add_bytes(Sum *sum, const Array *array) {
    add_term(sum, 1, (array->strides ? array->element_bytes : array->bytes) - 1);
    if (array->strides)
        add_axes(sum, array, array->element_bytes);
}

bool kiln_arrays_overlap(const Array *a, const Array *b) {
    uint64_t gap = b->lowest + (uint64_t)b->bytes - 1 - a->lowest;
    if (gap > (uint64_t)(a->bytes + b->bytes - 2))
        return false;
    Sum sum = {0};
    add_bytes(&sum, a);
    add_bytes(&sum, b);
    return reaches(&sum, (int64_t)gap);
}

/* Two elements coincide if 1..most steps along one axis are undone by -most..most steps along those of lesser stride.
 * Shifting each range to start at 0 gives the usual sum. */
bool kiln_array_overlaps_itself(const Array *array) {
    if (!array->strides)
        return false;
    for (int axis = 0; axis < array->rank; axis++)
        if (array->sizes[axis] > 1 && array->strides[axis] == 0)
            return true;
    Sum axes = {0};
    add_axes(&axes, array, 1);
    for (int top = 1; top < axes.count; top++) {
        int64_t target = greatest_sum(axes.terms, top) - axes.terms[top].step;
        if (target < 0)
            continue;
        Sum sum = {0};
        for (int i = 0; i < top; i++)
            add_term(&sum, axes.terms[i].step, 2 * axes.terms[i].most);
        add_term(&sum, axes.terms[top].step, axes.terms[top].most - 1);
        if (reaches(&sum, target))
            return true;
    }
    return false;
}
