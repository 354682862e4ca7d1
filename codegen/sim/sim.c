/* Launches: the interpreter runs the host's part, and hands each one here. */
#include "codegen/sim/sim.h"

#include "codegen/sim/matrix.h"
#include "codegen/sim/mbarrier.h"
#include "codegen/sim/teams.h"
#include "compiler/ir/memory.h"
#include "support/numbers.h"

#include <assert.h>
#include <inttypes.h>

/* A launch op, prepared once however often the host reaches it. */
typedef struct {
    Cluster cluster;
    const Program *program;
    VEC(Array *) on_chip;
} Kernel;

typedef struct {
    Run run;
    const Target *target;
    SimStats *stats;
    Map kernels; // By op.
} Simulator;

static void check_limit(Run *run, const Op *launch, int64_t wanted, int64_t least, int64_t most, const char *unit) {
    if (wanted < least || wanted > most)
        run_hazard(run, HAZARD_LIMIT, launch,
                   "the launch has %" PRId64 " %s, but the target takes %" PRId64 " to %" PRId64, wanted, unit, least,
                   most);
}

static void check_limits(Run *run, const Launch *launch, const Target *target) {
    check_limit(run, launch->op, launch->threads, 1, target->max_threads, "threads a block");
    check_limit(run, launch->op, launch->cluster, 1, target->max_cluster, "blocks a cluster");
    check_limit(run, launch->op, launch->shared_bytes, 0, target->max_shared_bytes, "bytes of shared memory a block");
}

static void form_groups(Cluster *c, Arena *arena) {
    int threads = c->launch.threads, lanes = c->target->lanes, warps_per_block = (int)cdiv_i64(threads, lanes);
    c->all.count = threads * c->launch.cluster;
    assert(c->all.count <= MAX_AGENTS);
    c->num_warps = warps_per_block * c->launch.cluster;
    c->all.threads = ARENA_ARRAY(arena, Thread, c->all.count);
    c->blocks = ARENA_ARRAY(arena, Group, c->launch.cluster);
    c->warps = ARENA_ARRAY(arena, Warp, c->num_warps);
    for (int i = c->all.count - 1; i >= 0; i--) {
        Thread *thread = &c->all.threads[i];
        int block = i / threads;
        *thread = (Thread){.index = i, .block = block, .warp = block * warps_per_block + i % threads / lanes};
        Group *warp = &c->warps[thread->warp].group;
        c->blocks[block].threads = warp->threads = thread;
        c->blocks[block].count++;
        warp->count++;
    }
}

static void declare_on_chip(Run *run, Kernel *kernel) {
    const Cluster *c = &kernel->cluster;
    int64_t local_bytes = 0;
    FOR_OPS(op, op_region(c->launch.op, 0)) {
        if (op->kind != OP_SCRATCH)
            continue;
        bool shared = array_space(op_result(op, 0)) == SPACE_SHARED;
        Array *array = array_declare(run, op, &op_operand(op, 0)->bits, shared ? c->launch.cluster : c->all.count);
        if (!array)
            return;
        local_bytes += shared ? 0 : array->extent * array->element_bytes;
        VEC_PUSH(&run->arena, &kernel->on_chip, array);
    }
    check_limit(run, c->launch.op, local_bytes, 0, c->target->max_local_bytes, "bytes of local memory a thread");
}

static Kernel *kernel_prepare(Simulator *sim, const Op *op) {
    Run *run = &sim->run;
    Kernel *kernel = ARENA_NEW(&run->arena, Kernel);
    kernel->cluster = (Cluster){
        .run = run, .target = sim->target, .stats = sim->stats, .launch = launch_describe((Op *)op, &run->arena)};
    check_limits(run, &kernel->cluster.launch, sim->target);
    if (run->stopped)
        return kernel;
    kernel->program = program_compile(op_region(op, 0), &run->arena);
    form_groups(&kernel->cluster, &run->arena);
    declare_on_chip(run, kernel);
    if (!mbarriers_declare(&kernel->cluster) || !teams_declare(&kernel->cluster))
        run_refuse(run, op, "the launch has too many mbarriers to simulate");
    return kernel;
}

