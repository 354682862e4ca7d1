/* A file is the magic string, a version, the header's length, a header such as
 *
 *   {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
 *
 * and then the elements. */
#include "cli/call/npy.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof magic - 1, MAX_HEADER_BYTES = 1 << 20, HEADER_ALIGNMENT = 64 };

static const struct {
    const char *code, *name;
} npy_types[NUM_TYPES] = {
    [TYPE_BOOL] = {"b1", "bool"},   [TYPE_I8] = {"i1", "int8"},      [TYPE_I16] = {"i2", "int16"},
    [TYPE_I32] = {"i4", "int32"},   [TYPE_I64] = {"i8", "int64"},    [TYPE_U8] = {"u1", "uint8"},
    [TYPE_U16] = {"u2", "uint16"},  [TYPE_U32] = {"u4", "uint32"},   [TYPE_U64] = {"u8", "uint64"},
    [TYPE_F16] = {"f2", "float16"}, [TYPE_BF16] = {NULL, "float32"}, [TYPE_F32] = {"f4", "float32"},
    [TYPE_F64] = {"f8", "float64"},
};

const char *npy_type_name(Type type) { return npy_types[type].name; }

// ---- The header

typedef struct {
    Arena *arena;
    const char *at;
    Array *array;
    bool big_endian;
} Header;

static const char damaged[] = "its header is damaged";

static bool accept(Header *header, const char *token) {
    header->at += strspn(header->at, " \t\r\n");
    bool found = strncmp(header->at, token, strlen(token)) == 0;
    header->at += found ? strlen(token) : 0;
    return found;
}

static const char *parse_string(Header *header) {
    const char *quote = accept(header, "'") ? "'" : accept(header, "\"") ? "\"" : NULL;
    if (!quote)
        return NULL;
    const char *string = arena_strndup(header->arena, header->at, strcspn(header->at, quote));
    header->at += strlen(string);
    return accept(header, quote) ? string : NULL;
}

static const char *find_type(Header *header, const char *descr, Type *found) {
    header->big_endian = descr[0] == '>';
    const char *code = descr + (descr[0] && strchr("<>|=", descr[0]));
    for (int type = 0; type < NUM_TYPES; type++)
        if (npy_types[type].code && strcmp(npy_types[type].code, code) == 0) {
            *found = (Type)type;
            return NULL;
        }
    Text message = {.arena = header->arena};
    text_puts(&message, "its element type ");
    text_quote(&message, arena_printf(header->arena, "%.32s", descr));
    text_puts(&message, " is not one of Kiln's; convert it with '.astype(numpy.float32)' or the like");
    return text_string(&message);
}

/* As `('x', '<f4')`; padding is `('', '|V4')`. */
static const char *parse_field(Header *header, StructType *record) {
    Field field = {.name = accept(header, "(") ? parse_string(header) : NULL, .offset_bytes = record->bytes};
    const char *descr = field.name && accept(header, ",") ? parse_string(header) : NULL;
    if (!descr || !accept(header, ")"))
        return "its records must have plain fields, each one number";
    bool is_padding = !*field.name && strncmp(descr, "|V", 2) == 0;
    const char *problem = is_padding ? NULL : find_type(header, descr, &field.type);
    if (problem || header->big_endian)
        return problem ? problem : "its records are big-endian; convert them to this machine's byte order";
    long bytes = is_padding ? strtol(descr + 2, NULL, 10) : type_bytes(field.type);
    if (bytes < 0 || bytes > INT32_MAX - record->bytes)
        return damaged;
    record->bytes += (int)bytes;
    if (!is_padding)
        VEC_PUSH(header->arena, &record->fields, field);
    return NULL;
}

static const char *parse_type(Header *header) {
    header->array->record = NULL;
    if (!accept(header, "[")) {
        const char *descr = parse_string(header);
        return descr ? find_type(header, descr, &header->array->type) : damaged;
    }
    StructType *record = ARENA_NEW(header->arena, StructType);
    header->big_endian = false;
    for (bool more = true; !accept(header, "]"); more = accept(header, ",")) {
        const char *problem = more ? parse_field(header, record) : damaged;
        if (problem)
            return problem;
    }
    header->array->type = record->unit = TYPE_U8;
    header->array->record = record;
    return record->fields.count ? NULL : "its records have no fields";
}

static const char *parse_order(Header *header) {
    header->array->column_major = accept(header, "True");
    return header->array->column_major || accept(header, "False") ? NULL : damaged;
}

static const char *parse_shape(Header *header) {
    Shape *shape = &header->array->shape;
    shape->rank = 0;
    if (!accept(header, "("))
        return damaged;
    for (bool more = true; !accept(header, ")"); more = accept(header, ",")) {
        if (!more || !isdigit((unsigned char)*header->at))
            return damaged;
        if (shape->rank == MAX_RANK)
            return arena_printf(header->arena, "it has more than %d axes", MAX_RANK);
        char *end;
        errno = 0;
        shape->sizes[shape->rank++] = strtoll(header->at, &end, 10);
        if (errno)
            return "its shape is impossibly large";
        header->at = end + (*end == 'L'); // Python 2 marked long integers.
    }
    return NULL;
}

