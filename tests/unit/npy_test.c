#include "cli/call/npy.h"

#include <check.h>
#include <string.h>

static Arena arena;

static void release(void) { arena_release(&arena); }

static const char *read_bytes(const char *bytes, size_t length, Array *array) {
    FILE *file = tmpfile();
    ck_assert_ptr_nonnull(file);
    fwrite(bytes, 1, length, file);
    ck_assert_int_eq(fseek(file, 0, SEEK_SET), 0);
    const char *problem = npy_read(file, &arena, array);
    fclose(file);
    return problem;
}

static Text make_file(char version, const char *header, const char *data, size_t data_length) {
    Text file = {.arena = &arena};
    uint32_t length = (uint32_t)strlen(header);
    text_puts(&file, "\x93NUMPY");
    text_append(&file, (const char[]){version, 0}, 2);
    text_append(&file, (const char *)&length, version == 1 ? 2 : 4);
    text_puts(&file, header);
    text_append(&file, data, data_length);
    return file;
}

static const char *printed(const Array *array) {
    Text text = {.arena = &arena};
    Array rows = array_row_major(array, &arena);
    array_print(&text, &rows);
    return text_string(&text);
}

static const struct {
    const char *header, *data;
    size_t length;
    const char *values;
} good_files[] = {
    {"{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }  \n", "\x01\x00\xfe\xff", 4, "[1, -2]"},
    {"{'descr': '>i2', 'fortran_order': False, 'shape': (2,), }\n", "\x00\x01\xff\xfe", 4, "[1, -2]"},
    {"{'descr': '>f4', 'fortran_order': False, 'shape': (1,), }\n", "\x3f\xc0\x00\x00", 4, "[1.5]"},
    {"{'descr': '<f2', 'fortran_order': False, 'shape': (1,), }\n", "\x00\xfc", 2, "[-inf]"},
    {"{'descr': '|b1', 'fortran_order': False, 'shape': (3,), }\n", "\x00\x01\x07", 3, "[false, true, true]"},
    {"{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3), }\n", "\1\4\2\5\3\6", 6, "[[1, 2, 3], [4, 5, 6]]"},
    {"{\"shape\":(2L,0L),\"descr\":\"<f8\",\"fortran_order\":False}", "", 0, "[[], []]"},
};

START_TEST(reads_every_version) {
    for (char version = 1; version <= 3; version++) {
        Text file = make_file(version, good_files[_i].header, good_files[_i].data, good_files[_i].length);
        Array array;
        ck_assert_pstr_eq(read_bytes(file.chars, file.length, &array), NULL);
        ck_assert_str_eq(printed(&array), good_files[_i].values);
    }
}
END_TEST

START_TEST(refuses_every_truncation) {
    Text file = make_file(2, good_files[_i].header, good_files[_i].data, good_files[_i].length);
    Array array;
    for (size_t length = 0; length < file.length; length++)
        ck_assert_ptr_nonnull(read_bytes(file.chars, length, &array));
}
END_TEST

static const struct {
    char version;
    const char *header, *problem;
} bad_files[] = {
    {4, "{'descr': '<f4', 'fortran_order': False, 'shape': (), }", "version 4"},
    {1, "{'descr': '<c8', 'fortran_order': False, 'shape': (1,), }", "\"<c8\""},
    {1, "{'descr': '|O', 'fortran_order': False, 'shape': (1,), }", "\"|O\""},
    {1, "{'descr': '', 'fortran_order': False, 'shape': (1,), }", "element type"},
    {1, "{'descr': [('a', '<f4', (3,))], 'fortran_order': False, 'shape': (1,), }", "plain fields"},
    {1, "{'descr': [('a', '>f4')], 'fortran_order': False, 'shape': (1,), }", "big-endian"},
    {1, "{'descr': [], 'fortran_order': False, 'shape': (1,), }", "no fields"},
    {1, "{'descr': '<f4', 'shape': (1,), }", "damaged"},
    {1, "{'descr': '<f4", "damaged"},
    {1, "{'descr': '<f4', 'fortran_order': 0, 'shape': (1,), }", "damaged"},
    {1, "{'descr': '<f4', 'fortran_order': False, 'shape': (-1,), }", "damaged"},
    {1, "{'descr': '<f4', 'fortran_order': False, 'shape': (1 1), }", "damaged"},
    {1, "{'descr': '<f4', 'fortran_order': False, 'shape': (1,1,1,1,1,1,1,1,1), }", "more than 8 axes"},
    {1, "{'descr': '<f4', 'fortran_order': False, 'shape': (99999999999999999999,), }", "impossibly large"},
    {1, "{'descr': '<f4', 'fortran_order': False, 'shape': (4294967296, 4294967296), }", "too large"},
    {1, "{'descr': '<f4', 'fortran_order': False, 'shape': (1000000000000,), }", "cut short"},
};

START_TEST(names_the_problem) {
    Text file = make_file(bad_files[_i].version, bad_files[_i].header, "\0\0\0\0\0\0\0\0", 8);
    Array array;
    const char *problem = read_bytes(file.chars, file.length, &array);
    ck_assert_msg(problem && strstr(problem, bad_files[_i].problem), "got: %s", problem ? problem : "an array");
}
END_TEST

START_TEST(reads_what_it_writes) {
    Array array = {.type = _i == TYPE_BF16 ? TYPE_F32 : (Type)_i, .shape = {3, {2, 1, 5}}}, again;
    ck_assert(array_allocate(&array, &arena));
    array_fill_random(&array, 1);
    Text file = npy_header(&array, &arena);
    ck_assert_uint_eq(file.length % 64, 0);
    text_append(&file, array.data, (size_t)array_bytes(&array));
    ck_assert_pstr_eq(read_bytes(file.chars, file.length, &again), NULL);
    ck_assert_int_eq(again.type, array.type);
    ck_assert_str_eq(printed(&again), printed(&array));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("npy");
    TCase *cases = tcase_create("npy");
    tcase_add_checked_fixture(cases, NULL, release);
    tcase_add_loop_test(cases, reads_every_version, 0, COUNT_OF(good_files));
    tcase_add_loop_test(cases, refuses_every_truncation, 0, COUNT_OF(good_files));
    tcase_add_loop_test(cases, names_the_problem, 0, COUNT_OF(bad_files));
    tcase_add_loop_test(cases, reads_what_it_writes, 0, NUM_TYPES);
    suite_add_tcase(suite, cases);
    return suite;
}
