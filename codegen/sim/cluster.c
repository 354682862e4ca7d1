/* What threads do together. A group meets at a collective op once all its threads stand at that very op; when no
 * group can meet and some thread has not ended, the hardware would hang or give garbage. */
#include "codegen/sim/mbarrier.h"
#include "codegen/sim/teams.h"

static Phase phase_of(const Step *step) { return (Phase)op_attr(step->op, ATTR_PHASE, PHASE_BOTH); }

/* Who must stand at the op together. Each warp passes the halves of a split barrier by itself. */
static Scope scope_of(const Step *step) {
    if (step->kind != OP_BARRIER || phase_of(step) != PHASE_BOTH)
        return SCOPE_WARP;
    return (Scope)op_attr(step->op, ATTR_SCOPE, SCOPE_BLOCK);
}

const Thread *group_straggler(const Group *group, const Step *step) {
    for (int i = 0; i < group->count; i++)
        if (group->threads[i].step != step)
            return &group->threads[i];
    return NULL;
}

/* The op of this scope at which the whole group stands, or NULL. */
static const Step *meeting(const Cluster *c, const Group *group, Scope scope) {
    const Step *step = group->threads[0].step;
    bool collective = step->code != STEP_END && op_has(step->op, COLLECTIVE);
    return !c->run->stopped && collective && scope_of(step) == scope && !group_straggler(group, step) ? step : NULL;
}

static void move_on(const Group *group) {
    for (int i = 0; i < group->count; i++)
        group->threads[i].step++;
}

// ---- Warps

static void shuffle(Cluster *c, const Group *warp, const Step *step) {
    for (int lane = 0; lane < warp->count; lane++) {
        Bits *slots = warp->threads[lane].slots;
        Bits source = (slots[step->b] ^ (step->kind == OP_SHUFFLE_XOR ? (Bits)lane : 0)) & (Bits)(c->target->lanes - 1);
        if (source >= (Bits)warp->count) {
            run_hazard(c->run, HAZARD_DIVERGENCE, step->op, "divergent shuffle: %s reads lane %d, which its warp lacks",
                       cluster_thread_name(c, &warp->threads[lane]), (int)source);
            return;
        }
        slots[step->result] = warp->threads[source].slots[step->a];
    }
}

static void arrive(Cluster *c, Warp *warp, const Step *step) {
    if (warp->arrivals++ != warp->waits)
        run_hazard(c->run, HAZARD_DIVERGENCE, step->op, "%s arrives at the cluster's barrier twice without waiting",
                   cluster_thread_name(c, warp->group.threads));
}

/* A warp that has not yet made the arrival for which this one waits, or NULL. */
static const Warp *awaited(const Cluster *c, const Warp *warp) {
    for (int i = 0; i < c->num_warps; i++)
        if (c->warps[i].arrivals <= warp->waits)
            return &c->warps[i];
    return NULL;
}

static bool finish_wait(Cluster *c, Warp *warp) {
    if (awaited(c, warp))
        return false;
    const Thread *first = warp->group.threads;
    c->stats->barriers += first == c->blocks[first->block].threads;
    warp->waits++;
    warp->knows_started = true;
    return true;
}

static bool is_team_work(const Step *step) {
    return step->kind != OP_BARRIER && step->kind != OP_SHUFFLE && step->kind != OP_SHUFFLE_XOR;
}

/* False, with nothing done, if the warp must wait for others. */
static bool perform_as_warp(Cluster *c, Warp *warp, const Step *step) {
    if (is_team_work(step))
        return teams_perform(c, warp, step);
    if (step->kind != OP_BARRIER) {
        shuffle(c, &warp->group, step);
        return true;
    }
    switch (phase_of(step)) {
    case PHASE_BOTH: order_meet(c, &warp->group); break;
    case PHASE_ARRIVE: arrive(c, warp, step); break;
    case PHASE_WAIT: return finish_wait(c, warp);
    }
    return true;
}

/* Each `advance_` runs a group as far as it can go alone, and returns whether any of it met. */
static bool advance_warp(Cluster *c, Warp *warp) {
    for (bool met = false;; met = true) {
        for (int lane = 0; lane < warp->group.count; lane++)
            thread_run(c, &warp->group.threads[lane]);
        const Step *step = meeting(c, &warp->group, SCOPE_WARP);
        if (!step || !perform_as_warp(c, warp, step))
            return met;
        move_on(&warp->group);
    }
}

