#include "runtime/tensor.h"

#define REJECT(problem, ...) (kiln_phrase_add(problem, __VA_ARGS__), false)

static bool unwrap(const kiln_parameter *parameter, kiln_value value, const Tensor **tensor, Phrase *problem) {
    if ((value.kind != KILN_TENSOR && value.kind != KILN_MANAGED_TENSOR) || !value.as.tensor)
        return REJECT(problem, "is an array, but was not given a tensor");
    if (value.kind == KILN_TENSOR) {
        *tensor = value.as.tensor;
        return true;
    }
    const ManagedTensor *managed = value.as.tensor;
    if (managed->major_version != DLPACK_MAJOR_VERSION)
        return REJECT(problem, "is a tensor of DLPack %u, but libkiln reads DLPack %d", managed->major_version,
                      DLPACK_MAJOR_VERSION);
    if (managed->flags & DLPACK_READ_ONLY && parameter->access != KILN_IN)
        return REJECT(problem, "is written, but its tensor is read-only");
    *tensor = &managed->tensor;
    return true;
}

static bool has_type(const Tensor *tensor, kiln_type type) {
    return tensor->type_code == kiln_types[type].dlpack_code && tensor->type_bits == 8 * kiln_types[type].bytes &&
           tensor->type_lanes == 1;
}

void kiln_set_tensor_type(Tensor *tensor, kiln_type type) {
    tensor->type_code = kiln_types[type].dlpack_code;
    tensor->type_bits = (uint8_t)(8 * kiln_types[type].bytes);
    tensor->type_lanes = 1;
}

static bool check_type(const Tensor *tensor, kiln_type wanted, Phrase *problem) {
    if (has_type(tensor, wanted))
        return true;
    for (kiln_type type = KILN_BOOL; type <= KILN_F64; type++)
        if (has_type(tensor, type))
            return REJECT(problem, "has %s elements, but the kernel expects %s", kiln_types[type].name,
                          kiln_types[wanted].name);
    return REJECT(problem, "has elements of DLPack type (code %d, %d bits, %d lanes), but the kernel expects %s",
                  tensor->type_code, tensor->type_bits, tensor->type_lanes, kiln_types[wanted].name);
}

static bool check_device(const Tensor *tensor, const kiln_stream *stream, Phrase *problem) {
    int type = tensor->device_type;
    bool on_host = type == DLPACK_CPU || type == DLPACK_CUDA_HOST;
    bool on_own_gpu = type == DLPACK_CUDA_MANAGED || (type == DLPACK_CUDA && tensor->device_id == stream->index);
    if (stream->device == KILN_CUDA ? on_own_gpu : on_host) // Metal shares the host's memory.
        return true;
    if (on_host)
        kiln_phrase_add(problem, "is on the CPU");
    else if (type == DLPACK_CUDA || type == DLPACK_CUDA_MANAGED)
        kiln_phrase_add(problem, "is on GPU %d", tensor->device_id);
    else
        kiln_phrase_add(problem, "is on a device of DLPack type %d", type);
    return stream->device == KILN_CPU ? REJECT(problem, ", but the stream is on the CPU")
                                      : REJECT(problem, ", but the stream is on GPU %d", stream->index);
}

/* The stride of an axis of size 1, and every stride of an empty tensor, may be anything. */
static bool check_layout(const Tensor *tensor, const kiln_parameter *parameter, Phrase *problem) {
    if (tensor->rank != parameter->rank)
        return REJECT(problem, "has rank %d, but the kernel expects rank %d", tensor->rank, parameter->rank);
    if (!tensor->shape)
        return REJECT(problem, "has a null shape");
    bool dense = true, empty = false;
    uint64_t stride = 1;
    for (int axis = tensor->rank - 1; axis >= 0; stride *= (uint64_t)tensor->shape[axis--]) {
        if (tensor->shape[axis] < 0)
            return REJECT(problem, "has a negative size on axis %d", axis);
        empty |= tensor->shape[axis] == 0;
        dense &= !tensor->strides || tensor->shape[axis] == 1 || (uint64_t)tensor->strides[axis] == stride;
    }
    if (dense || empty || parameter->strided)
        return true;
    return REJECT(problem, "is not contiguous and row-major: copy it, or declare the parameter `strided`");
}

const Tensor *kiln_accept_tensor(const kiln_stream *stream, const kiln_parameter *parameter, kiln_value value,
                                 Phrase *problem) {
    const Tensor *tensor = NULL;
    bool suits = unwrap(parameter, value, &tensor, problem) && check_type(tensor, parameter->type, problem) &&
                 check_layout(tensor, parameter, problem) && (!stream || check_device(tensor, stream, problem));
    return suits ? tensor : NULL;
}

void kiln_tensor_arguments(const Tensor *tensor, const kiln_parameter *parameter, uint64_t *arguments) {
    arguments[0] = tensor->data ? (uintptr_t)tensor->data + tensor->byte_offset : 0;
    uint64_t stride = 1;
    for (int axis = tensor->rank - 1; parameter->strided && axis >= 0; stride *= (uint64_t)tensor->shape[axis--])
        arguments[1 + axis] = tensor->strides ? (uint64_t)tensor->strides[axis] : stride;
}
