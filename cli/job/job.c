#include "cli/job/job.h"

#include <stdio.h>

Job *job_create_child(const Job *parent) {
    Arena first = {0};
    Job *child = ARENA_NEW(&first, Job);
    Arena *arena = ARENA_NEW(&first, Arena);
    *arena = first; // It holds itself.
    Diagnostics *diags = ARENA_NEW(arena, Diagnostics);
    diags->arena = arena;
    *child = (Job){
        .options = parent->options, .arena = arena, .diags = diags, .module = module_create(diags), .gpu = parent->gpu};
    return child;
}

void job_destroy_child(Job *child) {
    module_destroy(child->module);
    Arena arena = *child->arena;
    arena_release(&arena);
}

bool job_fail(Job *job, const char *format, ...) {
    va_list args;
    va_start(args, format);
    diag_error(job->diags, (Span){0}, "%s", arena_vprintf(job->arena, format, args));
    va_end(args);
    return false;
}

bool job_check_outcome(Job *job, Outcome outcome) {
    static const char *const labels[] = {
        [OUTCOME_REFUSED] = "launch refused: ", [OUTCOME_FAULT] = "fault: ", [OUTCOME_HAZARD] = ""};
    if (outcome.kind == OUTCOME_OK)
        return true;
    diag_error(job->diags, outcome.span, "%s%s", labels[outcome.kind], outcome.message);
    if (outcome.note)
        diag_note(job->diags, outcome.other_span, "%s", outcome.note);
    return false;
}

void job_report(Job *job) {
    Text text = {.arena = job->arena};
    diag_render(job->diags, &text);
    fflush(stdout);
    fputs(text_string(&text), stderr);
}

void print_text(const Text *text) { fputs(text_string(text), stdout); }
