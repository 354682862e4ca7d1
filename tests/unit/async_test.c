/* The simulator's mbarriers and asynchronous copies. Each hazard stands beside its correct neighbour. */
#include "codegen/sim/sim.h"
#include "tests/unit/running.h"

#undef true // It must reach the IR as a word, through several macros.

// clang-format off
/* One thread, with an mbarrier. Its own lines start at 5. */
#define ALONE(...) IR(                                                                                                 \
    launch 1 threads=1 {                                                                                               \
        %s: f32 = scratch 16 space=shared;                                                                             \
        %m: u64 = scratch 1 space=shared;                                                                              \
        mbarrier_init %m[0] = i32(1);                                                                                  \
        __VA_ARGS__; };)

#define LOAD(from, bytes, expected) mbarrier_arrive %m[0] = i32(expected); bulk_load %s[0] = %x, from, i32(bytes), %m, 0
#define AWAIT mbarrier_wait %m[0] = i32(0)
#define SHOW %v: f32 = read %s[3]; print true, %v text="%v"
#define FILL write %s[0] = 1.0, 2.0, 3.0, 4.0
#define STORE bulk_store %s[0] = %y, 0, i32(16); commit queue=bulk

/* Warp 0 fetches x into a ring of two slots. Warps 1 and 2 add it up, and a leader of each frees the slot. */
#define RING(meet, ...) IR(                                                                                            \
    launch 2 threads=96 {                                                                                              \
        %s: f32 = scratch 8 space=shared;                                                                              \
        %full: u64 = scratch 2 space=shared;                                                                           \
        %empty: u64 = scratch 2 space=shared;                                                                          \
        %t: i32 = thread_id;                                                                                           \
        %few: bool = lt %t, i32(2);                                                                                    \
        mbarrier_init %full[%t] = i32(1) if %few;                                                                      \
        mbarrier_init %empty[%t] = i32(2) if %few;                                                                     \
        barrier scope=block;                                                                                           \
        %lane: i32 = and %t, i32(31);                                                                                  \
        %leads: bool = eq %lane, i32(0);                                                                               \
        %produces: bool = lt %t, i32(32);                                                                              \
        %sum: f32 = scan %i in i32(0)..i32(16), 0.0 |%so_far: f32| {                                                   \
            %slot: i32 = and %i, i32(1);                                                                               \
            %at: i32 = mul %slot, i32(4);                                                                              \
            %round: i32 = shr %i, i32(1);                                                                              \
            %parity: i32 = and %round, i32(1);                                                                         \
            %term: f32 = if %produces {                                                                                \
                %other: i32 = xor %parity, i32(1);                                                                     \
                %from: i32 = mul %i, i32(4);                                                                           \
                mbarrier_wait %empty[%slot] = %other if %leads;                                                        \
                mbarrier_arrive %full[%slot] = i32(16) if %leads;                                                      \
                bulk_load %s[%at] = %x, %from, i32(16), %full, %slot if %leads;                                        \
                yield 0.0; } else {                                                                                    \
                __VA_ARGS__;                                                                                           \
                %v: f32 = read %s[%at];                                                                                \
                meet;                                                                                                  \
                mbarrier_arrive %empty[%slot] = i32(0) if %leads;                                                      \
                yield %v; };                                                                                           \
            %next: f32 = add %so_far, %term;                                                                           \
            yield true, %next; };                                                                                      \
        %last: bool = eq %t, i32(95);                                                                                  \
        print %last, %sum text="%v"; };)

/* Each of two blocks sends its rank to the other. */
#define SEND(start, ...) IR(                                                                                           \
    launch 1 threads=1 cluster=2 {                                                                                     \
        %s: i32 = scratch 1 space=shared;                                                                              \
        %m: u64 = scratch 1 space=shared;                                                                              \
        %r: i32 = cluster_rank;                                                                                        \
        %other: i32 = xor %r, i32(1);                                                                                  \
        start;                                                                                                         \
        mbarrier_arrive %m[0] = i32(4);                                                                                \
        send_async %s[0] = %r, %other, %m, 0;                                                                          \
        __VA_ARGS__; };)

#define SHUFFLE %w: f32 = shuffle_xor %v, i32(1)
#define INIT mbarrier_init %m[0] = i32(1)
#define START barrier scope=cluster phase=arrive; barrier scope=cluster phase=wait
#define RECEIVE AWAIT; %v: i32 = read %s[0]; print true, %v text="%v"

