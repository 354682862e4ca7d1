#include "runtime/function.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* The compiler drops checks on the ground that dimensions are below this. */
#define DIMENSION_LIMIT (UINT64_C(1) << 62)

void kiln_phrase_add(Phrase *phrase, const char *format, ...) {
    size_t length = strlen(phrase->chars);
    va_list args;
    va_start(args, format);
    vsnprintf(phrase->chars + length, sizeof phrase->chars - length, format, args);
    va_end(args);
}

void kiln_phrase_add_value(Phrase *phrase, kiln_type type, int64_t value) {
    if (type == KILN_BOOL)
        kiln_phrase_add(phrase, "%s", value ? "true" : "false");
    else
        kiln_phrase_add(phrase, "%" PRId64, value);
}

kiln_status kiln_check_function(kiln_stream *stream, const kiln_function *function) {
    if (!function)
        return kiln_fail(stream, KILN_REFUSED, "the function's descriptor is null");
    if (function->abi_version > KILN_ABI_VERSION)
        return kiln_fail(stream, KILN_UNAVAILABLE,
                         "%s was built by a later Kiln: it needs version %d of libkiln's interface, and this is %d",
                         function->name, function->abi_version, KILN_ABI_VERSION);
    return KILN_OK;
}

bool kiln_alternative_matches(const kiln_function *function, const kiln_alternative *alternative,
                              const uint64_t *arguments, const bool *given) {
    for (int i = 0, column = 0; i < function->num_parameters; i++)
        if (function->parameters[i].fixed && alternative->values[column++] != (int64_t)arguments[i] &&
            (!given || given[i]))
            return false;
    return true;
}

/* The first alternative in which a fixed parameter has this value, or -1. */
static int find_value(const kiln_function *function, int column, int64_t value) {
    for (int i = 0; i < function->num_alternatives; i++)
        if (function->alternatives[i].values[column] == value)
            return i;
    return -1;
}

static int column_of(const kiln_function *function, int position) {
    int column = 0;
    for (int i = 0; i < position; i++)
        column += function->parameters[i].fixed;
    return column;
}

void kiln_phrase_add_alternatives(Phrase *phrase, const kiln_function *function, int position) {
    int column = column_of(function, position);
    for (int i = 0; i < function->num_alternatives; i++) {
        int64_t value = function->alternatives[i].values[column];
        if (find_value(function, column, value) != i)
            continue;
        kiln_phrase_add(phrase, "%s", i ? " or " : "");
        kiln_phrase_add_value(phrase, function->parameters[position].type, value);
    }
}

kiln_status kiln_refuse_alternatives(kiln_stream *stream, const kiln_function *function, const uint64_t *arguments,
                                     const bool *given) {
    for (int i = 0; i < function->num_parameters; i++) {
        const kiln_parameter *parameter = &function->parameters[i];
        if (!parameter->fixed || (given && !given[i]) ||
            find_value(function, column_of(function, i), (int64_t)arguments[i]) >= 0)
            continue;
        Phrase value = {0}, listed = {0};
        kiln_phrase_add_value(&value, parameter->type, (int64_t)arguments[i]);
        kiln_phrase_add_alternatives(&listed, function, i);
        return kiln_fail(stream, KILN_REFUSED, "%s: '%s' is %s, but the kernel was built for %s", function->kernel_name,
                         parameter->name, value.chars, listed.chars);
    }
    return kiln_fail(stream, KILN_REFUSED, "%s: the kernel was not built for this combination of generics",
                     function->kernel_name);
}

kiln_status kiln_check_dimensions(kiln_stream *stream, const kiln_function *function, const uint64_t *arguments) {
    for (int i = 0; i < function->num_parameters; i++)
        if (function->parameters[i].role == KILN_DIMENSION && arguments[i] >= DIMENSION_LIMIT)
            return kiln_fail(stream, KILN_REFUSED, "%s: dimension '%s' %s (%" PRId64 ")", function->kernel_name,
                             function->parameters[i].name, (int64_t)arguments[i] < 0 ? "is negative" : "overflows",
                             (int64_t)arguments[i]);
    return KILN_OK;
}
