/* For suites about the IR: each test starts with an arena, a module, and a builder in an empty function. */
#pragma once

#include "compiler/ir/builder.h"

#include <check.h>

static Arena arena;
static Diagnostics diags;
static Module *module;
static Function *fn;
static Builder b;

static inline void fixture_set_up(void) {
    diags = (Diagnostics){.arena = &arena};
    module = module_create(&diags);
    fn = function_create(module, "test", (Span){0});
    b = builder_at_end(fn->body, (Span){0});
}

static inline void fixture_tear_down(void) {
    module_destroy(module);
    arena_release(&arena);
}

static inline Suite *suite_of(const char *name, const TTest *const *tests) {
    Suite *suite = suite_create(name);
    TCase *all = tcase_create(name);
    tcase_add_checked_fixture(all, fixture_set_up, fixture_tear_down);
    for (; *tests; tests++)
        tcase_add_test(all, *tests);
    suite_add_tcase(suite, all);
    return suite;
}

#define SUITE_OF(name, ...) suite_of(name, (const TTest *const[]){__VA_ARGS__, NULL})

/* The diagnostics since the last call. */
static inline const char *messages(void) {
    Text out = {.arena = &arena};
    diag_render(&diags, &out);
    return text_string(&out);
}

static inline Value *new_param(Type type) {
    int position = function_params(fn, &arena).count;
    Value *value = build_value(&b, OP_PARAM, type, NULL, 0);
    op_set_attr(value->op, ATTR_POSITION, position);
    return value;
}
