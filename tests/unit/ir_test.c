/* The links between ops and values, and what is built on them: walks, clones and affine forms. */
#include "compiler/ir/affine.h"
#include "compiler/ir/clone.h"
#include "compiler/ir/memory.h"
#include "compiler/ir/print.h"
#include "compiler/ir/read.h"
#include "compiler/ir/verify.h"
#include "tests/unit/fixture.h"

#include <string.h>

static const char sample[] = "kernel sample<T=f32> stage=loop {\n"
                             "  %N: i64 = param position=2 role=dimension\n"
                             "  %x: f32 = array %N position=1 access=in\n"
                             "  %y: f32 = array %N position=0 access=out\n"
                             "  grid %i in 0..%N tile=8 {\n"
                             "    %first: bool = eq %i, 0\n"
                             "    %v: f32 = if %first {\n"
                             "      check %first text=\"why\" @\"a.tile\":1:2\n"
                             "      yield 1.5\n"
                             "    } else {\n"
                             "      %0: f32 = load %x[%i]\n"
                             "      yield %0\n"
                             "    }\n"
                             "    store %y[%i] = %v\n"
                             "  }\n"
                             "}\n";

static Function *read_sample(void) {
    ck_assert(ir_read_module(module, source_from_text(&arena, "sample.kir", sample, strlen(sample))));
    return module->functions.items[1];
}

static int count_uses(const Value *value) {
    int count = 0;
    FOR_USES(use, value)
        count++;
    return count;
}

START_TEST(use_lists_follow_edits) {
    Value *x = new_param(TYPE_I64), *y = new_param(TYPE_I64);
    Value *square = build_binary(&b, OP_MUL, x, x);
    Value *sum = build_binary(&b, OP_ADD, square, x);
    Op *yield = build_yield(&b, (Value *[]){x, sum, y}, 3);
    ck_assert_int_eq(count_uses(x), 4);
    op_set_operand(square->op, 1, y);
    op_remove_operand(yield, 0);
    ck_assert(count_uses(x) == 2 && count_uses(y) == 2 && op_operand(yield, 0) == sum);
    value_replace(x, y);
    ck_assert(count_uses(x) == 0 && count_uses(y) == 4);
    op_replace(square->op, x);
    ck_assert(value_has_one_use(x) && count_uses(y) == 2 && op_operand(sum->op, 0) == x);
    ck_assert_msg(ir_verify_function(fn), "%s", messages());
}
END_TEST

START_TEST(erasing_drops_nested_uses) {
    Function *kernel = read_sample();
    OpList params = function_params(kernel, &arena);
    ck_assert_str_eq(op_result(params.items[1], 0)->name, "x");
    op_erase(kernel->body->last->prev);
    ck_assert_int_eq(count_uses(op_result(params.items[1], 0)), 0);
    ck_assert_int_eq(count_uses(op_result(params.items[2], 0)), 2);
}
END_TEST

START_TEST(walk_visits_outer_ops_first) {
    Text names = {.arena = &arena};
    const Region *body = loop_body(read_sample()->body->last->prev);
    FOR_NESTED_OPS(op, body)
        text_printf(&names, "%s ", op_info[op->kind].text);
    ck_assert_str_eq(text_string(&names), "eq if check yield load yield store yield ");
}
END_TEST

START_TEST(effects_include_nested_ops) {
    Function *kernel = read_sample();
    OpList params = function_params(kernel, &arena);
    const Value *y = op_result(params.items[0], 0), *x = op_result(params.items[1], 0);
    const Op *grid = kernel->body->last->prev;
    ck_assert(op_may_read(grid, x) && op_may_write(grid, y) && op_holds(grid, FAULTS));
    ck_assert(!op_may_read(grid, y) && !op_may_write(grid, x) && !op_holds(grid, PINNED));
}
END_TEST

START_TEST(clone_is_whole_in_another_module) {
    Module *other = module_create(&diags);
    const Function *copy = clone_function(other, read_sample());
    Text text = {.arena = &arena};
    ir_print_function(&text, copy);
    ck_assert_str_eq(text_string(&text), sample);
    ck_assert_msg(ir_verify_function(copy), "%s", messages());
    ck_assert_ptr_eq(copy->name, module_intern(other, "sample"));
    module_destroy(other);
}
END_TEST

START_TEST(clone_substitutes_seeded_values) {
    Value *x = new_param(TYPE_I64), *y = new_param(TYPE_I64);
    Value *difference = build_binary(&b, OP_SUB, x, y);
    Map values = {.arena = &arena};
    map_put(&values, x, const_i64(fn, 9));
    Op *copy = clone_op(&b, difference->op, &values);
    ck_assert(value_is_int(op_operand(copy, 0), 9) && op_operand(copy, 1) == y);
    ck_assert_ptr_eq(clone_lookup(fn, &values, difference), op_result(copy, 0));
}
END_TEST

START_TEST(affine_collects_and_cancels) {
    Value *i = new_param(TYPE_I64), *n = new_param(TYPE_I64);
    Value *scaled = build_binary_int(&b, OP_MUL, build_binary_int(&b, OP_ADD, build_binary(&b, OP_SUB, i, n), 2), 3);
    Affine form = affine_of(build_binary(&b, OP_ADD, scaled, n));
    ck_assert(form.constant == 6 && affine_factor(&form, i) == 3 && affine_factor(&form, n) == -2);
    Affine rebuilt = affine_of(build_affine(&b, &form));
    ck_assert(affine_add(&rebuilt, &form, -1) && rebuilt.num_terms == 0 && rebuilt.constant == 0);
    ck_assert(!affine_add(&rebuilt, &form, INT64_MAX));
}
END_TEST

START_TEST(affine_stops_at_products_and_narrow_sums) {
    Value *i = new_param(TYPE_I64);
    Value *opaque[] = {build_binary(&b, OP_MUL, i, i), NULL};
    opaque[1] = build_cast(&b, TYPE_I64, build_binary_int(&b, OP_ADD, new_param(TYPE_I32), 1));
    for (int k = 0; k < COUNT_OF(opaque); k++) {
        Affine form = affine_of(opaque[k]);
        ck_assert(form.num_terms == 1 && form.constant == 0 && affine_factor(&form, opaque[k]) == 1);
    }
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("ir", use_lists_follow_edits, erasing_drops_nested_uses, walk_visits_outer_ops_first,
                    effects_include_nested_ops, clone_is_whole_in_another_module, clone_substitutes_seeded_values,
                    affine_collects_and_cancels, affine_stops_at_products_and_narrow_sums);
}
