#include "support/intern.h"
#include "support/numbers.h"
#include "tests/unit/fixture.h"

#include <errno.h>
#include <stdalign.h>
#include <string.h>

START_TEST(arena_gives_zeroed_aligned_separate_memory) {
    for (size_t bytes = 1; bytes < 1 << 22; bytes = bytes * 3 + 1) {
        unsigned char *block = arena_alloc(&arena, bytes);
        ck_assert_uint_eq((uintptr_t)block % alignof(max_align_t), 0);
        ck_assert(block[0] == 0 && memcmp(block, block + 1, bytes - 1) == 0);
        memset(block, 0xff, bytes);
    }
}
END_TEST

START_TEST(vec_keeps_its_items_as_it_grows) {
    VEC(int) numbers = {0};
    VEC_PUSH(&arena, &numbers, 0);
    for (int i = 1; i < 1000; i++)
        VEC_PUSH(&arena, &numbers, numbers.items[numbers.count - 1] + 1);
    int expected = 0;
    VEC_FOR(number, &numbers)
        ck_assert_int_eq(*number, expected++);
    ck_assert_int_eq(expected, 1000);
}
END_TEST

START_TEST(map_takes_any_key) {
    static char marks[2000];
    Map map = {.arena = &arena};
    ck_assert_ptr_null(map_find(&map, 0));
    for (uint64_t i = 0; i < sizeof marks; i++)
        *map_slot(&map, i << 40) = &marks[i];
    *map_slot(&map, UINT64_MAX) = marks;
    for (uint64_t i = 0; i < sizeof marks; i++)
        ck_assert_ptr_eq(map_find(&map, i << 40), &marks[i]);
    ck_assert_ptr_eq(map_find(&map, UINT64_MAX), marks);
    ck_assert_ptr_null(map_find(&map, 1));
}
END_TEST

START_TEST(interned_strings_compare_by_address) {
    Map table = {.arena = &arena};
    const char *row = intern(&table, "rows", 3);
    ck_assert_str_eq(row, "row");
    ck_assert_ptr_eq(intern(&table, "row", 3), row);
    ck_assert_ptr_ne(intern(&table, "rows", 4), row);
    ck_assert_str_eq(intern(&table, "", 0), "");
}
END_TEST

START_TEST(text_grows_and_quotes) {
    Text text = {.arena = &arena};
    ck_assert_str_eq(text_string(&text), "");
    text_printf(&text, "%*s", 5000, "|");
    text_quote(&text, "a\"\\\n\t7?\?/\xc3\xa9");
    ck_assert_str_eq(text_string(&text) + 4999, "|\"a\\\"\\\\\\n\\0117\\077?/\\303\\251\"");
}
END_TEST

START_TEST(sizes_round_correctly) {
    ck_assert_int_eq(cdiv_i64(INT64_MAX, 2), (int64_t)1 << 62);
    ck_assert_int_eq(cdiv_i64(0, 7), 0);
    ck_assert(!is_power_of_two(0) && !is_power_of_two(INT64_MIN) && !is_power_of_two(6) && is_power_of_two(1));
    ck_assert_int_eq(next_power_of_two(0), 1);
    ck_assert_int_eq(next_power_of_two(64), 64);
    ck_assert_int_eq(next_power_of_two(65), 128);
}
END_TEST

START_TEST(unreadable_sources_say_why) {
    ck_assert(!source_read(&arena, "/no/such/file") && errno == ENOENT);
    ck_assert(!source_read(&arena, "/") && errno == EISDIR);
    ck_assert(!source_read(&arena, "/dev/zero") && errno == EFBIG);
}
END_TEST

START_TEST(caret_lines_up_after_tabs_and_wide_characters) {
    const char text[] = "\xef\xbb\xbfone\r\n\t\xc3\xa9 = bad;\r\n";
    const Source *source = source_from_text(&arena, "a.tile", text, strlen(text));
    diag_error(&diags, (Span){source, 2, 7, 3}, "no %s", "good");
    ck_assert_str_eq(messages(), "a.tile:2:7: error: no good\n  \t\xc3\xa9 = bad;\n  \t    ^~~\n");
}
END_TEST

START_TEST(repeated_message_is_kept_once_with_its_notes) {
    for (int i = 0; i < 2; i++) {
        diag_error(&diags, (Span){0}, "again");
        diag_note(&diags, (Span){0}, "because");
    }
    ck_assert_int_eq(diags.num_errors, 2);
    ck_assert_str_eq(messages(), "kiln: error: again\nkiln: note: because\n");
}
END_TEST

START_TEST(first_error_survives_a_flood_of_warnings) {
    for (int i = 0; i < 2 * DIAG_MAX_MESSAGES; i++)
        diag_warning(&diags, (Span){0}, "%d", i);
    diags.strict = true;
    diag_warning(&diags, (Span){0}, "last");
    ck_assert_int_eq(diags.list.count, DIAG_MAX_MESSAGES + 1);
    ck_assert_ptr_nonnull(strstr(messages(), "error: last"));
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("support", arena_gives_zeroed_aligned_separate_memory, vec_keeps_its_items_as_it_grows,
                    map_takes_any_key, interned_strings_compare_by_address, text_grows_and_quotes,
                    sizes_round_correctly, unreadable_sources_say_why, caret_lines_up_after_tabs_and_wide_characters,
                    repeated_message_is_kept_once_with_its_notes, first_error_survives_a_flood_of_warnings);
}
