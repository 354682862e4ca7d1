#include "tests/generated/runner/record.h"

#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

enum { CPU_SECONDS = 30, WAITING_SECONDS = 900 };

void record_begin(const Case *c, const char *step) {
    printf("@ %s %s\n", c ? c->name : "*", step);
    fflush(stdout);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = c ? CPU_SECONDS : WAITING_SECONDS}, NULL);
    alarm(WAITING_SECONDS);
}

static void write_end(const char *status, const char *message, const char *bytes, size_t count) {
    printf("= %s %zu %zu\n%s", status, strlen(message), count, message);
    fwrite(bytes, 1, count, stdout);
}

void record_end(Case *c, const char *status, const char *message, const Call *call) {
    Arena scratch = {0};
    Text written = {.arena = c->expected.arena ? &scratch : c->job.arena};
    for (int i = 0; i < call->params.count; i++)
        if (param_is_output(call->params.items[i]))
            text_append(&written, call->arrays[i].data, (size_t)array_bytes(&call->arrays[i]));
    bool same = c->expected.arena && strcmp(status, "ok") == 0 &&
                memcmp(text_string(&written), text_string(&c->expected), written.length) == 0;
    write_end(same ? "same" : status, message ? message : "", text_string(&written), same ? 0 : written.length);
    if (!c->expected.arena)
        c->expected = written;
    arena_release(&scratch);
}

void record_errors(Job *job) {
    Text text = {.arena = job->arena};
    diag_render(job->diags, &text);
    write_end("error", text_string(&text), "", 0);
    job->diags->num_errors = 0;
}
