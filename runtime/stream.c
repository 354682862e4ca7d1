/* Opening, synchronising and closing streams, and their messages. */
#include "runtime/stream.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local char thread_message[MESSAGE_BYTES];

kiln_status kiln_fail(kiln_stream *stream, kiln_status status, const char *format, ...) {
    if (stream)
        pthread_mutex_lock(&stream->message_lock);
    va_list args;
    va_start(args, format);
    vsnprintf(stream ? stream->message : thread_message, MESSAGE_BYTES, format, args);
    va_end(args);
    if (stream)
        pthread_mutex_unlock(&stream->message_lock);
    return status;
}

/* A null stream most often comes from a failed kiln_open, whose message says more. */
kiln_status kiln_refuse_null_stream(void) {
    return thread_message[0] ? KILN_REFUSED : kiln_fail(NULL, KILN_REFUSED, "the stream is null");
}

static MessageCopy *own_copy(kiln_stream *stream) {
    MessageCopy *copy = stream->copies;
    while (copy && !pthread_equal(copy->reader, pthread_self()))
        copy = copy->next;
    if (!copy && (copy = malloc(sizeof *copy))) {
        copy->reader = pthread_self();
        copy->next = stream->copies;
        stream->copies = copy;
    }
    return copy;
}

const char *kiln_error(const kiln_stream *stream) {
    if (!stream)
        return thread_message;
    kiln_stream *locked = (kiln_stream *)stream;
    pthread_mutex_lock(&locked->message_lock);
    MessageCopy *copy = own_copy(locked);
    const char *message = memcpy(copy ? copy->message : thread_message, stream->message, strlen(stream->message) + 1);
    pthread_mutex_unlock(&locked->message_lock);
    return message;
}

static kiln_status create_stream(kiln_stream **stream) {
    if (!stream)
        return kiln_fail(NULL, KILN_REFUSED, "the place for the new stream is null");
    *stream = calloc(1, sizeof **stream);
    if (!*stream)
        return kiln_fail(NULL, KILN_OUT_OF_MEMORY, "out of host memory");
    pthread_mutex_init(&(*stream)->message_lock, NULL);
    return KILN_OK;
}

static void destroy_stream(kiln_stream *stream) {
    while (stream->copies) {
        MessageCopy *copy = stream->copies;
        stream->copies = copy->next;
        free(copy);
    }
    pthread_mutex_destroy(&stream->message_lock);
    free(stream);
}

/* A stream that did not open hands its message to the thread. */
static kiln_status finish_opening(kiln_stream **stream, kiln_status status) {
    kiln_fail(NULL, status, "%s", status ? (*stream)->message : "");
    (*stream)->message[0] = '\0';
    if (status) {
        destroy_stream(*stream);
        *stream = NULL;
    }
    return status;
}

#ifdef __APPLE__
static const DeviceOps *const usual_gpu = &kiln_metal_ops;
#else
static const DeviceOps *const usual_gpu = &kiln_cuda_ops;
#endif

static kiln_status open_device(kiln_stream *stream, kiln_device device, int index) {
    if (index < 0)
        return kiln_fail(stream, KILN_REFUSED, "the device index is negative (%d)", index);
    switch (device) {
    case KILN_AUTO: {
        kiln_status status = usual_gpu->open(stream, index);
        return status == KILN_UNAVAILABLE ? kiln_cpu_ops.open(stream, index) : status;
    }
    case KILN_CUDA: return kiln_cuda_ops.open(stream, index);
    case KILN_METAL: return kiln_metal_ops.open(stream, index);
    case KILN_CPU: return kiln_cpu_ops.open(stream, index);
    }
    return kiln_fail(stream, KILN_REFUSED, "%d is not a kiln_device", (int)device);
}

kiln_status kiln_open(kiln_device device, int index, kiln_stream **stream) {
    kiln_status status = create_stream(stream);
    return status ? status : finish_opening(stream, open_device(*stream, device, index));
}

kiln_status kiln_from_cuda(void *cuda_stream, kiln_stream **stream) {
    kiln_status status = create_stream(stream);
    return status ? status : finish_opening(stream, kiln_cuda_borrow(*stream, cuda_stream));
}

kiln_status kiln_from_cuda_on(int index, void *cuda_stream, kiln_stream **stream) {
    kiln_status status = create_stream(stream);
    return status ? status : finish_opening(stream, kiln_cuda_borrow_on(*stream, index, cuda_stream));
}

void kiln_close(kiln_stream *stream) {
    if (!stream)
        return;
    stream->ops->close(stream);
    destroy_stream(stream);
}

kiln_status kiln_sync(kiln_stream *stream) {
    if (!stream)
        return kiln_refuse_null_stream();
    kiln_status status = stream->ops->wait(stream);
    return status ? status : kiln_take_fault(stream);
}

kiln_status kiln_take_fault(kiln_stream *stream) {
    fflush(stdout); // A kernel's `print` is due by now.
    const char *fault = __atomic_exchange_n(&stream->host_fault, NULL, __ATOMIC_RELAXED);
    uint64_t site = __atomic_exchange_n(stream->fault_word, 0, __ATOMIC_RELAXED);
    if (site) // See kiln_launch.
        fault = *(const char *const *)(uintptr_t)(site * sizeof(const char *));
    return fault ? kiln_fail(stream, KILN_FAULT, "%s", fault) : KILN_OK;
}

kiln_device kiln_stream_device(const kiln_stream *stream) { return stream ? stream->device : KILN_AUTO; }

const char *kiln_device_name(const kiln_stream *stream) { return stream ? stream->name : ""; }

int64_t kiln_processors(const kiln_stream *stream) { return stream ? stream->processors : 0; }

unsigned kiln_stream_codes(const kiln_stream *stream) { return stream ? stream->codes : 0; }

void *kiln_cuda_stream(const kiln_stream *stream) {
    return kiln_stream_device(stream) == KILN_CUDA ? stream->handle : NULL;
}

kiln_status kiln_timer_start(kiln_stream *stream) {
    if (!stream)
        return kiln_refuse_null_stream();
    kiln_status status = stream->ops->start_timer(stream);
    stream->timing = status == KILN_OK;
    return status;
}

kiln_status kiln_timer_stop(kiln_stream *stream, double *seconds) {
    if (!stream)
        return kiln_refuse_null_stream();
    if (!seconds)
        return kiln_fail(stream, KILN_REFUSED, "kiln_timer_stop: `seconds` is null");
    if (!stream->timing)
        return kiln_fail(stream, KILN_REFUSED, "kiln_timer_stop: the timer was not started");
    stream->timing = false;
    kiln_status status = stream->ops->stop_timer(stream, seconds);
    return status ? status : kiln_sync(stream);
}
