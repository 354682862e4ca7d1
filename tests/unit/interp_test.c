/* The interpreter against answers worked out by hand. Each hazard stands beside its correct neighbour. */
#include "compiler/interp/program.h"
#include "compiler/ir/eval.h"
#include "tests/unit/running.h"

#include <math.h>

// clang-format off
static const Case values[] = {
    {"2 3; ok", IR( // The carries are exchanged all at once, three times.
        grid %p in 0..1 {
            %a: i64, %b: i64 = scan %t in 0..%N, 3, 2 |%c: i64, %d: i64| { yield true, %d, %c; };
            print true, %a, %b text="%v %v"; };)},
    {"2 7%; ok", IR( // A break keeps its step's carries, and an empty range the first ones.
        grid %p in 0..1 {
            %a: i64 = scan %t in 0..9, -1 |%c: i64| { %more: bool = lt %t, 2; yield %more, %t; };
            %b: i64 = scan %u in 5..%N, 7 |%d: i64| { yield true, 0; };
            print true, %a, %b text="%v %v%%"; };)},
    {"128; ok", IR(
        grid %p in 0..1 {
            %a: i64 = while 1 |%c: i64| { %d: i64 = mul %c, 2; %more: bool = lt %d, 100; yield %more, %d; };
            print true, %a text="%v"; };)},
    {"0.0 -inf; 0.0 0.0; 0.0 1.0; 2.0 2.0; ok", IR( // The sum leaves out 1.
        grid %i in 0..4 {
            %s: f32, %m: f32 = reduce %j in 0..%i {
                %v: f32 = load %x[%j];
                %keep: bool = ne %j, 1;
                %s1: f32 = accumulate %keep, %v monoid=add;
                %m1: f32 = accumulate true, %v monoid=max;
                yield %s1, %m1; };
            print true, %s, %m text="%v %v"; };)},
    {"100000.0 inf; ok", IR( // Adding in f32 would give 100958.34.
        grid %p in 0..1 {
            %s: f32, %t: f32 = reduce %j in 0..1000000 {
                %s1: f32 = accumulate true, 0.1 monoid=add;
                %t1: f32 = accumulate true, 1e33 monoid=add;
                yield %s1, %t1; };
            print true, %s, %t text="%v %v"; };)},
    {"2.0 1.5032147; ok", IR( // A running sum: exp(-2) + exp(-1) + 1.
        grid %p in 0..1 {
            %m: f32, %s: f32 = reduce %j in 0..%N {
                %v: f32 = load %x[%j];
                %m1: f32 = accumulate true, %v monoid=max;
                %d: f32 = sub %v, %m1;
                %e: f32 = exp %d;
                %s1: f32 = accumulate true, %e, %m1 monoid=add;
                yield %m1, %s1; };
            print true, %m, %s text="%v %v"; };)},
    {"5.0 3; ok", IR(
        grid %p in 0..1 {
            %s: f32, %n: i64 = reduce %j in 1..5 {
                %v: f32 = load %x[%j];
                %keep: bool = ne %j, 2;
                %s1: f32, %n1: i64 = combine %keep, %v, 1, -3.0, 0 |%a: f32, %b: i64, %c: f32, %d: i64| {
                    %e: f32 = add %a, %c; %f: i64 = add %b, %d; yield %e, %f; };
                yield %s1, %n1; };
            print true, %s, %n text="%v %v"; };)},
    {"0.0; ok", IR(grid %p in 0..1 { %v: f32 = load %x[1000] if false; print true, %v text="%v"; };)},
    {"fault: no", IR( // Neither loop would end, and the second grid never starts.
        grid %p in 0..1000000000000 {
            while {
                check false text="no";
                yield true; }; };
        grid %q in 0..1 { print true text="late"; };)},
    {"refused: too few", IR( // Before the grid above it runs.
        grid %p in 0..1 {
            print true text="early"; };
        %enough: bool = lt 3, %N;
        require %enough text="too few";)},
    {"refused at 2: w has a negative size, -3", IR(%n: i64 = neg %N; %w: f32 = scratch %n space=device;)},
    {"refused at 1: the size of w overflows", IR(%w: f32 = scratch %N, 1000000000000000000 space=device;)},
    {"refused at 1: out of memory: w needs 1200000000000000000 bytes",
        IR(%w: f32 = scratch %N, 100000000000000000 space=device;)},
    {"hazard at 3: w[0, 3] is outside the array, whose shape is [3, 3]", IR(
        %w: f32 = scratch %N, %N space=device;
        grid %p in 0..1 {
            store %w[0, 3] = 1.0; };)},
};

