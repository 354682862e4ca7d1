#include "cli/call/array.h"

#include "support/numbers.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

const char *shape_text(Arena *arena, const Shape *shape) {
    Text text = {.arena = arena};
    text_puts(&text, "[");
    for (int axis = 0; axis < shape->rank; axis++)
        text_printf(&text, "%s%" PRId64, axis ? ", " : "", shape->sizes[axis]);
    text_puts(&text, "]");
    return text_string(&text);
}

bool shape_fits(const Shape *shape, Type type) {
    int64_t bytes = type_bytes(type);
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->sizes[axis] < 0 || __builtin_mul_overflow(bytes, max_i64(shape->sizes[axis], 1), &bytes))
            return false;
    return true;
}

int64_t array_elements(const Array *array) {
    int64_t count = 1;
    for (int axis = 0; axis < array->shape.rank; axis++)
        count *= array->shape.sizes[axis];
    return count;
}

int64_t array_bytes(const Array *array) { return array_elements(array) * type_bytes(array->type); }

int64_t array_dense_stride(const Array *array, int axis) {
    int64_t stride = 1;
    for (int other = 0; other < array->shape.rank; other++)
        if (array->column_major ? other < axis : other > axis)
            stride *= array->shape.sizes[other];
    return stride;
}

static void allocate(Array *array, Arena *arena) {
    char *memory = arena_alloc(arena, (size_t)array_bytes(array) + ARRAY_ALIGNMENT);
    array->data = memory + -(uintptr_t)memory % ARRAY_ALIGNMENT;
}

bool array_allocate(Array *array, Arena *arena) {
    if (!shape_fits(&array->shape, array->type) || array_bytes(array) / sysconf(_SC_PAGESIZE) > sysconf(_SC_PHYS_PAGES))
        return false;
    allocate(array, arena);
    return true;
}

Array array_copy(const Array *array, Arena *arena) {
    Array copy = *array;
    allocate(&copy, arena);
    memcpy(copy.data, array->data, (size_t)array_bytes(array));
    return copy;
}

Array array_converted(const Array *array, Type type, Arena *arena) {
    Array result = *array;
    if (type == array->type)
        return result;
    result.type = type;
    allocate(&result, arena);
    for (int64_t i = 0, count = array_elements(array); i < count; i++)
        array_set(&result, i, bits_convert(type, array->type, array_get(array, i)));
    return result;
}

Array array_row_major(const Array *array, Arena *arena) {
    Array result = *array;
    if (!array->column_major)
        return result;
    result.column_major = false;
    allocate(&result, arena);
    for (int64_t from = 0, count = array_elements(array); from < count; from++) {
        int64_t to = 0, rest = from;
        for (int axis = 0; axis < array->shape.rank; axis++) {
            to = to * array->shape.sizes[axis] + rest % array->shape.sizes[axis];
            rest /= array->shape.sizes[axis];
        }
        array_set(&result, to, array_get(array, from));
    }
    return result;
}

static int64_t count_structs(const Array *array) { return array_elements(array) / record_units(array->record); }

static char *field_address(const Array *structs, const Field *field, int64_t index) {
    return structs->data + index * structs->record->bytes + field->offset_bytes;
}

Array array_field(const Array *structs, const Field *field, Arena *arena) {
    Array values = {.type = field->type, .shape = structs->shape, .column_major = structs->column_major};
    values.shape.rank--;
    allocate(&values, arena);
    for (int64_t i = 0, count = count_structs(structs); i < count; i++)
        array_set(&values, i, bits_load(field->type, field_address(structs, field, i)));
    return array_row_major(&values, arena);
}

void array_set_field(Array *structs, const Field *field, const Array *values) {
    for (int64_t i = 0, count = count_structs(structs); i < count; i++)
        bits_store(field->type, field_address(structs, field, i), array_get(values, i));
}

/* A step of the SplitMix64 generator. */
static uint64_t next_random(uint64_t *state) {
    uint64_t word = *state += 0x9e3779b97f4a7c15U;
    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9U;
    word = (word ^ word >> 27) * 0x94d049bb133111ebU;
    return word ^ word >> 31;
}

/* The Box-Muller transform, on the two halves of the word. */
static double standard_normal(uint64_t random) {
    double radius = ((double)(random >> 32) + 1) * 0x1p-32, turn = (double)(uint32_t)random * 0x1p-32;
    return sqrt(-2 * log(radius)) * cos(2 * M_PI * turn);
}

static Bits random_bits(Type type, uint64_t *state) {
    uint64_t random = next_random(state);
    return type_is_float(type) ? bits_from_double(type, standard_normal(random))
                               : random >> (type == TYPE_BOOL ? 63 : 62);
}

void array_fill_random(Array *array, uint64_t seed) {
    for (int64_t i = 0, count = array->record ? 0 : array_elements(array); i < count; i++)
        array_set(array, i, random_bits(array->type, &seed));
    for (int64_t i = 0, count = array->record ? count_structs(array) : 0; i < count; i++)
        VEC_FOR(field, &array->record->fields)
            bits_store(field->type, field_address(array, field, i), random_bits(field->type, &seed));
}

const char *array_place_text(Arena *arena, const Array *array, int64_t offset) {
    Shape place = {.rank = array->shape.rank};
    for (int axis = 0; axis < place.rank; axis++)
        place.sizes[axis] = offset / array_dense_stride(array, axis) % array->shape.sizes[axis];
    return shape_text(arena, &place);
}

/* Shows `edge` items at each end of the axis, or all of them. */
static void print_axis(Text *out, const Array *array, int axis, int64_t offset, int64_t edge) {
    if (axis == array->shape.rank) {
        bits_print(out, array->type, array_get(array, offset));
        return;
    }
    if (array->record && axis == array->shape.rank - 1) {
        VEC_FOR(field, &array->record->fields) {
            text_puts(out, field == array->record->fields.items ? "[" : ", ");
            bits_print(out, field->type, bits_load(field->type, field_address(array, field, offset)));
        }
        text_puts(out, "]");
        return;
    }
    int64_t size = array->shape.sizes[axis];
    text_puts(out, "[");
    for (int64_t i = 0; i < size; i++) {
        text_puts(out, i ? ", " : "");
        if (i == edge && size - edge > edge) {
            text_puts(out, "..., ");
            i = size - edge;
        }
        print_axis(out, array, axis + 1, offset * size + i, edge);
    }
    text_puts(out, "]");
}

bool array_print(Text *out, const Array *array) {
    int64_t items = 1; // An empty array still prints a pair of brackets for each row.
    for (int axis = 0; axis < array->shape.rank && array->shape.sizes[axis] > 0; axis++)
        items *= array->shape.sizes[axis];
    bool whole = items <= ARRAY_MAX_PRINTED;
    print_axis(out, array, 0, 0, whole ? INT64_MAX : array->shape.rank <= 4 ? 3 : 1);
    return whole;
}