static const Case cases[] = {
    {"7.0; ok", ALONE(LOAD(4, 32, 32); AWAIT; SHOW)},
    {"ok", ALONE(LOAD(1000, 0, 0); AWAIT)},
    {"0.0; hazard at 7: thread 0 of block 0 reads s[3] before the wait for a transfer that writes it"
     " | 6: the transfer starts here", ALONE(LOAD(4, 32, 32); SHOW; AWAIT)},
    {"hazard at 7: thread 0 of block 0 waits for ever: phase 0 of its mbarrier has 1 of 1 arrivals and 16 of 32 bytes",
     ALONE(LOAD(4, 16, 32); AWAIT)},
    {"hazard at 6: thread 0 of block 0 sends 16 bytes more than the mbarrier's phase expects",
     ALONE(LOAD(4, 32, 16); AWAIT)},
    {"hazard at 6: thread 0 of block 0 makes an access of 32 bytes to x[2], whose address is not a multiple of 16",
     ALONE(LOAD(2, 32, 32); AWAIT)},
    {"hazard at 6: thread 0 of block 0 makes a bulk copy of 24 bytes, not of whole tiles of 16",
     ALONE(LOAD(4, 24, 24); AWAIT)},
    {"hazard at 6: no thread waits for this, which thread 0 of block 0 started, so the block that it writes may have"
     " ended", ALONE(LOAD(4, 32, 32))},

    {"4.0; ok", ALONE(FILL; async_fence; STORE; wait_group 0 queue=bulk; %v: f32 = read %y[3];
                     print true, %v text="%v")},
    {"ok", ALONE(FILL; async_fence; STORE; wait_group 0 queue=bulk sources; FILL)},
    {"hazard at 6: race on s[0]: thread 0 of block 0 hands it to the copy engine, but no async_fence follows its last"
     " write | 5: it is written here", ALONE(FILL; STORE; wait_group 0 queue=bulk)},
    {"hazard at 10: thread 0 of block 0 writes s[0] before the wait for a transfer that reads it"
     " | 7: the transfer starts here",
     ALONE(FILL; async_fence; STORE; wait_group 1 queue=bulk; FILL; wait_group 0 queue=bulk)},
    {"hazard at 10: thread 0 of block 0 reads y[3] before the wait for a transfer that writes it"
     " | 7: the transfer starts here",
     ALONE(FILL; async_fence; STORE; wait_group 0 queue=bulk sources; %v: f32 = read %y[3])},
    {"hazard at 7: thread 0 of block 0 ends without a wait for this, which may still be reading its block's shared"
     " memory", ALONE(FILL; async_fence; STORE)},

    {"11.0; ok", ALONE(copy_async %s[0] = %x, 8, i32(16), i32(16); commit queue=copy; commit queue=copy;
                      wait_group 1 queue=copy; SHOW)},
    {"0.0; ok", ALONE(FILL; copy_async %s[0] = %x, 8, i32(16), i32(12); commit queue=copy;
                     wait_group 0 queue=copy; SHOW)},
    {"0.0; hazard at 7: thread 0 of block 0 reads s[3] before the wait for a transfer that writes it"
     " | 5: the transfer starts here", // It is in no group yet.
     ALONE(copy_async %s[0] = %x, 8, i32(16), i32(16); wait_group 0 queue=copy; SHOW)},
    {"9.0; ok", ALONE(copy_async %s[3] = %x, 9, i32(4), i32(4); mbarrier_track %m[0];
                     mbarrier_arrive %m[0] = i32(0); AWAIT; SHOW)},

    {"480.0; 480.0; ok", RING(barrier scope=warp, mbarrier_wait %full[%slot] = %parity)},
    {"424.0; 424.0; hazard at 26: race on s[0]: thread 33 of block 0 reads it and an asynchronous transfer writes it,"
     " in no fixed order | 23: an asynchronous transfer writes it here", // Only the leaders wait.
     RING(barrier scope=warp, mbarrier_wait %full[%slot] = %parity if %leads)},
    {"480.0; 480.0; ok", RING(barrier scope=warp, mbarrier_wait %full[%slot] = %parity if %leads; barrier scope=warp)},
    {"480.0; 480.0; hazard at 23: race on s[0]: thread 0 of block 0 writes it and thread 95 of block 0 reads it, in no"
     " fixed order | 26: thread 95 of block 0 reads it here", // A leader frees the slot for lanes that it has not met.
     RING(SHUFFLE, mbarrier_wait %full[%slot] = %parity)},

    {"1; 0; ok", SEND(INIT; START, RECEIVE)},
    {"hazard at 10: thread 0 of block 1 uses an mbarrier that may not have been initialised", SEND(START; INIT, RECEIVE)},
};
// clang-format on

static const char *simulated(const char *body, const Target *target, SimStats *stats) {
    Text printed = {.arena = &arena};
    RunOptions options = {.print = collect_line, .print_context = &printed};
    return summary(&printed, simulate(read_case("thread", body), target, arguments, &options, stats, &arena));
}

START_TEST(work_completes_or_is_reported) {
    SimStats stats;
    for (const Case *c = cases; c < cases + COUNT_OF(cases); c++)
        ck_assert_str_eq(simulated(c->body, &target_sm_90a, &stats), c->expected);
}
END_TEST

START_TEST(bytes_are_counted_where_there_is_a_copy_engine) {
    SimStats stats;
    ck_assert_str_eq(simulated(cases[0].body, &target_sm_90a, &stats), cases[0].expected);
    ck_assert_int_eq(stats.dma_bytes, 32);
    ck_assert_int_eq(stats.global_read_bytes, 32);
    ck_assert_str_eq(simulated(cases[0].body, &target_sm_80, &stats),
                     "hazard at 5: the mbarriers of sm_80 do not count bytes");
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("async", work_completes_or_is_reported, bytes_are_counted_where_there_is_a_copy_engine);
}
