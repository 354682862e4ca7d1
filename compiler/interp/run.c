#include "compiler/interp/run.h"

#include "compiler/interp/array.h"

#include <sys/mman.h>

void *pages_create(int64_t count, size_t item_bytes) {
    size_t bytes;
    if (__builtin_mul_overflow(count, item_bytes, &bytes))
        return NULL;
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void pages_destroy(void *pages, int64_t count, size_t item_bytes) {
    if (pages)
        munmap(pages, (size_t)count * item_bytes);
}

void run_start(Run *run, const Function *fn, const Argument *arguments, const RunOptions *options,
               Arena *caller_arena) {
    *run = (Run){.fn = fn, .arguments = arguments, .options = *options, .caller_arena = caller_arena};
    run->arrays = ARENA_ARRAY(&run->arena, Array *, fn->num_values);
    run->line.arena = &run->arena;
}

Outcome run_finish(Run *run) {
    for (int id = 0; id < run->fn->num_values; id++)
        if (run->arrays[id])
            array_release(run->arrays[id]);
    arena_release(&run->arena);
    return run->outcome;
}

void run_refuse(Run *run, const Op *op, const char *format, ...) {
    if (run->stopped)
        return;
    va_list args;
    va_start(args, format);
    run->outcome =
        (Outcome){.kind = OUTCOME_REFUSED, .span = op->span, .message = arena_vprintf(run->caller_arena, format, args)};
    va_end(args);
    run->options.checking = false;
    run->stopped = true;
}

bool run_hazard(Run *run, Hazard hazard, const Op *op, const char *format, ...) {
    if (run->stopped || !(run->options.checking || hazard_stops(hazard)))
        return false;
    va_list args;
    va_start(args, format);
    run->outcome = (Outcome){.kind = OUTCOME_HAZARD,
                             .hazard = hazard,
                             .span = op->span,
                             .message = arena_vprintf(run->caller_arena, format, args)};
    va_end(args);
    // An element may be unwritten only because its writer, in a race, happens to come later.
    run->options.checking = hazard == HAZARD_UNWRITTEN;
    run->stopped = hazard_stops(hazard);
    return true;
}

void run_note(Run *run, const Op *op, const char *format, ...) {
    va_list args;
    va_start(args, format);
    run->outcome.other_span = op->span;
    run->outcome.note = arena_vprintf(run->caller_arena, format, args);
    va_end(args);
}

void run_fault(Run *run, const Op *check) {
    if (run->faulted || run->stopped)
        return;
    run->outcome = (Outcome){
        .kind = OUTCOME_FAULT, .span = check->span, .message = arena_printf(run->caller_arena, "%s", op_text(check))};
    run->options.checking = false;
    run->faulted = true;
}

void run_print(Run *run, const Step *print, const Bits *slots) {
    if (!slots[print->a] || !run->options.print)
        return;
    run->line.length = 0;
    int next = 1;
    for (const char *c = op_text(print->op); *c; c++) {
        if (c[0] == '%' && c[1] == 'v' && next < print->op->operands.count) {
            bits_print(&run->line, op_operand(print->op, next)->type, slots[print->operands[next]]);
            next++;
            c++;
        } else {
            text_append(&run->line, c, 1);
            c += c[0] == '%' && c[1] == '%';
        }
    }
    run->options.print(run->options.print_context, run->line.length ? run->line.chars : "");
}
