/* What a thread does on its own. */
#include "codegen/sim/matrix.h"

#include <inttypes.h>

Place thread_locate(Cluster *c, const Thread *thread, const Step *step, Wanted wanted) {
    Array *array = c->run->arrays[wanted.operand ? op_operand(step->op, wanted.operand)->id : step->array];
    int64_t offset = thread_operand(thread, step, wanted.offset_operand), count = wanted.count;
    int64_t bytes = count * array->element_bytes, alignment = wanted.alignment ? wanted.alignment : bytes;
    if (!array_holds(array, offset, count)) {
        run_hazard(c->run, HAZARD_OUT_OF_BOUNDS, step->op,
                   "%s touches %" PRId64 " element%s at offset %" PRId64 " of %s, which spans %" PRId64,
                   cluster_thread_name(c, thread), count, count == 1 ? "" : "s", offset, array_name(array),
                   array->extent);
        return (Place){0};
    }
    // Each copy of an on-chip array is taken to be aligned as its first is.
    if ((uintptr_t)array_address(array, offset) & (uintptr_t)(alignment - 1)) {
        run_hazard(c->run, HAZARD_MISALIGNED, step->op,
                   "%s makes an access of %" PRId64 " bytes to %s, whose address is not a multiple of %s",
                   cluster_thread_name(c, thread), bytes, array_element_name(array, offset, &c->run->arena),
                   alignment == bytes ? "that" : arena_printf(&c->run->arena, "%d", wanted.alignment));
        return (Place){0};
    }
    int copy = array->space == SPACE_DEVICE ? 0 : array->space == SPACE_SHARED ? wanted.block : thread->index;
    return (Place){array, offset + array->extent * copy, count};
}

static Place locate(Cluster *c, const Thread *thread, const Step *step, Wanted wanted) {
    wanted.offset_operand = OFFSET_OPERAND;
    Place place = thread_locate(c, thread, step, wanted);
    if (place.array && place.array->space == SPACE_DEVICE) {
        int64_t bytes = place.count * place.array->element_bytes;
        c->stats->global_read_bytes += step->kind == OP_WRITE ? 0 : bytes;
        c->stats->global_write_bytes += step->kind == OP_READ ? 0 : bytes;
    }
    return place;
}

static Place own_place(Cluster *c, const Thread *thread, const Step *step, Wanted wanted) {
    wanted.block = thread->block;
    return thread->slots[step->b] ? locate(c, thread, step, wanted) : (Place){0};
}

/* An unaligned read touches the whole vectors around its elements. */
static void check_cover(Cluster *c, const Thread *thread, const Step *step, Place place) {
    int64_t before =
        (int64_t)((uintptr_t)array_address(place.array, place.offset) / place.array->element_bytes % place.count);
    if (before && !array_holds(place.array, place.offset - before, 2 * place.count))
        run_hazard(c->run, HAZARD_OUT_OF_BOUNDS, step->op, "%s reads a vector around %s that passes the array's end",
                   cluster_thread_name(c, thread), array_element_name(place.array, place.offset, &c->run->arena));
}

static void perform_read(Cluster *c, const Thread *thread, const Step *step) {
    int count = step->op->results.count;
    bool is_unaligned = count > 1 && op_has_attr(step->op, ATTR_UNALIGNED);
    Place place = own_place(c, thread, step, (Wanted){.count = count, .alignment = is_unaligned ? 1 : 0});
    if (place.array && is_unaligned)
        check_cover(c, thread, step, place);
    for (int i = 0; i < count; i++)
        thread->slots[step->result + i] = place.array ? array_read(c->run, place.array, place.offset + i, step) : 0;
}

/* Only its bounds are checked: the read that follows it is what counts as traffic. */
static void perform_warm(Cluster *c, const Thread *thread, const Step *step) {
    if (thread->slots[step->b])
        thread_locate(c, thread, step, (Wanted){.offset_operand = OFFSET_OPERAND, .count = 1});
}

