/* The real devices, GPU and CPU: which are here, and calls on them through the runtime and the generated C. */
#pragma once

#include "cli/compile/pipeline.h"
#include "runtime/kiln.h"

/* Only a Mac has the real thing. */
#ifdef __APPLE__
enum { METAL_IS_STAND_IN = false };
#else
enum { METAL_IS_STAND_IN = true };
#endif

/* The best code for this machine's CUDA GPU, or NULL if none is usable. */
const Target *device_gpu(Job *job);
/* Reports why, if none is. */
bool device_require_gpu(Job *job);
/* Whether `--target metal` has something to run on: an Apple GPU, or elsewhere the stand-in. */
bool device_has_metal(void);
void device_close(Job *job);

/* What runs a call: `--target`, else the GPU, else the CPU. */
Engine device_chosen_engine(Job *job);
/* What an engine's code is scheduled for; NULL for the interpreter. */
const Target *device_target(Job *job, Engine engine);
/* For commands that run nothing: that of `--target`, else a GPU's. */
const Target *device_chosen_target(Job *job);

/* A call that is compiled and loaded, with its arrays on the device. */
typedef struct {
    Job *job;
    const Call *call;
    const Function *fn; // In thread IR.
    kiln_stream *stream;
    const kiln_function *function;
    uint64_t *arguments;
} DeviceCall;

/* False after an error. Pair it with `device_call_destroy` either way. */
bool device_call_create(const Pipeline *lowered, const Call *call, DeviceCall *loaded);
void device_call_destroy(DeviceCall *loaded);
/* Reports a status that is not KILN_OK, and returns whether it is. */
bool device_check(const DeviceCall *loaded, kiln_status status);

/* Sets the outputs to what `initial` has, makes the call, and fetches them. */
kiln_status device_call_afresh(const DeviceCall *loaded, const Call *initial);

/* Makes the call once, and fetches its outputs. False after an error. */
bool device_run(const Pipeline *lowered, const Call *call);