static const char *parse_header(Header *header) {
    static const struct {
        const char *key;
        const char *(*parse)(Header *);
    } fields[] = {{"descr", parse_type}, {"fortran_order", parse_order}, {"shape", parse_shape}};
    unsigned seen = 0;
    if (!accept(header, "{"))
        return damaged;
    for (bool more = true; !accept(header, "}"); more = accept(header, ",")) {
        const char *key = parse_string(header);
        int field = 0;
        while (key && field < COUNT_OF(fields) && strcmp(fields[field].key, key) != 0)
            field++;
        if (!more || !key || field == COUNT_OF(fields) || !accept(header, ":"))
            return damaged;
        const char *error = fields[field].parse(header);
        if (error)
            return error;
        seen |= 1u << field;
    }
    return seen == (1u << COUNT_OF(fields)) - 1 ? NULL : damaged;
}

static const char *read_header(FILE *file, Header *header) {
    static const char cut_short[] = "it ends inside its header";
    unsigned char start[MAGIC_BYTES + 2] = {0};
    size_t got = fread(start, 1, sizeof start, file);
    if (ferror(file))
        return strerror(errno);
    if (memcmp(start, "PK", 2) == 0)
        return "it is an archive, as 'numpy.savez' writes; save each array with 'numpy.save'";
    if (memcmp(start, magic, MAGIC_BYTES) != 0)
        return got ? "it is not a .npy file; write one with 'numpy.save'" : "it is empty";
    if (got < sizeof start)
        return cut_short;
    int version = start[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return arena_printf(header->arena, "it has .npy format version %d, and Kiln reads 1 to 3", version);
    uint32_t length = 0;
    if (fread(&length, version == 1 ? 2 : 4, 1, file) != 1)
        return cut_short;
    if (length > MAX_HEADER_BYTES)
        return damaged;
    char *text = arena_alloc(header->arena, length + 1);
    header->at = text;
    return fread(text, 1, length, file) == length ? parse_header(header) : cut_short;
}

// ---- The elements

/* As many as an i64 counts, for a pipe. */
static int64_t bytes_left(FILE *file) {
    struct stat status;
    return fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode) ? status.st_size - ftello(file) : INT64_MAX;
}

static const char *too_few_bytes(Arena *arena, const Array *array, int64_t bytes) {
    return arena_printf(arena, "it is cut short: its shape %s needs %" PRId64 " bytes of data, and it has %" PRId64,
                        shape_text(arena, &array->shape), array_bytes(array), bytes);
}

static void swap_bytes(Array *array) {
    int spare_bits = 64 - 8 * type_bytes(array->type);
    for (int64_t i = 0, count = array_elements(array); i < count; i++)
        array_set(array, i, __builtin_bswap64(array_get(array, i)) >> spare_bits);
}

const char *npy_read(FILE *file, Arena *arena, Array *array) {
    *array = (Array){0};
    Header header = {.arena = arena, .array = array};
    const char *error = read_header(file, &header);
    if (error)
        return error;
    if (array->record && array->shape.rank == MAX_RANK)
        return arena_printf(arena, "its records have more than %d axes", MAX_RANK - 1);
    if (array->record)
        array->shape.sizes[array->shape.rank++] = array->record->bytes;
    if (shape_fits(&array->shape, array->type) && bytes_left(file) < array_bytes(array))
        return too_few_bytes(arena, array, bytes_left(file));
    if (!array_allocate(array, arena))
        return arena_printf(arena, "its shape %s is too large for this machine", shape_text(arena, &array->shape));
    int64_t got = (int64_t)fread(array->data, 1, (size_t)array_bytes(array), file);
    if (got < array_bytes(array))
        return ferror(file) ? strerror(errno) : too_few_bytes(arena, array, got);
    if (header.big_endian)
        swap_bytes(array);
    // NumPy takes any byte but 0 as true, and kernels need exactly 1.
    for (int64_t i = 0; array->type == TYPE_BOOL && i < got; i++)
        array_set(array, i, array_get(array, i));
    return NULL;
}

static void print_type(Text *out, Type type) {
    text_printf(out, "'%c%s'", type_bytes(type) == 1 ? '|' : '<', npy_types[type].code);
}

static void print_record(Text *out, const StructType *record) {
    text_puts(out, "[");
    for (int i = 0; i < record->fields.count; i++) {
        const Field *field = &record->fields.items[i];
        text_printf(out, "('%s', ", field->name);
        print_type(out, field->type);
        int next = i + 1 < record->fields.count ? field[1].offset_bytes : record->bytes;
        int padding = next - field->offset_bytes - type_bytes(field->type);
        text_printf(out, "), %s", padding ? arena_printf(out->arena, "('', '|V%d'), ", padding) : "");
    }
    text_puts(out, "]");
}

Text npy_header(const Array *array, Arena *arena) {
    Text fields = {.arena = arena};
    text_puts(&fields, "{'descr': ");
    if (array->record)
        print_record(&fields, array->record);
    else
        print_type(&fields, array->type);
    text_printf(&fields, ", 'fortran_order': %s, 'shape': (", array->column_major ? "True" : "False");
    int rank = array->shape.rank - (array->record != NULL);
    for (int axis = 0; axis < rank; axis++)
        text_printf(&fields, "%s%" PRId64, axis ? ", " : "", array->shape.sizes[axis]);
    text_puts(&fields, rank == 1 ? ",), }" : "), }");

    Text header = {.arena = arena};
    text_puts(&header, magic);
    text_append(&header, (const char[]){1, 0}, 2);
    while ((header.length + sizeof(uint16_t) + fields.length + 1) % HEADER_ALIGNMENT)
        text_puts(&fields, " ");
    text_puts(&fields, "\n");
    text_append(&header, (const char *)&(uint16_t){(uint16_t)fields.length}, sizeof(uint16_t));
    text_append(&header, fields.chars, fields.length);
    return header;
}
