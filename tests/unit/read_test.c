/* The reader and the printer as inverses. tests/files/ir/ covers the messages of the reader and the verifier. */
#include "compiler/ir/builder.h"
#include "compiler/ir/print.h"
#include "compiler/ir/read.h"
#include "compiler/ir/verify.h"
#include "grammar/kir/tree.h"
#include "tests/unit/fixture.h"

#include <string.h>

static const char every_form[] =
    "kernel forms<T=f16, in=u8> stage=loop {\n"
    "  %N: i64 = param position=2 role=dimension fixed=7\n"
    "  %x: f32 = array %N, 4 position=0 access=in\n"
    "  %y: f32 = array %N, -1 position=1 access=out strided\n"
    "  %0: bool = lt 0, %N\n"
    "  require %0 text=\"a \\\"b\\\" \\\\ \\n\\303\\251\" @\"dir/a b.tile\":3:5\n"
    "  grid %i in 0..%N tile=4 {\n"
    "    %m: f32, %s: f32 = reduce %j in -3..4 chunk=0 relaxed {\n"
    "      %1: f32 = load %x[%i, %j] if %0\n"
    "      %m.1: f32 = accumulate true, %1 monoid=max\n"
    "      %s.1: f32 = accumulate true, 1e-06, %m.1 monoid=add\n"
    "      yield %m.1, %s.1\n"
    "    }\n"
    "    %h: f32 = scan %j.1 in %i..%N, -inf |%h.1: f32| {\n"
    "      %2: f32 = if %0 {\n"
    "        yield nan\n"
    "      } else {\n"
    "        check false text=\"no place\"\n"
    "        yield %h.1\n"
    "      }\n"
    "      yield true, %2\n"
    "    }\n"
    "    store %y[%i] = %h if %0\n"
    "    print true, f32(0x7fc00001), u64(18446744073709551615), i8(-128) text=\"%v %v %v 100%%\"\n"
    "  }\n"
    "}\n";

static bool read_text(const char *text, size_t length) {
    return ir_read_module(module, source_from_text(&arena, "test.kir", text, length));
}

static const char *printed(const Function *function) {
    Text out = {.arena = &arena};
    ir_print_function(&out, function);
    return text_string(&out);
}

static Function *newest(void) { return module->functions.items[module->functions.count - 1]; }

START_TEST(every_form_reads_back) {
    ck_assert_msg(read_text(every_form, strlen(every_form)), "%s", messages());
    ck_assert_str_eq(printed(newest()), every_form);
}
END_TEST

START_TEST(constants_keep_their_bits) {
    uint64_t state = 1;
    for (int i = 0; i < 400 * NUM_TYPES; i++) {
        state = hash_mix(state, (uint64_t)i);
        build_value(&b, OP_CAST, TYPE_F64, (Value *[]){const_bits(fn, (Type)(i % NUM_TYPES), state >> (i % 3 * 25))},
                    1);
    }
    build_yield(&b, NULL, 0);
    const char *text = printed(fn);
    ck_assert_msg(read_text(text, strlen(text)), "%s", messages());
    for (const Op *old = fn->body->first, *copy = newest()->body->first; old->next;
         old = old->next, copy = copy->next) {
        ck_assert_int_eq(op_operand(copy, 0)->type, op_operand(old, 0)->type);
        ck_assert_uint_eq(op_operand(copy, 0)->bits, op_operand(old, 0)->bits);
    }
}
END_TEST

START_TEST(any_name_reads_back) {
    static const char *const names[] = {"p.mass", "p_mass", "1st", "", "a b", "nan"};
    for (int i = 0; i < COUNT_OF(names); i++)
        new_param(TYPE_I64)->name = module_intern(module, names[i]);
    build_yield(&b, NULL, 0);
    const char *text = printed(fn);
    ck_assert_msg(read_text(text, strlen(text)), "%s", messages());
    ck_assert_str_eq(printed(newest()), text);
}
END_TEST

START_TEST(saved_forms_read_alike) {
    const char text[] = "\xef\xbb\xbf// comment\r\nkernel k {\r\n\t%a: i64 = add 1, 2 // verbatim\r\n}";
    ck_assert(read_text(text, strlen(text)));
    ck_assert_str_eq(printed(newest()), "kernel k stage=loop {\n  %a: i64 = add 1, 2\n}\n");
}
END_TEST

START_TEST(deep_nesting_is_refused) {
    Text text = {.arena = &arena};
    text_puts(&text, "kernel k {\n");
    for (int i = 0; i < 100 * KIR_MAX_DEPTH; i++)
        text_puts(&text, "%a: f32 = if true { } else {\n");
    ck_assert(!read_text(text.chars, text.length));
    ck_assert_ptr_nonnull(strstr(messages(), "nested more than"));
}
END_TEST

/* Whatever one changed byte does, the result is an error or IR that prints and reads back. */
START_TEST(damaged_text_never_crashes) {
    static const char replacements[] = " 0%,\n}\"";
    for (size_t at = 0; every_form[at]; at++) {
        char *text = arena_strndup(&arena, every_form, strlen(every_form));
        text[at] = replacements[hash_mix(1, at) % sizeof replacements];
        if (read_text(text, strlen(every_form))) {
            const char *again = printed(newest());
            ck_assert_msg(read_text(again, strlen(again)), "%s", messages());
        } else {
            ck_assert_ptr_nonnull(strstr(messages(), "error: "));
        }
    }
}
END_TEST

START_TEST(verifier_finds_a_use_before_its_definition) {
    Value *first = build_unary(&b, OP_NEG, new_param(TYPE_I64));
    Value *second = build_unary(&b, OP_ABS, first);
    build_yield(&b, NULL, 0);
    ck_assert(ir_verify_function(fn));
    op_move(second->op, fn->body, first->op);
    ck_assert(!ir_verify_function(fn));
    ck_assert_ptr_nonnull(strstr(messages(), "'abs' uses operand 1 (unnamed) where it is not defined"));
}
END_TEST

START_TEST(verifier_finds_another_functions_constant) {
    Value *foreign = const_i64(function_create(module, "other", (Span){0}), 3);
    build_value(&b, OP_NEG, TYPE_I64, &foreign, 1);
    build_yield(&b, NULL, 0);
    ck_assert(!ir_verify_function(fn));
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("read", every_form_reads_back, constants_keep_their_bits, any_name_reads_back,
                    saved_forms_read_alike, deep_nesting_is_refused, damaged_text_never_crashes,
                    verifier_finds_a_use_before_its_definition, verifier_finds_another_functions_constant);
}
