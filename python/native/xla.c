#include "python/native/xla.h"

#include "python/native/streams.h"
#include "runtime/tensor.h"

#include <stdlib.h>

typedef struct Registered {
    int64_t key;
    const kiln_function *function;
    struct Registered *next;
} Registered;

/* XLA's threads read it while Python adds to its head. */
static Registered *registered;

static const kiln_function *find_function(int64_t key) {
    const Registered *entry = __atomic_load_n(&registered, __ATOMIC_ACQUIRE);
    while (entry && entry->key != key)
        entry = entry->next;
    return entry ? entry->function : NULL;
}

bool xla_register(int64_t key, const kiln_function *function) {
    if (find_function(key))
        return true;
    Registered *entry = malloc(sizeof *entry);
    if (!entry)
        return false;
    *entry = (Registered){key, function, registered};
    __atomic_store_n(&registered, entry, __ATOMIC_RELEASE);
    return true;
}

static XlaError *fail(const XlaFrame *frame, kiln_status status, const char *message) {
    XlaErrorRequest request = {
        {.bytes = sizeof request}, message, status == KILN_REFUSED ? XLA_INVALID_ARGUMENT : XLA_INTERNAL};
    return frame->api->create_error(&request);
}

/* XLA asks a new handler for its version through a call that runs nothing. */
static bool answer_query(const XlaFrame *frame) {
    const XlaExtension *extension = frame->header.extension;
    if (!extension || extension->type != XLA_EXTENSION_METADATA)
        return false;
    extension->metadata->version = (XlaVersion){{.bytes = sizeof(XlaVersion)}, XLA_MAJOR_VERSION, XLA_MINOR_VERSION};
    extension->metadata->traits = 0;
    return true;
}

/* Element types were checked when the call was traced, and XLA's buffers are dense. */
static kiln_value read_value(const XlaFrame *frame, const int64_t *words, kiln_type type, int gpu, Tensor *tensor) {
    kiln_value value = {.kind = (kiln_value_kind)words[0], .as.integer = words[1]};
    if (words[0] < FROM_OPERAND)
        return value;
    const XlaBuffer *buffer = (words[0] == FROM_OPERAND ? frame->operands : frame->results).items[words[1]];
    *tensor = (Tensor){.data = buffer->data,
                       .device_type = gpu == ON_CPU ? DLPACK_CPU : DLPACK_CUDA,
                       .device_id = gpu == ON_CPU ? 0 : gpu,
                       .rank = (int32_t)buffer->rank,
                       .shape = buffer->shape};
    kiln_set_tensor_type(tensor, type);
    return (kiln_value){KILN_TENSOR, {.tensor = tensor}};
}

static XlaError *call(const XlaFrame *frame, int gpu, void *handle) {
    const int64_t *plan = ((const XlaArrayAttribute *)frame->attributes.items[0])->items;
    const kiln_function *function = find_function(plan[0]);
    if (!function)
        return fail(frame, KILN_REFUSED, "this program calls a Kiln kernel that this process has not traced");
    int count = function->num_parameters;
    kiln_value values[count + 1];
    Tensor tensors[count + 1];
    for (int i = 0; i < count; i++)
        values[i] = read_value(frame, &plan[1 + 2 * i], function->parameters[i].type, gpu, &tensors[i]);
    kiln_stream *stream;
    kiln_status status = streams_find(gpu, handle, &stream);
    if (!status)
        status = streams_call(stream, function, values, count);
    return status ? fail(frame, status, kiln_error(stream)) : NULL;
}

XlaError *xla_call_on_cpu(const XlaFrame *frame) { return answer_query(frame) ? NULL : call(frame, ON_CPU, NULL); }

XlaError *xla_call_on_gpu(const XlaFrame *frame) {
    if (answer_query(frame))
        return NULL;
    XlaStreamRequest stream = {{.bytes = sizeof stream}, frame->context, NULL};
    XlaDeviceRequest device = {{.bytes = sizeof device}, frame->context, 0};
    XlaError *error = frame->api->get_stream(&stream);
    if (!error)
        error = frame->api->get_device(&device);
    return error ? error : call(frame, device.ordinal, stream.stream);
}
