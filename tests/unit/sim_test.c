/* The simulator on small launches. Each hazard stands beside its correct neighbour. */
#include "codegen/sim/sim.h"
#include "tests/unit/running.h"

// clang-format off
/* Thread t writes s[t], meets the others at line 7, and reads s[t ^ mask]. Thread 1 prints what it read. */
#define EXCHANGE(mask, ...) IR(                                                                                        \
    launch 2 threads=64 {                                                                                              \
        %s: i32 = scratch 64 space=shared;                                                                             \
        %t: i32 = thread_id;                                                                                           \
        %u: i32 = xor %t, i32(mask);                                                                                   \
        %one: bool = eq %t, i32(1);                                                                                    \
        write %s[%t] = %t;                                                                                             \
        __VA_ARGS__;                                                                                                   \
        %v: i32 = read %s[%u];                                                                                         \
        print %one, %v text="%v"; };)

/* Each of two blocks sends its rank to the other, at line 8 if `before` is two lines. */
#define SEND(before, ...) IR(                                                                                          \
    launch 1 threads=1 cluster=2 {                                                                                     \
        %s: i32 = scratch 1 space=shared;                                                                              \
        %r: i32 = cluster_rank;                                                                                        \
        %other: i32 = xor %r, i32(1);                                                                                  \
        %always: bool = ne %r, %other;                                                                                 \
        before;                                                                                                        \
        send %s[0] = %r, %other;                                                                                       \
        __VA_ARGS__; };)

#define START barrier scope=cluster phase=arrive; barrier scope=cluster phase=wait

static const Case cases[] = {
    {"33; 33; ok", EXCHANGE(32, barrier scope=block)},
    {"3; 3; ok", EXCHANGE(2, barrier scope=warp)},
    {"3; 3; hazard at 8: race on s[2]: thread 0 of block 0 reads it and thread 2 of block 0 writes it, in no fixed order"
     " | 6: thread 2 of block 0 writes it here", EXCHANGE(2, %w: i32 = shuffle_xor %t, i32(2))},
    {"0; 33; hazard at 6: race on s[32]: thread 32 of block 0 writes it and thread 0 of block 0 reads it, in no fixed"
     " order | 8: thread 0 of block 0 reads it here", EXCHANGE(32, barrier scope=warp)},
    {"hazard at 9: race on s[0]: thread 0 of block 0 writes it and thread 31 of block 0 reads it, in no fixed order"
     " | 7: thread 31 of block 0 reads it here", IR( // The writer is also the first reader.
        launch 1 threads=32 {
            %s: i32 = scratch 1 space=shared;
            %t: i32 = thread_id;
            %first: bool = eq %t, i32(0);
            write %s[0] = %t if %first;
            barrier scope=block;
            %v: i32 = read %s[0];
            %w: i32 = shuffle %v, i32(3);
            write %s[0] = %w if %first; };)},
    {"hazard at 9: race on s[0]: thread 63 of block 0 writes it and thread 0 of block 0 reads it, in no fixed order"
     " | 7: thread 0 of block 0 reads it here", IR( // A warp's barrier leaves the other warp's reads unordered.
        launch 1 threads=64 {
            %s: i32 = scratch 1 space=shared;
            %t: i32 = thread_id;
            %last: bool = eq %t, i32(63);
            write %s[0] = %t if %last;
            barrier scope=block;
            %v: i32 = read %s[0];
            barrier scope=warp;
            write %s[0] = %v if %last; };)},
    {"hazard at 6: thread 0 of block 1 reads s[0], which nothing has written"
     " | 2: s is declared here, with unspecified contents", IR( // The first block's write is not the second's.
        launch 2 threads=1 {
            %s: f32 = scratch 1 space=local;
            %b: i64 = block_id;
            %first: bool = eq %b, 0;
            write %s[0] = 1.0 if %first;
            %v: f32 = read %s[0]; };)},
    {"0; 1; ok", IR(
        launch 1 threads=2 {
            %s: i32 = scratch 1 space=local;
            %t: i32 = thread_id;
            write %s[0] = %t;
            barrier scope=block;
            %v: i32 = read %s[0];
            print true, %v text="%v"; };)},

    {"hazard at 2: race on y[0]: thread 0 of block 1 writes it and a thread of another block writes it, in no fixed"
     " order | 2: a thread of another block writes it here", IR(
        launch 2 threads=1 {
            write %y[0] = 1.0;
            barrier scope=block; };)},
    {"192.0; ok", IR( // Atomics do not race, and a launch follows the one before.
        launch %N threads=64 { %old: f32 = update %y[0] = 1.0 monoid=add; };
        launch 1 threads=1 { %v: f32 = read %y[0]; print true, %v text="%v"; };)},
    {"hazard at 5: thread 0 of block 0 reads w[0], which nothing has written"
     " | 2: w is declared here, with unspecified contents", IR( // Each step has new workspace.
        scan %i in 0..2 {
            %w: f32 = scratch %N space=device;
            %second: bool = eq %i, 1;
            launch 1 threads=1 {
                %v: f32 = read %w[0] if %second;
                write %w[0] = 1.0; };
            yield true; };)},
    {"60.0 63.0; ok", IR(
        launch 1 threads=1 { %a: f32, %b: f32, %c: f32, %d: f32 = read %x[60]; print true, %a, %d text="%v %v"; };)},
    {"hazard at 2: thread 0 of block 0 makes an access of 16 bytes to x[2], whose address is not a multiple of that",
     IR(launch 1 threads=1 { %a: f32, %b: f32, %c: f32, %d: f32 = read %x[2]; };)},
    {"hazard at 3: thread 0 of block 0 touches 2 elements at offset 2 of w, which spans 3",
     IR(%w: f32 = scratch %N space=device; launch 1 threads=1 { write %w[2] = 1.0, 2.0; };)},
    {"hazard at 3: thread 0 of block 0 touches 1 element at offset -1 of x, which spans 64", // A fault is no excuse.
     IR(launch 1 threads=1 { check false text="no"; %v: f32 = read %x[i32(-1)]; };)},
    {"fault: no", IR(
        launch 2 threads=32 {
            while {
                check false text="no";
                %seen: bool = faulted;
                %more: bool = not %seen;
                yield %more; }; };)},

    {"hazard at 5: divergent barrier: thread 0 of block 0 waits here for thread 32 of block 0, which has ended", IR(
        launch 1 threads=64 {
            %t: i32 = thread_id;
            %low: bool = lt %t, i32(32);
            if %low {
                barrier scope=block; } else { }; };)},
    {"ok", IR(
        launch 1 threads=64 {
            %t: i32 = thread_id;
            %low: bool = lt %t, i32(32);
            if %low { barrier scope=warp; } else { %v: i32 = shuffle %t, i32(0); }; };)},
    {"hazard at 5: divergent shuffle: thread 0 of block 0 waits here for thread 16 of block 0, which never comes"
     " | 6: thread 16 of block 0 waits here", IR(
        launch 1 threads=32 {
            %t: i32 = thread_id;
            %low: bool = lt %t, i32(16);
            if %low {
                %u: i32 = shuffle %t, i32(0); } else {
                %v: i32 = shuffle %t, i32(0); }; };)},
    {"hazard at 2: divergent shuffle: thread 0 of block 0 reads lane 16, which its warp lacks",
     IR(launch 1 threads=16 { %v: f32 = shuffle_xor 1.0, i32(16); };)},
    {"hazard at 2: thread 0 of block 0 waits at the cluster's barrier without having arrived",
     IR(launch 1 threads=32 cluster=2 { barrier scope=cluster phase=wait; };)},

    {"1; 0; ok", SEND(START, barrier scope=cluster; %v: i32 = read %s[0]; print %always, %v text="%v")},
    {"hazard at 8: thread 0 of block 0 sends to rank 1 of its cluster, which may not have started",
     SEND(barrier scope=cluster phase=arrive; barrier scope=block, barrier scope=cluster)},
    {"hazard at 8: no cluster barrier follows this send, so the block that receives it may already have ended",
     SEND(START, barrier scope=block)},
    {"hazard at 11: race on s[0]: thread 0 of block 0 reads it and thread 0 of block 1 writes it, in no fixed order"
     " | 8: thread 0 of block 1 writes it here", SEND(START, START; %v: i32 = read %s[0]; barrier scope=cluster)},

    {"hazard at 1: the launch has 2048 threads a block, but the target takes 1 to 1024", IR(launch 1 threads=2048 { };)},
    {"hazard at 1: the launch has 240000 bytes of shared memory a block, but the target takes 0 to 232448",
     IR(launch 1 threads=32 { %s: f32 = scratch 60000 space=shared; };)},
    {"0.0 -inf 1e-40 132; ok", IR(
        %p: i64 = processors;
        launch 1 threads=1 {
            %a: f32 = exp2 -130.0 approx;
            %b: f32 = log2 1e-40 approx;
            %c: f32 = div 1e-40, 1.0 approx;
            print true, %a, %b, %c, %p text="%v %v %v %v"; };)},
};