// ---- Blocks and the cluster

static bool advance_block(Cluster *c, Group *block) {
    for (bool met = false;; met = true) {
        for (int i = block->threads[0].warp; i <= block->threads[block->count - 1].warp; i++)
            met |= advance_warp(c, &c->warps[i]);
        if (!meeting(c, block, SCOPE_BLOCK))
            return met;
        order_meet(c, block);
        c->stats->barriers++;
        move_on(block);
    }
}

static bool advance_cluster(Cluster *c) {
    bool met = false;
    for (int i = 0; i < c->launch.cluster; i++)
        met |= advance_block(c, &c->blocks[i]);
    const Step *step = meeting(c, &c->all, SCOPE_CLUSTER);
    if (!step)
        return met;
    for (Warp *warp = c->warps; warp < c->warps + c->num_warps; warp++) {
        arrive(c, warp, step);
        warp->waits++;
        warp->knows_started = true;
    }
    order_meet(c, &c->all);
    c->unsettled_send = NULL;
    c->stats->barriers += c->launch.cluster;
    move_on(&c->all);
    return true;
}

// ---- When nothing can move

static const Group *group_of(const Cluster *c, const Thread *thread, Scope scope) {
    return scope == SCOPE_WARP    ? &c->warps[thread->warp].group
           : scope == SCOPE_BLOCK ? &c->blocks[thread->block]
                                  : &c->all;
}

static void report_stuck(Cluster *c, const Thread *thread) {
    const Step *step = thread->step;
    const Thread *absent = group_straggler(group_of(c, thread, scope_of(step)), step);
    const Warp *warp = &c->warps[thread->warp];
    if (!absent && is_team_work(step)) {
        teams_report_stuck(c, warp);
        return;
    }
    if (!absent && warp->arrivals == warp->waits) {
        run_hazard(c->run, HAZARD_DIVERGENCE, step->op, "%s waits at the cluster's barrier without having arrived",
                   cluster_thread_name(c, thread));
        return;
    }
    if (!absent)
        absent = awaited(c, warp)->group.threads;
    const char *other = cluster_thread_name(c, absent);
    bool ended = absent->step->code == STEP_END;
    if (run_hazard(c->run, HAZARD_DIVERGENCE, step->op, "divergent %s: %s waits here for %s, which %s",
                   step->kind == OP_SHUFFLE_XOR ? "shuffle" : op_info[step->kind].text, cluster_thread_name(c, thread),
                   other, ended ? "has ended" : "never comes") &&
        !ended)
        run_note(c->run, absent->step->op, "%s waits here", other);
}

/* How likely it is that the others are only waiting for a thread that stands here. */
static int blame(const Step *step) {
    return step->kind == OP_MBARRIER_WAIT ? 1 : step->kind != OP_NAMED_BARRIER && is_team_work(step) ? 2 : 0;
}

static const Thread *first_waiting(const Cluster *c) {
    const Thread *first = NULL;
    for (const Thread *thread = c->all.threads; thread < c->all.threads + c->all.count; thread++) {
        if (thread->step->code != STEP_END && (!first || blame(thread->step) > blame(first->step)))
            first = thread;
    }
    return first;
}

void cluster_run(Cluster *c) {
    const Thread *waiting;
    bool met;
    do {
        c->stirred = false;
        met = advance_cluster(c);
        waiting = first_waiting(c);
    } while ((met || c->stirred) && waiting && !c->run->stopped);
    if (c->run->stopped)
        return;
    if (waiting && waiting->step->kind == OP_MBARRIER_WAIT)
        mbarrier_report_stuck(c, waiting);
    else if (waiting)
        report_stuck(c, waiting);
    else if (c->unsettled_send)
        run_hazard(c->run, HAZARD_OUT_OF_BOUNDS, c->unsettled_send->op,
                   "no cluster barrier follows this send, so the block that receives it may already have ended");
    if (c->run->stopped)
        return;
    mbarriers_end_cluster(c);
    teams_end_cluster(c);
    pending_end_threads(c);
}