/* On-chip memory keeps the last cluster's bytes, as hardware does, but counts as unwritten. */
static void start_cluster(Kernel *kernel, int64_t index) {
    Cluster *c = &kernel->cluster;
    c->index = index;
    c->start = ++c->clock;
    for (Thread *thread = c->all.threads; thread < c->all.threads + c->all.count; thread++) {
        thread->step = kernel->program->steps.items;
        thread->known = NULL;
        thread->queued = NULL;
    }
    mbarriers_start_cluster(c);
    teams_start_cluster(c);
    for (int i = 0; i < c->num_warps; i++)
        c->warps[i] = (Warp){.group = c->warps[i].group};
    VEC_FOR(array, &kernel->on_chip)
        (*array)->shadow.born = moment_of(c->start, 0);
}

/* The host's moments and the launch's lie on one line, so the launch's clock starts where the host's stands. */
static void run_clusters(Run *run, Kernel *kernel, int64_t count) {
    Cluster *c = &kernel->cluster;
    const Program *host = run->program;
    Order host_order = run->order;
    c->launch_start = c->clock = moment_clock(host_order.now) + 1;
    run->program = kernel->program;
    run->order = cluster_order(c);
    for (int64_t index = 0; index < count && !run->stopped; index++) {
        start_cluster(kernel, index);
        cluster_run(c);
        arena_release(&c->arena);
    }
    run->program = host;
    run->order = host_order;
    run->order.now = moment_of(c->clock + 1, 0);
}

static void launch(void *context, const Step *step, const Bits *host_slots) {
    Simulator *sim = context;
    Run *run = &sim->run;
    int64_t count = (int64_t)host_slots[step->a];
    if (count <= 0)
        return;
    Kernel *kernel = map_get(&sim->kernels, step->op);
    if (!kernel) {
        kernel = kernel_prepare(sim, step->op);
        map_put(&sim->kernels, step->op, kernel);
    }
    check_tensor_maps(&kernel->cluster);
    if (run->stopped)
        return;
    const Group *all = &kernel->cluster.all;
    int64_t num_slots = kernel->program->num_slots;
    Bits *slots = pages_create(all->count * num_slots, sizeof(Bits));
    if (!slots) {
        run_refuse(run, step->op, "out of memory: the launch is too large to simulate");
        return;
    }
    for (int i = 0; i < all->count; i++) {
        all->threads[i].slots = slots + i * num_slots;
        program_bind(kernel->program, all->threads[i].slots, run->program, host_slots);
    }
    sim->stats->launches++;
    sim->stats->shared_bytes = max_i64(sim->stats->shared_bytes, kernel->cluster.launch.shared_bytes);
    run_clusters(run, kernel, count);
    pages_destroy(slots, all->count * num_slots, sizeof(Bits));
}

Outcome simulate(const Function *fn, const Target *target, const Argument *arguments, const RunOptions *options,
                 SimStats *stats, Arena *arena) {
    *stats = (SimStats){0};
    if (fn->stage != STAGE_THREAD)
        return (Outcome){.kind = OUTCOME_REFUSED, .span = fn->span, .message = "the simulator runs only thread IR"};
    Simulator sim = {.target = target, .stats = stats, .kernels = {.arena = &sim.run.arena}};
    run_start(&sim.run, fn, arguments, options, arena);
    sim.run.options.checking = true;
    sim.run.options.processors = target->processors;
    run_function(&sim.run, launch, &sim);
    stats->workspace_bytes = sim.run.peak_workspace_bytes;
    return run_finish(&sim.run);
}

void sim_stats_print(Text *out, const SimStats *stats) {
    const struct {
        const char *name;
        int64_t value;
    } figures[] = {
        {"launches", stats->launches},
        {"workspace_bytes", stats->workspace_bytes},
        {"shared_bytes", stats->shared_bytes},
        {"barriers", stats->barriers},
        {"global_read_bytes", stats->global_read_bytes},
        {"global_write_bytes", stats->global_write_bytes},
        {"dma_bytes", stats->dma_bytes},
        {"mma_flops", stats->mma_flops},
    };
    for (int i = 0; i < COUNT_OF(figures); i++)
        text_printf(out, "%s\"%s\": %" PRId64, i ? ", " : "{", figures[i].name, figures[i].value);
    text_puts(out, "}");
}
