#include "stand_in/races.h"

static bool precedes(const Races *races, Visit visit, int thread) {
    return visit.time < races->group_barrier || visit.thread == thread ||
           (visit.thread / LANES == thread / LANES && visit.time < races->simd_barriers[thread / LANES]);
}

static int touch_byte(const Races *races, History *history, Visit visit, Touch touch) {
    int thread = visit.thread;
    if (!precedes(races, history->write, thread) && !(visit.is_atomic && history->write.is_atomic))
        return history->write.thread;
    if (touch == TOUCH_READ) {
        if (!precedes(races, history->read, thread) && precedes(races, history->other_read, thread))
            history->other_read = history->read;
        history->read = visit;
        return -1;
    }
    history->write = visit;
    if (!precedes(races, history->read, thread))
        return history->read.thread;
    return precedes(races, history->other_read, thread) ? -1 : history->other_read.thread;
}

int races_touch(Races *races, int thread, size_t offset, size_t bytes, Touch touch) {
    Visit visit = {races->now, thread, touch == TOUCH_ATOMIC};
    int rival = -1;
    for (size_t i = 0; i < bytes && rival < 0; i++)
        rival = touch_byte(races, &races->bytes[offset + i], visit, touch);
    return rival;
}
