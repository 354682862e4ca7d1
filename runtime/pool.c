/* A launch is a job on a list. Its caller and any idle workers take ranges of its blocks until none is left, so a short
 * launch ends without waiting for a worker to wake, and launches from several threads share the workers. */
#include "runtime/pool.h"

enum {
    WORKER_STACK_BYTES = 16 << 20,
    CALLER_SCRATCH_BYTES = 64 << 10, // A kernel with more stays off its caller's stack, whose size is not ours.
    RANGES_PER_THREAD = 8,           // Enough to even out blocks of unequal cost.
};

typedef struct Job {
    const kiln_kernel *kernel;
    const uint64_t *slots;
    uint64_t blocks, range_blocks;
    uint64_t next_block; // Atomic.
    int wanted, working; // Workers: yet to join, and inside.
    bool drained;        // Every block has been taken.
    struct Job *next;
} Job;

typedef struct {
    pthread_mutex_t membership; // Held around `users`, and while the workers end. Taken before `lock`.
    int users;
    pthread_mutex_t lock;
    pthread_cond_t job_posted, worker_left;
    Job *jobs;
    bool ending;
    int num_workers;
    pthread_t workers[POOL_MAX_THREADS];
} Pool;

static Pool pool;

static void run_ranges(Job *job) {
    for (;;) {
        uint64_t first = __atomic_fetch_add(&job->next_block, job->range_blocks, __ATOMIC_RELAXED);
        if (first >= job->blocks)
            return;
        uint64_t end = job->blocks - first < job->range_blocks ? job->blocks : first + job->range_blocks;
        job->kernel->run(job->slots, (int64_t)first, (int64_t)end);
    }
}

static void *work(void *unused) {
    (void)unused;
    pthread_mutex_lock(&pool.lock);
    while (!pool.ending) {
        Job *job = pool.jobs;
        while (job && (job->drained || job->wanted == 0))
            job = job->next;
        if (!job) {
            pthread_cond_wait(&pool.job_posted, &pool.lock);
            continue;
        }
        job->wanted--;
        job->working++;
        pthread_mutex_unlock(&pool.lock);
        run_ranges(job);
        pthread_mutex_lock(&pool.lock);
        job->drained = true;
        if (--job->working == 0)
            pthread_cond_broadcast(&pool.worker_left);
    }
    pthread_mutex_unlock(&pool.lock);
    return NULL;
}

/* Fewer may start, if the system has no more to give. */
static void start_workers(int count) {
    pthread_attr_t attributes;
    if (pool.num_workers >= count || pthread_attr_init(&attributes))
        return;
    pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
    while (pool.num_workers < count && pthread_create(&pool.workers[pool.num_workers], &attributes, work, NULL) == 0)
        pool.num_workers++;
    pthread_attr_destroy(&attributes);
}

static bool post(Job *job, bool needs_worker) {
    pthread_mutex_lock(&pool.lock);
    start_workers(job->wanted);
    bool posted = pool.num_workers > 0 || !needs_worker;
    if (posted) {
        job->next = pool.jobs;
        pool.jobs = job;
        for (int i = 0; i < job->wanted; i++)
            pthread_cond_signal(&pool.job_posted);
    }
    pthread_mutex_unlock(&pool.lock);
    return posted;
}

static void retire(Job *job, bool drained) {
    pthread_mutex_lock(&pool.lock);
    job->drained |= drained;
    while (!job->drained || job->working)
        pthread_cond_wait(&pool.worker_left, &pool.lock);
    Job **link = &pool.jobs;
    while (*link != job)
        link = &(*link)->next;
    *link = job->next;
    pthread_mutex_unlock(&pool.lock);
}

bool kiln_pool_run(const kiln_kernel *kernel, const uint64_t *slots, int64_t blocks, int threads) {
    bool caller_helps = kernel->scratch_bytes <= CALLER_SCRATCH_BYTES;
    if (threads > blocks)
        threads = (int)blocks;
    if (threads == 1 && caller_helps) {
        kernel->run(slots, 0, blocks);
        return true;
    }
    Job job = {.kernel = kernel,
               .slots = slots,
               .blocks = (uint64_t)blocks,
               .range_blocks = (uint64_t)((blocks - 1) / threads / RANGES_PER_THREAD + 1),
               .wanted = threads - caller_helps};
    if (!post(&job, !caller_helps))
        return false;
    if (caller_helps)
        run_ranges(&job);
    retire(&job, caller_helps);
    return true;
}

/* Also after a fork: the child has none of the other threads, whatever they held. */
static void reset(void) {
    pthread_mutex_init(&pool.membership, NULL);
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.job_posted, NULL);
    pthread_cond_init(&pool.worker_left, NULL);
    pool.jobs = NULL;
    pool.ending = false;
    pool.num_workers = 0;
}

static void initialise(void) {
    reset();
    pthread_atfork(NULL, NULL, reset);
}

void kiln_pool_retain(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialise);
    pthread_mutex_lock(&pool.membership);
    pool.users++;
    pthread_mutex_unlock(&pool.membership);
}

static void end_workers(void) {
    pthread_mutex_lock(&pool.lock);
    pool.ending = true;
    pthread_cond_broadcast(&pool.job_posted);
    pthread_mutex_unlock(&pool.lock);
    while (pool.num_workers > 0)
        pthread_join(pool.workers[--pool.num_workers], NULL);
    pool.ending = false;
}

void kiln_pool_release(void) {
    pthread_mutex_lock(&pool.membership);
    if (--pool.users == 0)
        end_workers();
    pthread_mutex_unlock(&pool.membership);
}
