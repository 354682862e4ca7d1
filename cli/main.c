#include "cli/commands/commands.h"
#include "cli/devices/device.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { STATUS_OK, STATUS_ERROR, STATUS_USAGE };

static const Command *const commands[] = {&command_build,  &command_run,   &command_emit,
                                          &command_opt,    &command_check, &command_explain,
                                          &command_verify, &command_bench, &command_tune};

static void print_overview(FILE *out) {
    fputs("Kiln compiles kernels in index notation for GPUs and CPUs.\n\nusage: kiln COMMAND FILE [OPTION...]\n\n",
          out);
    for (int i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-9s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\n'kiln COMMAND --help' describes one, and 'kiln --version' shows the version.\n", out);
}

static const Command *find_command(Job *job, const char *name) {
    StringList names = {0};
    for (int i = 0; i < COUNT_OF(commands); i++)
        VEC_PUSH(job->arena, &names, commands[i]->name);
    int place = strings_find(&names, name);
    if (place >= 0)
        return commands[place];
    if (name[0] == '-')
        job_fail(job, "expected a command before '%s'; see 'kiln --help'", name);
    else
        job_fail(job, "unknown command '%s'%s", name, strings_hint(job->arena, &names, name));
    return NULL;
}

static int dispatch(Job *job, char *const *words) {
    if (!words[0]) {
        print_overview(stderr);
        return STATUS_USAGE;
    }
    if (strcmp(words[0], "--version") == 0) {
        puts("kiln " KILN_VERSION_TEXT);
        return STATUS_OK;
    }
    bool asks_help = strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0 || strcmp(words[0], "help") == 0;
    if (asks_help && !words[1]) {
        print_overview(stdout);
        return STATUS_OK;
    }
    const Command *command = find_command(job, words[asks_help]);
    if (!command || (!asks_help && !options_parse(&job->options, command, words + 1, job->diags)))
        return STATUS_USAGE;
    if (asks_help || job->options.help) {
        Text help = {.arena = job->arena};
        options_print_help(&help, command);
        print_text(&help);
        return STATUS_OK;
    }
    job->diags->strict = job->options.strict;
    return command->run(job) && !job->diags->num_errors ? STATUS_OK : STATUS_ERROR;
}

int main(int argc, char **argv) {
    Arena arena = {0};
    Diagnostics diags = {.arena = &arena};
    Job job = {.arena = &arena, .diags = &diags, .module = module_create(&diags)};
    int status = dispatch(&job, argv + (argc > 0));
    if (fflush(stdout) != 0 || ferror(stdout)) {
        job_fail(&job, "cannot write the standard output: %s", strerror(errno));
        status = STATUS_ERROR;
    }
    job_report(&job);
    device_close(&job);
    module_destroy(job.module);
    arena_release(&arena);
    return status;
}
