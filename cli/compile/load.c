#include "cli/compile/load.h"

#include "cli/compile/tuning.h"
#include "compiler/ir/read.h"
#include "compiler/ir/verify.h"
#include "system/paths.h"

#include <string.h>

const Source *job_read(Job *job) {
    const Source *source = source_read(job->arena, job->options.file);
    if (!source)
        job_fail(job, "%s", source_read_problem(job->arena, "", job->options.file));
    return source;
}

static StringList kernel_names(Job *job) {
    StringList names = {0};
    VEC_FOR(fn, &job->module->functions)
        strings_add(job->arena, &names, (*fn)->name);
    return names;
}

static bool load_ir(Job *job, const Source *source) {
    const FrontOptions *front = &job->options.front;
    if (front->defines.count || front->sets.count)
        return job_fail(job, "'-D' and '--set' apply to Kiln source, and '%s' is IR text", source->path);
    VEC_PUSH(job->arena, &job->files_read, source);
    if (!ir_read_module(job->module, source))
        return false;
    StringList names = kernel_names(job);
    if (front->kernel && strings_find(&names, front->kernel) < 0)
        return job_fail(job, "'%s' has no kernel '%s'%s", source->path, front->kernel,
                        strings_hint(job->arena, &names, front->kernel));
    return true;
}

static bool load_source(Job *job, const Source *source) {
    job->options.front.files_read = &job->files_read;
    if (!front_compile(job->module, source, &job->options.front))
        return false;
    return ir_verify_module(job->module) ||
           job_fail(job, "the front end made invalid IR, which is a bug in Kiln and not in your program");
}

bool job_load(Job *job) {
    const Options *options = &job->options;
    bool is_ir = ends_with(options->file, ".kir") || options->command->bit == COMMAND_OPT;
    if (is_ir && ends_with(options->file, ".tile"))
        return job_fail(job, "'kiln opt' reads IR text; get it with 'kiln emit FILE --as ir --after front'");
    const Source *source = job_read(job);
    if (!source || !(is_ir ? load_ir(job, source) : load_source(job, source)))
        return false;
    VEC_FOR(fn, &job->module->functions)
        if (!options->front.kernel || strcmp((*fn)->name, options->front.kernel) == 0)
            VEC_PUSH(job->arena, &job->functions, *fn);
    bool needs_kernel = options->values.count || options->command->bit & (COMMANDS_WITH_VALUES | COMMAND_BUILD);
    if (needs_kernel && job->functions.count == 0)
        return job_fail(job, "'%s' has no kernel", options->file);
    return (!options->tuning || tuning_load(job)) && !job->diags->num_errors;
}

const char *job_file_stem(Job *job) {
    const char *name = path_name(job->options.file), *dot = strrchr(name, '.');
    return dot && dot > name ? arena_strndup(job->arena, name, (size_t)(dot - name)) : name;
}

/* The one named like the file; else the file's own, which come first; else those that it imports. */
static StringList default_kernels(Job *job) {
    StringList named = {0}, own = {0}, all = {0};
    const char *stem = job_file_stem(job);
    VEC_FOR(fn, &job->functions) {
        const Source *source = (*fn)->span.source;
        strings_add(job->arena, &all, (*fn)->name);
        if (source && strcmp(source->path, job->options.file) == 0)
            strings_add(job->arena, &own, (*fn)->name);
        if (strcmp((*fn)->name, stem) == 0)
            strings_add(job->arena, &named, (*fn)->name);
    }
    return named.count ? named : own.count ? own : all;
}

const char *job_kernel(Job *job) {
    StringList names = default_kernels(job);
    if (names.count == 1)
        return names.items[0];
    job_fail(job, "'%s' has several kernels; choose %s with '--kernel'", job->options.file,
             strings_join(job->arena, &names, " or "));
    return NULL;
}

StringList job_kernels(Job *job) {
    return job->options.values.count && !job_kernel(job) ? (StringList){0} : default_kernels(job);
}

bool job_load_call(Job *job, Missing missing, Call *call) {
    const char *kernel = job_load(job) ? job_kernel(job) : NULL;
    return kernel && call_bind(job, kernel, missing, call);
}
