#include "compiler/interp/shadow.h"

#include "compiler/interp/array.h"
#include "support/numbers.h"

/* A step whose index is too large to record: a hazard is then reported without its second place. */
enum { UNKNOWN_STEP = (1 << (64 - MOMENT_BITS)) - 1 };

static const char *const verbs[] = {
    [TOUCH_WRITE] = "writes", [TOUCH_READ] = "reads", [TOUCH_UPDATE] = "atomically updates"};

/* One access, while it is checked. */
typedef struct {
    Run *run;
    Array *array;
    int64_t offset;
    Touch touch;
    const Step *step;
} Visit;

static Record recall(const Visit *v, Plane plane) {
    const Record *records = v->array->shadow.planes[plane];
    return records ? records[v->offset - v->array->lowest] : (Record){0};
}

static void remember(const Visit *v, Plane plane, Moment moment) {
    Shadow *shadow = &v->array->shadow;
    if (!shadow->planes[plane])
        shadow->planes[plane] = pages_create(shadow->length, sizeof(Record));
    if (!shadow->planes[plane]) {
        run_refuse(v->run, v->step->op, "out of memory: %s is too large to check for races", array_name(v->array));
        return;
    }
    uint64_t step = (uint64_t)min_i64(v->step - v->run->program->steps.items, UNKNOWN_STEP);
    shadow->planes[plane][v->offset - v->array->lowest] = (Record){moment, step};
}

static inline int separation(const Visit *v, Plane plane) {
    Moment then = recall(v, plane).moment;
    const Order *order = &v->run->order;
    return then < v->array->shadow.born ? 0 : order->separation(order->context, then);
}

static const char *who(const Visit *v, Moment moment) { return v->run->order.describe(v->run->order.context, moment); }

static const char *element(const Visit *v) { return array_element_name(v->array, v->offset, &v->run->arena); }

static const Op *op_of(const Visit *v, Record record) { return v->run->program->steps.items[record.step].op; }

static void report_race(const Visit *v, Plane plane, Touch touch) {
    Record other = recall(v, plane);
    const char *rival = who(v, other.moment);
    if (run_hazard(v->run, HAZARD_RACE, v->step->op, "race on %s: %s %s it and %s %s it, in no fixed order", element(v),
                   who(v, v->run->order.now), verbs[v->touch], rival, verbs[touch]) &&
        other.step != UNKNOWN_STEP)
        run_note(v->run, op_of(v, other), "%s %s it here", rival, verbs[touch]);
}

static inline void check_race(const Visit *v, Plane plane, Touch touch) {
    if (separation(v, plane))
        report_race(v, plane, touch);
}

static inline void check_transfer(const Visit *v, Plane plane) {
    Record transfers = recall(v, plane);
    if (!transfers.moment)
        return;
    if (run_hazard(v->run, HAZARD_TRANSFER, v->step->op, "%s %s %s before the wait for a transfer that %s it",
                   who(v, v->run->order.now), verbs[v->touch], element(v),
                   verbs[plane == PLANE_ARRIVING ? TOUCH_WRITE : TOUCH_READ]) &&
        transfers.step != UNKNOWN_STEP)
        run_note(v->run, op_of(v, transfers), "the transfer starts here");
}

static void check_written(const Visit *v) {
    const Shadow *shadow = &v->array->shadow;
    if (!shadow->starts_unwritten || recall(v, PLANE_WRITE).moment >= shadow->born || v->run->outcome.hazard)
        return;
    if (run_hazard(v->run, HAZARD_UNWRITTEN, v->step->op, "%s %s %s, which nothing has written",
                   who(v, v->run->order.now), verbs[v->touch], element(v)))
        run_note(v->run, v->array->value->op, "%s is declared here, with unspecified contents", array_name(v->array));
}

static void remember_in_pair(const Visit *v, Plane first) {
    int from_first = separation(v, first);
    bool replaces_first = from_first == 0 || from_first < separation(v, first + 1);
    remember(v, replaces_first ? first : first + 1, v->run->order.now);
}

void shadow_touch(Run *run, Array *array, int64_t offset, Touch touch, const Step *step) {
    const Visit v = {run, array, offset, touch, step};
    check_transfer(&v, PLANE_ARRIVING);
    check_race(&v, PLANE_WRITE, TOUCH_WRITE);
    if (touch != TOUCH_READ) {
        check_transfer(&v, PLANE_LEAVING);
        check_race(&v, PLANE_READ, TOUCH_READ);
        check_race(&v, PLANE_SECOND_READ, TOUCH_READ);
    }
    if (touch != TOUCH_UPDATE) {
        check_race(&v, PLANE_UPDATE, TOUCH_UPDATE);
        check_race(&v, PLANE_SECOND_UPDATE, TOUCH_UPDATE);
    }
    if (touch == TOUCH_WRITE) {
        remember(&v, PLANE_WRITE, run->order.now);
    } else {
        check_written(&v);
        remember_in_pair(&v, touch == TOUCH_READ ? PLANE_READ : PLANE_UPDATE);
    }
}

void shadow_count_transfer(Run *run, Array *array, int64_t offset, Plane plane, const Step *dma, int change) {
    const Visit v = {.run = run, .array = array, .offset = offset, .step = dma};
    if (change > 0)
        remember(&v, plane, (Moment)recall(&v, plane).moment + 1);
    else
        array->shadow.planes[plane][offset - array->lowest].moment--;
}

const Step *shadow_last_write(Run *run, Array *array, int64_t offset, Moment *moment) {
    Record write = recall(&(Visit){.array = array, .offset = offset}, PLANE_WRITE);
    *moment = write.moment;
    bool known =
        write.moment >= array->shadow.born && write.step < (uint64_t)min_i64(run->program->steps.count, UNKNOWN_STEP);
    return known ? &run->program->steps.items[write.step] : NULL;
}

void shadow_release(Shadow *shadow) {
    for (int plane = 0; plane < NUM_PLANES; plane++) {
        pages_destroy(shadow->planes[plane], shadow->length, sizeof(Record));
        shadow->planes[plane] = NULL;
    }
}
