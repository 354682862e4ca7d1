#include "cli/compile/depfile.h"

#include "system/outputs.h"
#include "system/paths.h"

#include <string.h>

static void print_make_path(Text *out, const char *path) {
    for (const char *at = path; *at; at++)
        text_printf(out, "%s%c", *at == '$' ? "$" : strchr(" \t#:", *at) ? "\\" : "", *at);
}

bool depfile_write(Job *job, const char *path, const char *target) {
    Text rule = {.arena = job->arena};
    print_make_path(&rule, target);
    text_puts(&rule, ":");
    VEC_FOR(source, &job->files_read) {
        text_puts(&rule, " \\\n  ");
        print_make_path(&rule, (*source)->path);
    }
    text_puts(&rule, "\n");
    const char *name = path_name(path);
    Outputs outputs = outputs_begin(path_folder(job->arena, path), job->diags);
    outputs_write(&outputs, name, rule.chars, rule.length);
    return outputs_commit(&outputs);
}
