/* The test for shared elements, against marking every byte. */
#include "tests/unit/runtime_checks.h"

#include "runtime/array.h"
#include "support/map.h"

enum { MEMORY_BYTES = 4096, CASES = 20000 };

typedef struct {
    Array array;
    int64_t sizes[3], strides[3];
} View;

static int64_t draw(uint64_t *seed, int64_t least, int64_t most) {
    *seed = hash_mix(*seed, 1);
    return least + (int64_t)((*seed >> 16) % (uint64_t)(most - least + 1));
}

static void draw_view(uint64_t *seed, View *view) {
    int element_bytes = 1 << draw(seed, 0, 3);
    view->array = (Array){.element_bytes = element_bytes, .sizes = view->sizes};
    view->array.address = (uint64_t)(MEMORY_BYTES / 2 + element_bytes * draw(seed, -12, 12));
    view->array.rank = (int)draw(seed, 1, 3);
    view->array.strides = draw(seed, 0, 4) ? view->strides : NULL;
    for (int axis = 0; axis < 3; axis++) {
        view->sizes[axis] = draw(seed, 1, 5);
        view->strides[axis] = draw(seed, -15, 15);
    }
    ck_assert_int_eq(kiln_measure_array(NULL, "test", &view->array), KILN_OK);
}

/* Adds 1 to each byte of each element. */
static void mark(const Array *array, int axis, int64_t offset, unsigned char *marks) {
    if (axis == array->rank)
        for (int byte = 0; byte < array->element_bytes; byte++)
            marks[(int64_t)array->address + offset * array->element_bytes + byte]++;
    else
        for (int64_t i = 0; i < array->sizes[axis]; i++)
            mark(array, axis + 1, array->strides ? offset + i * array->strides[axis] : offset * array->sizes[axis] + i,
                 marks);
}

START_TEST(small_views_get_the_exact_answer) {
    uint64_t seed = 1;
    int overlapping = 0;
    for (int n = 0; n < CASES; n++) {
        View a, b;
        draw_view(&seed, &a);
        draw_view(&seed, &b);
        unsigned char in_a[MEMORY_BYTES] = {0}, in_b[MEMORY_BYTES] = {0};
        mark(&a.array, 0, 0, in_a);
        mark(&b.array, 0, 0, in_b);
        bool shared = false, repeated = false;
        for (int64_t i = 0; i < a.array.bytes; i++) {
            shared |= in_a[a.array.lowest + (uint64_t)i] && in_b[a.array.lowest + (uint64_t)i];
            repeated |= in_a[a.array.lowest + (uint64_t)i] > 1;
        }
        if (kiln_arrays_overlap(&a.array, &b.array) != shared || kiln_array_overlaps_itself(&a.array) != repeated)
            ck_abort_msg("case %d", n);
        overlapping += shared;
    }
    ck_assert(overlapping > CASES / 10 && overlapping < CASES - CASES / 10);
}

/* Of a matrix of 2^20 by 2^20 floats. */
static bool windows_overlap(int64_t columns, int64_t step, int64_t second_offset) {
    const int64_t sizes[] = {1 << 20, columns}, strides[] = {1 << 20, step};
    Array a = {.address = 4096, .element_bytes = 4, .rank = 2, .sizes = sizes, .strides = strides}, b = a;
    b.address += 4 * (uint64_t)second_offset;
    ck_assert(!kiln_measure_array(NULL, "test", &a) && !kiln_measure_array(NULL, "test", &b));
    ck_assert(!kiln_array_overlaps_itself(&a));
    return kiln_arrays_overlap(&a, &b);
}

START_TEST(so_do_views_of_a_huge_matrix) {
    ck_assert(!windows_overlap(1 << 19, 2, 1));
    ck_assert(windows_overlap(1 << 19, 2, 2));
    ck_assert(!windows_overlap(1 << 19, 1, 1 << 19));
    ck_assert(windows_overlap(1 << 19, 1, (1 << 19) - 1));
    ck_assert(windows_overlap(1000, 3, (INT64_C(1) << 39) + 2997));
    ck_assert(!windows_overlap(1000, 3, (INT64_C(1) << 39) + 2996));
}

Suite *test_suite(void) {
    TCase *tests = tcase_create("overlap");
    tcase_add_test(tests, small_views_get_the_exact_answer);
    tcase_add_test(tests, so_do_views_of_a_huge_matrix);
    Suite *suite = suite_create("overlap");
    suite_add_tcase(suite, tests);
    return suite;
}
