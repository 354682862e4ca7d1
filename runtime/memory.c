/* The user's arrays, and kernels' workspace. */
#include "runtime/array.h"

kiln_status kiln_alloc(kiln_stream *stream, size_t bytes, void **memory) {
    if (memory)
        *memory = NULL;
    if (!stream)
        return kiln_refuse_null_stream();
    if (!memory)
        return kiln_fail(stream, KILN_REFUSED, "kiln_alloc: the place for the address is null");
    if (bytes > (uint64_t)MAX_ARRAY_BYTES)
        return kiln_fail(stream, KILN_OUT_OF_MEMORY, "cannot allocate %zu bytes", bytes);
    return bytes ? stream->ops->allocate(stream, bytes, memory) : KILN_OK;
}

kiln_status kiln_free(kiln_stream *stream, void *memory) {
    if (!stream)
        return kiln_refuse_null_stream();
    if (!memory)
        return KILN_OK;
    kiln_status status = stream->ops->wait(stream);
    return status ? status : stream->ops->release(stream, memory);
}

static kiln_status check_copy(kiln_stream *stream, const char *caller, const void *to, const void *from, size_t bytes) {
    if (!stream)
        return kiln_refuse_null_stream();
    if (bytes && !(to && from))
        return kiln_fail(stream, KILN_REFUSED, "%s: the %s is null", caller, to ? "source" : "destination");
    return KILN_OK;
}

kiln_status kiln_upload(kiln_stream *stream, void *memory, const void *host, size_t bytes) {
    kiln_status status = check_copy(stream, __func__, memory, host, bytes);
    if (!status && bytes)
        status = stream->ops->upload(stream, memory, host, bytes);
    return status ? status : stream->ops->wait(stream);
}

kiln_status kiln_download(kiln_stream *stream, void *host, const void *memory, size_t bytes) {
    kiln_status status = check_copy(stream, __func__, host, memory, bytes);
    if (!status && bytes)
        status = stream->ops->download(stream, host, memory, bytes);
    return status ? status : kiln_sync(stream);
}

kiln_status kiln_set_allocator(kiln_stream *stream, const kiln_allocator *allocator) {
    if (!stream)
        return kiln_refuse_null_stream();
    if (allocator && !(allocator->allocate && allocator->release))
        return kiln_fail(stream, KILN_REFUSED, "kiln_set_allocator: `allocate` and `release` are both needed");
    stream->allocator = allocator ? *allocator : (kiln_allocator){0};
    return KILN_OK;
}

void kiln_release(kiln_stream *stream, kiln_workspace *workspace) {
    if (!workspace->memory)
        return;
    if (stream->allocator.release)
        stream->allocator.release(stream->allocator.context, stream, workspace->memory, workspace->bytes);
    else
        stream->ops->release_workspace(stream, workspace->memory);
    *workspace = (kiln_workspace){0};
}

static kiln_status ask_allocator(kiln_stream *stream, kiln_workspace *workspace, const char *name, size_t bytes) {
    void *memory = stream->allocator.allocate(stream->allocator.context, stream, bytes);
    if (!memory)
        return kiln_fail(stream, KILN_OUT_OF_MEMORY, "the stream's allocator has no %zu bytes for scratch '%s'", bytes,
                         name);
    *workspace = (kiln_workspace){memory, bytes};
    if ((uintptr_t)memory % KILN_ALIGNMENT == 0)
        return KILN_OK;
    kiln_release(stream, workspace);
    return kiln_fail(stream, KILN_REFUSED, "the stream's allocator gave memory that is not aligned to %d bytes",
                     KILN_ALIGNMENT);
}

kiln_status kiln_reserve(kiln_stream *stream, kiln_workspace *workspace, const char *name, kiln_type type, int rank,
                         const int64_t *sizes) {
    Array array = {.name = name, .element_bytes = kiln_types[type].bytes, .rank = rank, .sizes = sizes};
    kiln_status status = kiln_measure_array(stream, "scratch", &array);
    size_t bytes = (size_t)array.bytes;
    if (status || bytes <= workspace->bytes)
        return status;
    kiln_release(stream, workspace);
    if (stream->allocator.allocate)
        return ask_allocator(stream, workspace, name, bytes);
    status = stream->ops->allocate_workspace(stream, bytes, &workspace->memory);
    workspace->bytes = status ? 0 : bytes;
    return status;
}
