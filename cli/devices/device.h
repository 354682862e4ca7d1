/* The real devices, GPU and CPU: which are here, and which a job is meant for. */
#pragma once

#include "cli/job/job.h"
#include "runtime/kiln.h"

/* Only a Mac has the real thing. */
#ifdef __APPLE__
enum { METAL_IS_STAND_IN = false };
#else
enum { METAL_IS_STAND_IN = true };
#endif

/* The best code for this machine's CUDA GPU, or NULL if none is usable. */
const Target *device_gpu(Job *job);
/* Its stream, which is the job's. NULL after an error that says why none is usable. */
kiln_stream *device_require_gpu(Job *job);
/* Whether `--target metal` has something to run on: an Apple GPU, or elsewhere the stand-in. */
bool device_has_metal(void);
void device_close(Job *job);

/* What runs a call: `--target`, else the GPU, else the CPU. */
Engine device_chosen_engine(Job *job);
/* What an engine's code is scheduled for; NULL for the interpreter. */
const Target *device_target(Job *job, Engine engine);
/* For commands that run nothing: that of `--target`, else a GPU's. */
const Target *device_chosen_target(Job *job);
