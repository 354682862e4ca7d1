#include "cli/call/given.h"

#include "cli/call/npy.h"
#include "compiler/ir/memory.h"

#include <errno.h>
#include <string.h>

const Given *given_find(const GivenList *givens, const char *name) {
    VEC_FOR(given, givens)
        if (strcmp(given->name, name) == 0)
            return given;
    return NULL;
}

const Shape *given_shape(const Given *given) {
    if (given && given->structs.rank)
        return &given->structs;
    if (given && given->kind == GIVEN_LIST)
        return &given->list.shape;
    return given && given->kind == GIVEN_FILE ? &given->file.shape : NULL;
}

// ---- Reading

static bool read_file(Job *job, Given *given) {
    FILE *file = fopen(given->text, "rb");
    if (!file && !ends_with(given->text, ".npy"))
        return job_fail(job, "'%s' is an array: give a .npy file, a list such as [1,2,3], or 'random', not '%s'",
                        given->name, given->text);
    const char *problem = file ? npy_read(file, job->arena, &given->file) : strerror(errno);
    if (file)
        fclose(file);
    return !problem || job_fail(job, "cannot read '%s' for '%s': %s", given->text, given->name, problem);
}

/* Structs are given as records, or with a last axis that has a number for each field. */
static bool read_structs(Job *job, Given *given, const StructType *record, int rank) {
    Shape shape = *given_shape(given);
    if (given->kind == GIVEN_LIST && given->list.elements.count == 0 && shape.rank < rank)
        return true;
    if (shape.rank != rank || (!given->file.record && shape.sizes[rank - 1] != record->fields.count)) {
        shape.rank -= given->file.record != NULL;
        return job_fail(
            job, "'%s' must have %d %s of '%s', each a record or a list of %d fields, but its value has shape %s",
            given->name, rank - 1, rank == 2 ? "axis" : "axes", record->name, record->fields.count,
            shape_text(job->arena, &shape));
    }
    given->structs = shape;
    given->structs.rank--;
    return true;
}

static bool read_array(Job *job, Given *given, const Op *param) {
    int rank = array_rank(op_result(param, 0));
    given->kind = strcmp(given->text, "random") == 0 ? GIVEN_RANDOM : given->text[0] == '[' ? GIVEN_LIST : GIVEN_FILE;
    if (given->kind == GIVEN_RANDOM)
        return true;
    if (given->kind == GIVEN_FILE && !read_file(job, given))
        return false;
    const char *problem =
        given->kind == GIVEN_LIST ? nested_list_from_text(given->text, job->arena, &given->list) : NULL;
    if (problem)
        return job_fail(job, "bad list for '%s': %s", given->name, problem);
    if (param_record(param))
        return read_structs(job, given, param_record(param), rank);
    if (given->file.record)
        return job_fail(job, "cannot read '%s' for '%s': it holds records; save each field as an array of its own",
                        given->text, given->name);
    const Shape *shape = given_shape(given);
    bool open = given->kind == GIVEN_LIST && given->list.elements.count == 0 && shape->rank < rank;
    if (shape->rank != rank && !open)
        return job_fail(job, "'%s' must have %d %s, but its value has shape %s", given->name, rank,
                        rank == 1 ? "axis" : "axes", shape_text(job->arena, shape));
    return true;
}

bool given_read(Job *job, const Function *fn, GivenList *givens) {
    OpList params = function_params(fn, job->arena), named = {0};
    StringList names = {0};
    VEC_FOR(param, &params)
        if (param_role(*param) != ROLE_STRIDE) {
            VEC_PUSH(job->arena, &names, param_name(*param));
            VEC_PUSH(job->arena, &named, *param);
        }
    VEC_FOR(arg, &fn->type_args)
        VEC_PUSH(job->arena, &names, arg->name);
    VEC_FOR(word, &job->options.values) {
        size_t length = strcspn(*word, "=");
        Given given = {.name = arena_strndup(job->arena, *word, length), .text = *word + length + 1};
        int place = strings_find(&names, given.name);
        if (place < 0)
            return job_fail(job, "the kernel '%s' has no parameter, dimension or generic '%s'%s", fn->name, given.name,
                            strings_hint(job->arena, &names, given.name));
        if (given_find(givens, given.name))
            return job_fail(job, "'%s' is given twice", given.name);
        if (!*given.text)
            return job_fail(job, "'%s=' has no value after it", given.name);
        Op *param = place < named.count ? named.items[place] : NULL;
        if (param && param->kind == OP_ARRAY && !read_array(job, &given, param))
            return false;
        VEC_PUSH(job->arena, givens, given);
    }
    return true;
}