static const Case hazards[] = {
    {"hazard at 2: race on y[0]: this point writes it and another point writes it, in no fixed order"
     " | 2: another point writes it here", IR(
        grid %i in 0..2 {
            store %y[0] = 1.0; };)},
    {"ok", IR( // One grid follows the other.
        grid %i in 0..2 { store %y[%i] = 1.0; };
        grid %j in 0..2 { %v: f32 = load %y[0]; %w: f32 = load %y[1]; };)},
    {"hazard at 6: race on y[0]: this point writes it and another point reads it, in no fixed order"
     " | 4: another point reads it here", IR( // The writer's own read must not hide the first point's.
        grid %p in 0..1 {
            store %y[0] = 1.0; };
        grid %i in 0..2 {
            %v: f32 = load %y[0];
            %last: bool = eq %i, 1;
            store %y[0] = %v if %last; };)},
    {"hazard at 6: race on s[0]: this point reads it and another point writes it, in no fixed order"
     " | 4: another point writes it here", IR(
        grid %i in 0..2 {
            %s: f32 = scratch 4 space=point;
            each %j in 0..4 {
                store %s[%j] = 1.0;
                %k: i64 = and %j, 2;
                %v: f32 = load %s[%k]; }; };)},
    {"ok", IR( // An each's writes are visible once it ends, and each point has its own scratch.
        grid %i in 0..2 {
            %s: f32 = scratch 4 space=point;
            each %j in 0..4 { store %s[%j] = 1.0; };
            each %k in 0..4 { %v: f32 = load %s[0]; }; };)},
    {"hazard at 3: race on y[0]: this point writes it and another point writes it, in no fixed order"
     " | 3: another point writes it here", IR( // But only to its own grid point.
        grid %i in 0..2 {
            each %j in 0..4 {
                store %y[%j] = 1.0; }; };)},
    {"5.0; 7.0; ok", IR(
        grid %p in 0..1 { store %y[0] = 5.0; };
        grid %i in 0..2 { %old: f32 = atomic %y[0] = 2.0 monoid=add; print true, %old text="%v"; };)},
    {"hazard at 4: race on y[0]: this point atomically updates it and another point reads it, in no fixed order"
     " | 5: another point reads it here", IR(
        grid %p in 0..1 {
            store %y[0] = 5.0; };
        grid %i in 0..2 {
            %old: f32 = atomic %y[0] = 2.0 monoid=add;
            %v: f32 = load %y[0]; };)},
    {"hazard at 2: this point atomically updates y[7], which nothing has written"
     " | -1: y is declared here, with unspecified contents", IR(
        grid %i in 0..2 {
            %old: f32 = atomic %y[7] = 2.0 monoid=add; };)},
    {"hazard at 5: this point reads s[1, 2], which nothing has written | 2: s is declared here, with unspecified contents",
     IR( // What the first point wrote is not the second's.
        grid %i in 0..2 {
            %s: f32 = scratch 2, 4 space=point;
            %first: bool = eq %i, 0;
            store %s[1, 2] = 1.0 if %first;
            %v: f32 = load %s[1, 2]; };)},
    {"10.0 12.0; ok", IR( // A column of s.
        grid %p in 0..1 {
            %s: f32 = scratch 4, 2 space=point;
            %ready: u64 = semaphore 2;
            dma %x, true, %s, %ready, 1, 10, 1, 1, %N from_axes=1 to_axes=1;
            dma %x, true, %s, %ready, 1, -99, 99, 0, 0 from_axes=1 to_axes=1;
            wait %ready[1];
            %a: f32 = load %s[1, 1];
            %b: f32 = load %s[3, 1];
            print true, %a, %b text="%v %v"; };)},
    {"0.0; hazard at 5: this point reads y[1] before the wait for a transfer that writes it"
     " | 3: the transfer starts here", IR( // It waits on the wrong semaphore, and so sees the old value.
        grid %p in 0..1 {
            %ready: u64 = semaphore 2;
            dma %x, true, %y, %ready, 1, 10, 0, %N from_axes=1 to_axes=1;
            wait %ready[0];
            %a: f32 = load %y[1];
            print true, %a text="%v"; };)},
    {"hazard at 7: this point writes s[0] before the wait for a transfer that reads it | 5: the transfer starts here",
     IR(grid %p in 0..1 {
            %s: f32 = scratch 1 space=point;
            %ready: u64 = semaphore 1;
            store %s[0] = 1.0;
            dma %s, true, %y, %ready, 0, 0, 0, 1 from_axes=1 to_axes=1;
            %fine: f32 = load %s[0];
            store %s[0] = 2.0; };)},
    {"11.0; ok", IR( // A point's transfers complete when it ends.
        grid %p in 0..1 {
            %ready: u64 = semaphore 1;
            dma %x, true, %y, %ready, 0, 10, 0, %N from_axes=1 to_axes=1; };
        grid %q in 0..1 { %a: f32 = load %y[1]; print true, %a text="%v"; };)},
    {"hazard at 3: the slice 62 +: 3 is outside axis 0 of x, which has size 64", IR(
        grid %p in 0..1 {
            %ready: u64 = semaphore 1;
            dma %x, true, %y, %ready, 0, 62, 0, %N from_axes=1 to_axes=1; };)},
    {"fault: no", IR( // It outranks the earlier hazard.
        grid %p in 0..1 {
            %v: f32 = load %y[0];
            check false text="no"; };)},
};

