/* Calls on a real device, through the runtime and the generated C. */
#pragma once

#include "cli/compile/pipeline.h"
#include "cli/devices/device.h"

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
