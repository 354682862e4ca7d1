/* Reading a function's descriptor. */
#pragma once

#include "runtime/array.h"

#pragma GCC visibility push(hidden)

/* Part of a message. Start one as `Phrase phrase = {0}`; what does not fit is dropped. */
typedef struct {
    char chars[512];
} Phrase;

__attribute__((format(printf, 2, 3))) void kiln_phrase_add(Phrase *phrase, const char *format, ...);
/* Adds an integer or a bool. */
void kiln_phrase_add_value(Phrase *phrase, kiln_type type, int64_t value);

/* Refuses a null descriptor, or one from a later Kiln. */
kiln_status kiln_check_function(kiln_stream *stream, const kiln_function *function);
/* Whether the alternative has the arguments' value for each fixed parameter, or for each that is `given`. */
bool kiln_alternative_matches(const kiln_function *function, const kiln_alternative *alternative,
                              const uint64_t *arguments, const bool *given);
/* Refuses arguments that no alternative matches. */
kiln_status kiln_refuse_alternatives(kiln_stream *stream, const kiln_function *function, const uint64_t *arguments,
                                     const bool *given);
/* Adds the values that a fixed parameter takes, as in "64 or 128". */
void kiln_phrase_add_alternatives(Phrase *phrase, const kiln_function *function, int position);
kiln_status kiln_check_dimensions(kiln_stream *stream, const kiln_function *function, const uint64_t *arguments);

/* Of all its arrays together. */
static inline int kiln_count_axes(const kiln_function *function) {
    int axes = 0;
    for (int i = 0; i < function->num_parameters; i++)
        axes += function->parameters[i].rank;
    return axes;
}

#pragma GCC visibility pop
