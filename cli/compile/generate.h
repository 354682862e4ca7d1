/* From thread IR to the files that users link: NAME.h, NAME.c with the PTX inside, and the CPU's object. */
#pragma once

#include "cli/compile/pipeline.h"
#include "codegen/host/host.h"
#include "system/outputs.h"

typedef struct {
    Job *job;
    HostFile file;
    bool has_cpu;
    Text object, header, source;
} Generated;

Generated generated_start(Job *job, const char *name);
void generated_add(Generated *generated, const Pipeline *lowered);
/* Fills in each GPU kernel's `text`, and `object`. False after an error. */
bool generate_device_code(Generated *generated, Form form);
/* The same, then the header and the source. */
bool generate_all(Generated *generated);
/* Returns the staged paths of the files that a C compiler takes. */
StringList generated_write(const Generated *generated, Outputs *outputs);