static const char counted[] = IR(
    %w: f32 = scratch 10 space=device;
    scan %i in 0..2 {
        %u: f64 = scratch 100 space=device;
        yield true; };
    %v: f32 = scratch 20 space=device;
    launch 0 threads=32 { };
    launch %N threads=64 cluster=2 {
        %s: f32 = scratch 3 space=shared;
        %t: i32 = thread_id;
        %first: bool = eq %t, i32(0);
        %a: f32, %b: f32 = read %x[0] if %first;
        %old: f32 = update %y[0] = %a monoid=max;
        write %s[0] = %a if %first;
        barrier scope=warp;
        barrier scope=block;
        barrier scope=cluster phase=arrive;
        barrier scope=cluster phase=wait;
        barrier scope=cluster; };);
// clang-format on

static const char *simulated(const char *body, const Target *target, SimStats *stats) {
    Text printed = {.arena = &arena};
    RunOptions options = {.print = collect_line, .print_context = &printed};
    return summary(&printed, simulate(read_case("thread", body), target, arguments, &options, stats, &arena));
}

START_TEST(launches_run_or_are_reported) {
    SimStats stats;
    for (const Case *c = cases; c < cases + COUNT_OF(cases); c++)
        ck_assert_str_eq(simulated(c->body, &target_sm_90a, &stats), c->expected);
    ck_assert_str_eq(simulated(counted, &target_sm_80, &stats),
                     "hazard at 7: the launch has 2 blocks a cluster, but the target takes 1 to 1");
}
END_TEST

START_TEST(stats_are_counted) {
    SimStats stats;
    ck_assert_str_eq(simulated(counted, &target_sm_90a, &stats), "ok");
    Text json = {.arena = &arena};
    sim_stats_print(&json, &stats);
    // Six blocks, each with 3 barriers, one read of 8 bytes and 64 atomics of 4.
    ck_assert_str_eq(text_string(&json),
                     "{\"launches\": 1, \"workspace_bytes\": 840, \"shared_bytes\": 16, \"barriers\": 18, "
                     "\"global_read_bytes\": 1584, \"global_write_bytes\": 1536, \"dma_bytes\": 0, \"mma_flops\": 0}");
}
END_TEST

Suite *test_suite(void) { return SUITE_OF("sim", launches_run_or_are_reported, stats_are_counted); }
