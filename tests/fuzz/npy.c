/* A .npy file. What is accepted is reordered, converted and printed. */
#include "cli/npy.h"

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    FILE *file = fuzz_file(bytes, length);
    Arena arena = {0};
    Array array;
    if (!npy_read(file, &arena, &array)) {
        assert((size_t)array_bytes(&array) < length);
        array = array_row_major(&array, &arena);
        array_print(&(Text){.arena = &arena}, &array);
        npy_header(&array, &arena);
        if (shape_fits(&array.shape, TYPE_BF16))
            array_converted(&array, TYPE_BF16, &arena);
    }
    fclose(file);
    arena_release(&arena);
    return 0;
}
