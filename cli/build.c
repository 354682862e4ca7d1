#include "cli/commands.h"
#include "cli/generate.h"
#include "cli/library.h"

#include <string.h>

static bool add_targets(Generated *generated, const Pipeline *optimised) {
    static const Target *const targets[] = {&target_sm_90a, &target_sm_80, &target_cpu};
    const Options *options = &generated->job->options;
    for (int i = 0; i < COUNT_OF(targets); i++) {
        bool is_gpu = targets[i]->device == DEVICE_CUDA;
        if ((options->engines && !options_name_engine(options, is_gpu ? ENGINE_CUDA : ENGINE_CPU)) ||
            (is_gpu && options->arch && options->arch != targets[i]))
            continue;
        Pipeline lowered;
        if (!pipeline_lower(optimised, targets[i], &lowered))
            return false;
        generated_add(generated, &lowered);
    }
    return true;
}

static bool build(Job *job) {
    const char *output = job->options.output ? job->options.output : "", *name = basename(output);
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        name += strlen(name);
    const char *folder = name > output ? arena_strndup(job->arena, output, (size_t)(name - output)) : ".";
    if (!job_load(job))
        return false;
    Generated generated = generated_start(job, *name ? name : job_file_stem(job));
    Pipeline pipeline = pipeline_start(job, job->functions);
    if (!pipeline_optimise(&pipeline) || !add_targets(&generated, &pipeline) || !generate_all(&generated) ||
        job->diags->num_errors)
        return false;

    Outputs outputs = outputs_begin(folder, job->diags);
    StringList inputs = generated_write(&generated, &outputs);
    if (job->options.shared)
        library_link(job, &inputs, &outputs, arena_printf(job->arena, "lib%s.so", generated.file.name));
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
