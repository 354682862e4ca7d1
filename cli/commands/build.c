#include "cli/commands/commands.h"
#include "cli/compile/depfile.h"
#include "cli/compile/generate.h"
#include "cli/compile/library.h"
#include "system/paths.h"

#include <string.h>
#include <sys/stat.h>

static bool is_wanted(const Options *options, const Target *target) {
    if (target->device == DEVICE_METAL)
        return options_name_engine(options, ENGINE_METAL);
    bool is_cuda = target->device == DEVICE_CUDA;
    return (!options->engines || options_name_engine(options, is_cuda ? ENGINE_CUDA : ENGINE_CPU)) &&
           (!is_cuda || !options->arch || options->arch == target);
}

static bool add_targets(Generated *generated, const Pipeline *optimised) {
    const Target *const targets[] = {&target_sm_90a, &target_sm_80, &target_metal,
                                     cpu_target(generated->job->options.cpu)};
    for (int i = 0; i < COUNT_OF(targets); i++) {
        if (!is_wanted(&generated->job->options, targets[i]))
            continue;
        Pipeline lowered;
        if (!pipeline_lower(optimised, targets[i], &lowered))
            return false;
        generated_add(generated, &lowered);
    }
    return true;
}

static bool keep_function(Job *job, const char *symbol) {
    FunctionList kept = {0};
    StringList symbols = {0};
    VEC_FOR(fn, &job->functions) {
        strings_add(job->arena, &symbols, function_symbol(*fn));
        if (strcmp(function_symbol(*fn), symbol) == 0)
            VEC_PUSH(job->arena, &kept, *fn);
    }
    job->functions = kept;
    return kept.count || job_fail(job, "'%s' makes no function '%s'%s", job->options.file, symbol,
                                  strings_hint(job->arena, &symbols, symbol));
}

/* bodies.tile may well import bodies.h. */
static bool spares_inputs(Job *job, const char *path, const char *option) {
    struct stat output, input;
    VEC_FOR(source, &job->files_read)
        if (stat(path, &output) == 0 && stat((*source)->path, &input) == 0 && input.st_dev == output.st_dev &&
            input.st_ino == output.st_ino)
            return job_fail(job, "the generated %s would replace the %s '%s'; choose another place with %s",
                            path_name(path), source == job->files_read.items ? "source" : "imported", (*source)->path,
                            option);
    return true;
}

/* With its folder on the include path, the generated header would stand in for one that it needs. */
static bool check_name(Job *job, const char *name) {
    static const char *const needed[] = {"kiln", "stdbool", "stddef", "stdint"};
    for (int i = 0; i < COUNT_OF(needed); i++)
        if (strcmp(name, needed[i]) == 0)
            return job_fail(job, "the generated %s.h would hide the <%s.h> that it needs; choose another name with -o",
                            name, name);
    return true;
}

/* No output may take the place of an input, or of another output. */
static bool check_places(Job *job, const char *folder, const char *name) {
    static const char *const forms[][2] = {{"", ".h"}, {"", ".c"}, {"", ".cpu.o"}, {"lib", ".so"}};
    const char *depfile = job->options.depfile;
    const char *real = path_real_folder(job->arena, folder);
    const char *beside = depfile ? path_real_folder(job->arena, path_folder(job->arena, depfile)) : NULL;
    for (int i = 0; i < COUNT_OF(forms); i++) {
        const char *file = arena_printf(job->arena, "%s%s%s", forms[i][0], name, forms[i][1]);
        if (!spares_inputs(job, arena_printf(job->arena, "%s/%s", folder, file), "-o"))
            return false;
        if (real && beside && strcmp(real, beside) == 0 && strcmp(path_name(depfile), file) == 0)
            return job_fail(job, "'%s' is a name of the generated code; choose another with --depfile", depfile);
    }
    return !depfile || spares_inputs(job, depfile, "--depfile");
}

static bool build(Job *job) {
    const char *output = job->options.output ? job->options.output : "", *name = path_name(output);
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        name += strlen(name);
    const char *folder = name > output ? arena_strndup(job->arena, output, (size_t)(name - output)) : ".";
    if (!job_load(job) || (job->options.function && !keep_function(job, job->options.function)))
        return false;
    Generated generated = generated_start(job, *name ? name : job_file_stem(job));
    generated.file.folder = path_real_folder(job->arena, folder);
    Pipeline pipeline;
    if (!pipeline_start_file(job, &pipeline) || !check_name(job, generated.file.name) ||
        !check_places(job, folder, generated.file.name) || !pipeline_optimise(&pipeline) ||
        !add_targets(&generated, &pipeline) || !generate_all(&generated) || job->diags->num_errors)
        return false;

    Outputs outputs = outputs_begin(folder, job->diags);
    generated_write(&generated, &outputs);
    if (job->options.shared)
        library_link(generated, &outputs, arena_printf(job->arena, "lib%s.so", generated.file.name));
    if (job->options.depfile && !outputs.failed) {
        const char *source = arena_printf(job->arena, "%.*s%s.c", (int)(name - output), output, generated.file.name);
        outputs.failed = !depfile_write(job, job->options.depfile, source);
    }
    return outputs_commit(&outputs);
}

const Command command_build = {
    .name = "build",
    .bit = COMMAND_BUILD,
    .run = build,
    .operands = "FILE",
    .summary = "generate C that launches the kernels",
    .description = "Writes DIR/NAME.h and DIR/NAME.c, with the GPU's code inside, and DIR/NAME.cpu.o for the CPU.\n"
                   "Compile them into your program, and link it with -lkiln -lm -ldl -lpthread.",
    .example = "kiln build softmax.tile -o gen/softmax",
};
