/* For the interpreter's and the simulator's suites: cases that run IR text and say what should come of it. */
#pragma once

#include "compiler/interp/interp.h"
#include "compiler/ir/read.h"
#include "tests/unit/fixture.h"

#include <stdalign.h>
#include <string.h>

typedef struct {
    const char *expected; // The printed lines, then what went wrong and on which line, in the form of `summary`.
    const char *body;     // It may use %N = 3, %x = [0, 1, … 63], and 64 zeros in the `out` array %y.
} Case;

/* IR text in which a line ends at each `;` and after each `{`, unless a `}` follows. */
#define IR(...) #__VA_ARGS__

enum { ELEMENTS = 64 };
static alignas(16) float x[ELEMENTS], y[ELEMENTS];
static const Argument arguments[] = {{.data = x}, {.data = y}, {.scalar = 3}};

// clang-format off
static const char signature[] = IR(%x: f32 = array 64 position=0 access=in;
                                   %y: f32 = array 64 position=1 access=out;
                                   %N: i64 = param position=2 role=dimension;);
// clang-format on
enum { LINES_BEFORE_BODY = 4 };

static inline const Function *read_kernel(const char *stage, const char *head, const char *body) {
    Text text = {.arena = &arena};
    for (const char *c = arena_printf(&arena, "kernel k stage=%s {%s%s}", stage, head, body); *c; c++) {
        text_append(&text, c, *c != ';');
        text_append(&text, "\n", (*c == ';' || *c == '{') && strncmp(c + 1, " }", 2) != 0);
    }
    Source *source = source_from_text(&arena, "case.kir", text.chars, text.length);
    ck_assert_msg(ir_read_module(module, source), "%s", messages());
    return module->functions.items[module->functions.count - 1];
}

static inline const Function *read_case(const char *stage, const char *body) {
    for (int i = 0; i < ELEMENTS; i++) {
        x[i] = (float)i;
        y[i] = 0;
    }
    return read_kernel(stage, signature, body);
}

static inline void collect_line(void *text, const char *line) { text_printf(text, "%s; ", line); }

static inline const char *summary(Text *printed, Outcome outcome) {
    static const char *const kinds[] = {"ok", "refused", "fault", "hazard"};
    text_puts(printed, kinds[outcome.kind]);
    if (outcome.span.source) // A `check` or a `require` has only the place that its text gives it.
        text_printf(printed, " at %d", outcome.span.line - LINES_BEFORE_BODY);
    if (outcome.message)
        text_printf(printed, ": %s", outcome.message);
    if (outcome.note)
        text_printf(printed, " | %d: %s", outcome.other_span.line - LINES_BEFORE_BODY, outcome.note);
    return text_string(printed);
}
