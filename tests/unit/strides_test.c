/* The pitfalls that need strides, in the interpreter and the simulator. test_pitfalls.py has them for the devices. */
#include "cli/compile/pipeline.h"
#include "codegen/sim/sim.h"
#include "compiler/front/front.h"
#include "tests/unit/fixture.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

static const Target *const targets[] = {NULL, &target_sm_90a, &target_sm_80};

/* A NULL target is the interpreter. */
static void run(const char *text, const Target *target, const Argument *arguments) {
    Job job = {.arena = &arena, .diags = &diags, .module = module};
    ck_assert(front_compile(module, source_from_text(&arena, "k.tile", text, strlen(text)), &job.options.front));
    Pipeline pipeline =
        pipeline_start(&job, (FunctionList){&module->functions.items[module->functions.count - 1], 1, 1});
    ck_assert(!target || pipeline_complete(&pipeline, target));
    const Function *kernel = pipeline.functions.items[0];
    Outcome outcome = target ? simulate(kernel, target, arguments, &(RunOptions){0}, &(SimStats){0}, &arena)
                             : interpret(kernel, arguments, &(RunOptions){0}, &arena);
    ck_assert_msg(outcome.kind == OUTCOME_OK, "%s", outcome.message);
}

START_TEST(offset_passes_32_bits) {
    const int64_t stride = INT64_C(1) << 30;
    char *x = calloc((size_t)(2 * stride + 1), 1);
    for (int row = 0; row < 3; row++)
        x[row * stride] = (char)(row + 1);
    for (int sign = -1; sign <= 1; sign += 2) {
        int32_t y = 0;
        run("kernel k(x: strided u8[M, N], out y: i32[1]) { grid { y[0] = sum(x[i, j] for i in M, j in N); } }",
            targets[_i],
            (Argument[]){{.data = x + (1 - sign) * stride}, {(Bits)(sign * stride)}, {1}, {.data = &y}, {3}, {1}});
        ck_assert_int_eq(y, 6);
    }
    free(x);
}
END_TEST

START_TEST(rows_are_less_aligned_than_the_base) {
    alignas(256) float y[9] = {0};
    run("kernel k(out y: strided f32[M, N]) { grid i in M, j in N { y[i, j] = 1; } }", targets[_i],
        (Argument[]){{.data = y}, {5}, {1}, {2}, {4}});
    for (int i = 0; i < COUNT_OF(y); i++)
        ck_assert_float_eq(y[i], i != 4);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("strides");
    TCase *all = tcase_create("strides");
    tcase_add_checked_fixture(all, fixture_set_up, fixture_tear_down);
    tcase_add_loop_test(all, offset_passes_32_bits, 0, COUNT_OF(targets));
    tcase_add_loop_test(all, rows_are_less_aligned_than_the_base, 0, COUNT_OF(targets));
    suite_add_tcase(suite, all);
    return suite;
}
