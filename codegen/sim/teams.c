#include "codegen/sim/teams.h"

#include "codegen/sim/matrix.h"

typedef struct {
    Group group;
    Products products;
    int64_t registers; // Of each thread.
} Warpgroup;

/* Warps are bits, by their place in the block. */
typedef struct {
    uint32_t arrived, waiting;
    int64_t expected; // Threads.
    Release release;
} NamedBarrier;

/* One for each block. */
struct Teams {
    Warpgroup *warpgroups;
    NamedBarrier barriers[NUM_NAMED_BARRIERS];
    uint32_t freed;          // The warps whose barrier has completed, and that have not yet gone on.
    int64_t spare_registers; // Counted for one thread of a warpgroup.
};

static int warpgroups_per_block(const Cluster *c) { return c->launch.threads / WARPGROUP_THREADS; }

static int place_in_block(const Cluster *c, const Warp *warp) {
    return warp->group.threads->index % c->launch.threads / c->target->lanes;
}

bool teams_declare(Cluster *c) {
    c->checked_accumulators = ARENA_ARRAY(&c->run->arena, bool, c->run->fn->num_values);
    c->num_agents += warpgroups_per_block(c) * c->launch.cluster;
    return c->num_agents <= MAX_AGENTS;
}

void teams_start_cluster(Cluster *c) { c->teams = NULL; }

/* Most launches have no teams, so they are formed when first needed. */
static Teams *teams_of(Cluster *c, const Warp *warp) {
    if (!c->teams) {
        int count = warpgroups_per_block(c), agent = c->num_agents;
        c->teams = ARENA_ARRAY(&c->arena, Teams, c->launch.cluster);
        for (int block = 0; block < c->launch.cluster; block++) {
            Warpgroup *warpgroups = c->teams[block].warpgroups = ARENA_ARRAY(&c->arena, Warpgroup, count);
            for (int i = 0; i < count; i++)
                warpgroups[i] = (Warpgroup){
                    .group = {&c->blocks[block].threads[(ptrdiff_t)i * WARPGROUP_THREADS], WARPGROUP_THREADS},
                    .products.agent = --agent,
                    .registers = c->launch.registers};
        }
    }
    return &c->teams[warp->group.threads->block];
}

void teams_end_cluster(Cluster *c) {
    for (int block = 0; c->teams && block < c->launch.cluster; block++)
        for (int i = 0; i < warpgroups_per_block(c); i++) {
            const Pending *work = c->teams[block].warpgroups[i].products.pending;
            if (work)
                run_hazard(c->run, HAZARD_OUT_OF_BOUNDS, work->step->op, "%s ends without a wait for this product",
                           cluster_thread_name(c, work->thread));
        }
}

// ---- Named barriers

static void complete_barrier(Cluster *c, Teams *teams, NamedBarrier *barrier, const Thread *last) {
    const Clocks *past = order_publish(c, &barrier->release, last->index);
    Thread *threads = c->blocks[last->block].threads;
    for (int i = 0; i < c->launch.threads; i++)
        if (barrier->waiting >> i / c->target->lanes & 1)
            order_acquire(c, &threads[i], past);
    teams->freed |= barrier->waiting;
    *barrier = (NamedBarrier){0};
    c->stirred = true;
}

static const char *arrival_problem(const NamedBarrier *barrier, uint32_t warp, int64_t expected) {
    if (barrier->arrived & warp)
        return "a second time before it has completed";
    return barrier->arrived && barrier->expected != expected ? "with another count than those before it" : NULL;
}

static bool pass_named_barrier(Cluster *c, const Warp *warp, const Step *step) {
    Teams *teams = teams_of(c, warp);
    const Thread *first = warp->group.threads;
    int64_t id = thread_operand(first, step, 0), expected = thread_operand(first, step, 1);
    if (id < 1 || id >= NUM_NAMED_BARRIERS) {
        run_hazard(c->run, HAZARD_LIMIT, step->op, "there is no named barrier %d", (int)id);
        return false;
    }
    NamedBarrier *barrier = &teams->barriers[id];
    uint32_t own = 1U << place_in_block(c, warp);
    bool waits = op_attr(step->op, ATTR_PHASE, PHASE_BOTH) == PHASE_BOTH;
    if (!((barrier->waiting | teams->freed) & own)) {
        const char *problem = arrival_problem(barrier, own, expected);
        if (problem)
            run_hazard(c->run, HAZARD_DIVERGENCE, step->op, "%s arrives at barrier %d %s",
                       cluster_thread_name(c, first), (int)id, problem);
        for (int lane = 0; lane < warp->group.count; lane++)
            order_release(c, &barrier->release, first + lane);
        barrier->arrived |= own;
        barrier->waiting |= waits ? own : 0;
        barrier->expected = expected;
        if ((int64_t)__builtin_popcount(barrier->arrived) * c->target->lanes == expected)
            complete_barrier(c, teams, barrier, first);
    }
    teams->freed &= ~own;
    return !(barrier->waiting & own);
}