static const char merged_axes[] = IR(
    %w: f32 = scratch %N, %N space=device;
    grid %i in 0..10 {
        store %w[0, %i] = 1.0;
        barrier scope=block; };);

static const char strided[] = IR(
    %x: f32 = array 4, 2, -3, 0 position=0 access=in strided;
    grid %i in 0..4 { %v: f32 = load %x[%i, 1]; print true, %v text="%v"; };);
// clang-format on

static const char *interpreted(const Function *kernel, const Argument *given, bool checking) {
    Text printed = {.arena = &arena};
    RunOptions options = {.checking = checking, .print = collect_line, .print_context = &printed};
    return summary(&printed, interpret(kernel, given, &options, &arena));
}

START_TEST(values_are_right) {
    for (const Case *c = values; c < values + COUNT_OF(values); c++)
        ck_assert_str_eq(interpreted(read_case("loop", c->body), arguments, false), c->expected);
}
END_TEST

START_TEST(hazards_are_found) {
    for (const Case *c = hazards; c < hazards + COUNT_OF(hazards); c++)
        ck_assert_str_eq(interpreted(read_case("loop", c->body), arguments, true), c->expected);
}
END_TEST

START_TEST(tile_ir_bounds_only_the_offset) {
    ck_assert_str_eq(interpreted(read_case("tile", merged_axes), arguments, true),
                     "hazard at 3: w[0, 9] is outside the array, whose shape is [3, 3]");
}
END_TEST

START_TEST(strides_may_be_negative_or_zero) {
    float data[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
    ck_assert_str_eq(interpreted(read_kernel("loop", "", strided), &(Argument){.data = data + 9}, true),
                     "9.0; 6.0; 3.0; 0.0; ok");
}
END_TEST

START_TEST(bad_arrays_are_refused) {
    const Function *kernel = read_case("loop", "");
    ck_assert_str_eq(interpreted(kernel, (Argument[]){{.data = x}, {.data = NULL}, {0}}, false),
                     "refused at -1: y is null");
    ck_assert_str_eq(interpreted(kernel, (Argument[]){{.data = x}, {.data = (char *)y + 2}, {0}}, false),
                     "refused at -1: y is not aligned to its elements");
}
END_TEST

static Bits sample(Type type, uint64_t *state) {
    static const double special[] = {0.0, -0.0, 1, -1, 31, 32, 63, 64, 1e-40, INFINITY, -INFINITY, NAN};
    *state = hash_mix(*state, 1);
    if (*state >> 63)
        return bits_wrap(type, type == TYPE_BOOL ? *state >> 20 & 1 : hash_mix(*state, 2));
    return bits_convert(type, TYPE_F64, bits_from_double(TYPE_F64, special[(*state >> 8) % COUNT_OF(special)]));
}

static void check_shortcut(StepCode code, OpKind kind, Type operand_type, Type type) {
    const Step steps[] = {{.code = code, .result = 3, .a = 0, .b = 1, .c = 2}, {.code = STEP_END}};
    uint64_t state = code;
    for (int i = 0; i < 1000; i++) {
        Bits slots[4] = {0};
        for (int k = 0; k < 3; k++)
            slots[k] = sample(operand_type, &state);
        Bits expected = eval_elementwise(kind, type, operand_type, slots);
        program_execute(steps, slots, LOOPS_GO_ON);
        bool both_nan = isnan(bits_to_double(type, expected)) && isnan(bits_to_double(type, slots[3]));
        if (slots[3] != expected && !both_nan)
            ck_abort_msg("%s of %s", op_info[kind].text, type_name(operand_type));
    }
}

static void check_shortcut_types(StepCode code, OpKind kind, unsigned operand_types, unsigned types) {
    for (Type from = 0; from <= TYPE_F64; from++)
        for (Type to = 0; to <= TYPE_F64; to++) {
            bool typed = kind == OP_CAST || to == (op_info[kind].rule == RULE_COMPARE ? TYPE_BOOL : from);
            if (typed && (operand_types >> from & types >> to & 1))
                check_shortcut(code, kind, from, to);
        }
}

START_TEST(shortcuts_agree_with_the_evaluator) {
#define SHORTCUT(name, kind, operand_types, types, value) check_shortcut_types(STEP_##name, kind, operand_types, types);
#include "compiler/interp/shortcuts.def"
#undef SHORTCUT
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("interp", values_are_right, hazards_are_found, tile_ir_bounds_only_the_offset,
                    strides_may_be_negative_or_zero, bad_arrays_are_refused, shortcuts_agree_with_the_evaluator);
}