static void perform_write(Cluster *c, const Thread *thread, const Step *step) {
    int count = step->op->operands.count - FIRST_WRITTEN_OPERAND;
    Place place = own_place(c, thread, step, (Wanted){.count = count});
    for (int i = 0; place.array && i < count; i++)
        array_write(c->run, place.array, place.offset + i, step,
                    thread->slots[step->operands[FIRST_WRITTEN_OPERAND + i]]);
}

static void perform_update(Cluster *c, const Thread *thread, const Step *step) {
    Place place = own_place(c, thread, step, (Wanted){.count = 1});
    Bits value = thread->slots[step->operands[FIRST_WRITTEN_OPERAND]];
    thread->slots[step->result] = place.array ? array_update(c->run, place.array, place.offset, step, value) : 0;
}

bool thread_may_send(Cluster *c, const Thread *thread, const Step *step, int rank) {
    bool exists = rank >= 0 && rank < c->launch.cluster;
    if (exists && (rank == thread->block || c->warps[thread->warp].knows_started))
        return true;
    run_hazard(c->run, HAZARD_OUT_OF_BOUNDS, step->op, "%s sends to rank %d of its cluster, which %s",
               cluster_thread_name(c, thread), rank, exists ? "may not have started" : "does not exist");
    return false;
}

Reach thread_reach(Cluster *c, const Thread *thread, const Step *step) {
    if (!op_has_attr(step->op, ATTR_MULTICAST))
        return (Reach){thread->block, thread->block + 1};
    c->unsettled_send = step;
    return (Reach){0,
                   thread_may_send(c, thread, step, (thread->block + 1) % c->launch.cluster) ? c->launch.cluster : 0};
}

static void perform_send(Cluster *c, const Thread *thread, const Step *step) {
    int rank = (int)thread_operand(thread, step, SEND_RANK);
    if (!thread->slots[step->b] || !thread_may_send(c, thread, step, rank))
        return;
    if (rank != thread->block)
        c->unsettled_send = step;
    Place place = locate(c, thread, step, (Wanted){.count = 1, .block = rank});
    if (place.array)
        array_write(c->run, place.array, place.offset, step, thread->slots[step->operands[FIRST_WRITTEN_OPERAND]]);
}

/* False, with nothing done, if the step needs other threads. */
static inline bool perform_alone(Cluster *c, Thread *thread, const Step *step) {
    Bits *slots = thread->slots;
    switch ((OpKind)step->kind) {
    case OP_READ: perform_read(c, thread, step); break;
    case OP_WRITE: perform_write(c, thread, step); break;
    case OP_UPDATE: perform_update(c, thread, step); break;
    case OP_WARM: perform_warm(c, thread, step); break;
    case OP_SEND: perform_send(c, thread, step); break;
    case OP_PACK: perform_pack(thread, step); break;
    case OP_UNPACK: perform_unpack(thread, step); break;
    case OP_THREAD_ID: slots[step->result] = (Bits)(thread - c->blocks[thread->block].threads); break;
    case OP_BLOCK_ID: slots[step->result] = (Bits)c->index; break;
    case OP_CLUSTER_RANK: slots[step->result] = (Bits)thread->block; break;
    case OP_FAULTED: slots[step->result] = c->run->faulted; break;
    case OP_PRINT: run_print(c->run, step, slots); break;
    case OP_SCRATCH: break; // Declared for all threads as the launch begins.
    case OP_CHECK:
        if (!slots[step->a])
            run_fault(c->run, step->op);
        break;
    default: return !op_has(step->op, COLLECTIVE) && async_perform(c, thread, step);
    }
    return true;
}

void thread_run(Cluster *c, Thread *thread) {
    thread_take_turn(c, thread);
    const Step *step = thread->step;
    while (!c->run->stopped) {
        step = program_execute(step, thread->slots, LOOPS_GO_ON);
        if (step->code == STEP_END || !perform_alone(c, thread, step))
            break;
        // The fault that it looks for may be that of a thread which has not yet had a turn.
        if ((step++)->kind == OP_FAULTED && !c->run->faulted) {
            c->stirred = true;
            break;
        }
    }
    thread->step = step;
}