// ---- Converting

/* A file's values stay what they are: bools, integers or floats. */
static const char *check_file(const Given *given, Type type, Arena *arena) {
    const Array *file = &given->file;
    if (type_is_float(file->type) != type_is_float(type) || type_is_integer(file->type) != type_is_integer(type))
        return arena_printf(arena, "'%s' holds %s, not %s; save it with '.astype(\"%s\")'", given->text,
                            npy_type_name(file->type), type_name(type), npy_type_name(type));
    int64_t count = type_is_integer(type) && type != file->type ? array_elements(file) : 0;
    for (int64_t i = 0; i < count; i++) {
        if (integer_fits(type, file->type, array_get(file, i)))
            continue;
        Text value = {.arena = arena};
        bits_print(&value, file->type, array_get(file, i));
        return arena_printf(arena, "'%s' holds %s, and %s at %s does not fit %s; give the parameter a wider type",
                            given->text, npy_type_name(file->type), text_string(&value),
                            array_place_text(arena, file, i), type_name(type));
    }
    return NULL;
}

/* With a NULL array it only checks. */
static const char *convert_list(const NestedList *list, Type type, Array *array, Arena *arena) {
    for (int i = 0; i < list->elements.count; i++) {
        Bits bits;
        const char *problem = scalar_from_text(list->elements.items[i], type, arena, &bits);
        if (problem)
            return problem;
        if (array)
            array_set(array, i, bits);
    }
    return NULL;
}

/* One field's values, as if they had been given alone. False if the file's records lack it. */
static bool take_field(const Given *given, const StructType *record, int index, Given *column, Arena *arena) {
    *column = (Given){.name = given->name, .text = given->text, .kind = given->kind};
    for (int i = index; i < given->list.elements.count; i += record->fields.count)
        VEC_PUSH(arena, &column->list.elements, given->list.elements.items[i]);
    if (given->kind == GIVEN_LIST)
        return true;
    Array file = given->file.record ? given->file : array_row_major(&given->file, arena);
    StructType rows = {.bytes = record->fields.count * type_bytes(file.type), .unit = file.type};
    const Field *field = file.record ? record_field(file.record, record->fields.items[index].name)
                                     : &(Field){NULL, file.type, index * type_bytes(file.type)};
    file.record = file.record ? file.record : &rows;
    if (field)
        column->file = array_field(&file, field, arena);
    return field != NULL;
}

static const char *convert_structs(const Given *given, Array *array, Arena *arena) {
    const StructType *record = array->record;
    if (!array_allocate(array, arena))
        return "it is too large";
    for (int i = 0; i < record->fields.count; i++) {
        const Field *field = &record->fields.items[i];
        Given column;
        Array values = {.type = field->type, .shape = array->shape};
        values.shape.rank--;
        const char *problem = take_field(given, record, i, &column, arena) ? given_elements(&column, &values, arena)
                                                                           : "the file's records lack it";
        if (problem)
            return arena_printf(arena, "in the field '%s', %s", field->name, problem);
        array_set_field(array, field, &values);
    }
    return NULL;
}

const char *given_elements(const Given *given, Array *array, Arena *arena) {
    if (array->record)
        return convert_structs(given, array, arena);
    if (given->kind == GIVEN_LIST)
        return array_allocate(array, arena) ? convert_list(&given->list, array->type, array, arena) : "it is too large";
    const char *problem = check_file(given, array->type, arena);
    if (!problem)
        *array = array_converted(&given->file, array->type, arena);
    return problem;
}

int given_type_distance(const Given *given, Type type, Arena *arena) {
    enum { SAME = 0, SAVED_AS = 1, CONVERTED = 2, UNSUITED = 1000 };
    if (given->structs.rank)
        return SAME;
    if (given->kind == GIVEN_LIST)
        return convert_list(&given->list, type, NULL, arena) ? UNSUITED : SAME;
    if (given->kind != GIVEN_FILE || given->file.type == type)
        return SAME;
    if (given->file.type == TYPE_F32 && type == TYPE_BF16)
        return SAVED_AS;
    return check_file(given, type, arena) ? UNSUITED : CONVERTED;
}