// ---- Warpgroups

/* NULL if the block ends before it is whole. */
static Warpgroup *warpgroup_of(Cluster *c, const Warp *warp) {
    int index = place_in_block(c, warp) * c->target->lanes / WARPGROUP_THREADS;
    return index < warpgroups_per_block(c) ? &teams_of(c, warp)->warpgroups[index] : NULL;
}

static bool set_registers(Cluster *c, Teams *teams, Warpgroup *warpgroup, const Step *step) {
    int64_t wanted = thread_operand(warpgroup->group.threads, step, 0), more = wanted - warpgroup->registers;
    if (step->kind == OP_CLAIM_REGISTERS ? more < 0 : more > 0)
        run_hazard(c->run, HAZARD_LIMIT, step->op, "'%s' cannot go from %d registers to %d", op_info[step->kind].text,
                   (int)warpgroup->registers, (int)wanted);
    if (more > teams->spare_registers)
        return false;
    teams->spare_registers -= more;
    warpgroup->registers = wanted;
    return true;
}

static bool perform_as_warpgroup(Cluster *c, const Warp *warp, const Step *step) {
    Warpgroup *warpgroup = warpgroup_of(c, warp);
    if (!warpgroup || group_straggler(&warpgroup->group, step))
        return false;
    const Group *group = &warpgroup->group;
    if (step->kind != OP_RELEASE_REGISTERS && step->kind != OP_CLAIM_REGISTERS)
        products_perform(c, &warpgroup->products, group, step, c->checked_accumulators);
    else if (!set_registers(c, teams_of(c, warp), warpgroup, step))
        return false;
    for (Thread *thread = group->threads; thread < group->threads + group->count; thread++)
        thread->step += thread->warp != warp->group.threads->warp;
    return true;
}

// ---- All of them

static bool can_perform(Cluster *c, const Warp *warp, const Step *step) {
    bool on_any_gpu = step->kind == OP_MMA || step->kind == OP_LOAD_MATRIX || step->kind == OP_ELECT ||
                      step->kind == OP_NAMED_BARRIER;
    if (!on_any_gpu && !c->target->has_warpgroups)
        run_hazard(c->run, HAZARD_LIMIT, step->op, "%s has no '%s'", c->target->name, op_info[step->kind].text);
    else if (warp->group.count < c->target->lanes)
        run_hazard(c->run, HAZARD_DIVERGENCE, step->op, "'%s' needs a whole warp", op_info[step->kind].text);
    else
        return true;
    return false;
}

bool teams_perform(Cluster *c, Warp *warp, const Step *step) {
    if (!can_perform(c, warp, step))
        return false;
    switch (step->kind) {
    case OP_MMA: perform_mma(c, &warp->group, step); break;
    case OP_LOAD_MATRIX:
    case OP_STORE_MATRIX: perform_matrix_move(c, &warp->group, step); break;
    case OP_ELECT:
        for (int lane = 0; lane < warp->group.count; lane++)
            warp->group.threads[lane].slots[step->result] = lane == 0;
        break;
    case OP_NAMED_BARRIER: return pass_named_barrier(c, warp, step);
    default: return perform_as_warpgroup(c, warp, step);
    }
    return true;
}

void teams_report_stuck(Cluster *c, const Warp *warp) {
    const Thread *first = warp->group.threads;
    const Step *step = first->step;
    const char *name = cluster_thread_name(c, first);
    const Warpgroup *warpgroup = warpgroup_of(c, warp);
    if (step->kind == OP_NAMED_BARRIER)
        run_hazard(c->run, HAZARD_DIVERGENCE, step->op, "%s waits at barrier %d, where too few threads arrive", name,
                   (int)thread_operand(first, step, 0));
    else if (!warpgroup || group_straggler(&warpgroup->group, step))
        run_hazard(c->run, HAZARD_DIVERGENCE, step->op,
                   "%s waits here for the rest of its warpgroup, which never comes", name);
    else
        run_hazard(c->run, HAZARD_LIMIT, step->op,
                   "%s claims more registers than its block, at %d a thread, has to spare", name, c->launch.registers);
}
