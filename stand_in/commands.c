/* The mock's queues, command buffers and encoders. Committed work runs as late as it may: when it is waited for. */
#include "stand_in/framework.h"
#include "stand_in/settings.h"

#include <time.h>

enum { STATUS_NEW = 0, STATUS_COMMITTED = 2, STATUS_COMPLETED = 4, STATUS_ERROR = 5 };
enum { MAX_SET_BYTES = 4096, MAX_UNFINISHED = 64 };

typedef struct Commands Commands;

typedef struct {
    Object object;
    Commands *unfinished[MAX_UNFINISHED]; // A ring.
    unsigned long committed, finished;
} Queue;

struct Commands {
    Object object;
    Queue *queue;
    unsigned long status;
    bool is_encoding;
    VEC(Dispatch) dispatches;
    VEC(void *) held; // The buffers and pipelines that they use.
    const char *error;
    double start, end;
};

typedef struct {
    Object object;
    Commands *commands;
    const Pipeline *pipeline;
    Dispatch next;
} Encoder;

/* MTLSize. */
typedef struct {
    unsigned long width, height, depth;
} Size;

// ---- Encoders

static void hold(Commands *commands, void *object) {
    VEC_PUSH(&commands->object.arena, &commands->held, object_retain(object));
}

static Binding *binding_at(Encoder *encoder, unsigned long index) {
    if (index >= MAX_BUFFERS || !encoder->commands->is_encoding)
        misuse("buffer %lu is past the last, or the encoder has ended", index);
    return &encoder->next.bindings[index];
}

static void set_pipeline(SELF(Encoder), Pipeline *pipeline) {
    hold(self->commands, pipeline);
    self->pipeline = pipeline;
    self->next.shader = &pipeline->library->shader;
}

static void set_buffer(SELF(Encoder), Buffer *buffer, unsigned long offset, unsigned long index) {
    if (!buffer || offset >= buffer->contents.bytes)
        misuse("buffer %lu is nil, or its offset is past its end", index);
    hold(self->commands, buffer);
    *binding_at(self, index) = (Binding){buffer->contents.start + offset, buffer->contents.bytes - offset};
}

static void set_bytes(SELF(Encoder), const void *bytes, unsigned long length, unsigned long index) {
    if (length > MAX_SET_BYTES)
        misuse("setBytes takes %d bytes, not %lu", MAX_SET_BYTES, length);
    *binding_at(self, index) =
        (Binding){memcpy(arena_alloc(&self->commands->object.arena, length), bytes, length), length};
}

static void dispatch_groups(SELF(Encoder), Size groups, Size threads) {
    if (!self->pipeline || groups.height * groups.depth * threads.height * threads.depth != 1)
        misuse("a dispatch needs a pipeline, and here a grid of one dimension");
    if (groups.width == 0 || threads.width == 0 || threads.width > (unsigned long)self->pipeline->max_threads ||
        groups.width > UINT32_MAX / threads.width)
        misuse("the pipeline cannot run %lu threadgroups of %lu threads", groups.width, threads.width);
    for (unsigned long i = 0; i < MAX_BUFFERS; i++)
        if (self->next.shader->signature.bound >> i & 1 && !binding_at(self, i)->start)
            misuse("buffer %lu is not bound", i);
    self->next.groups = (uint32_t)groups.width;
    self->next.threads = (int)threads.width;
    VEC_PUSH(&self->commands->object.arena, &self->commands->dispatches, self->next);
}

static void end_encoding(SELF(Encoder)) { self->commands->is_encoding = false; }

static void encoder_finish(void *object) { object_release(((Encoder *)object)->commands); }

static const Class encoder_class = {
    "MTLComputeCommandEncoder", sizeof(Encoder),
    (const Method[]){METHOD("setComputePipelineState:", set_pipeline),
                     METHOD("setBuffer:offset:atIndex:", set_buffer),
                     METHOD("setBytes:length:atIndex:", set_bytes),
                     METHOD("dispatchThreadgroups:threadsPerThreadgroup:", dispatch_groups),
                     METHOD("endEncoding", end_encoding),
                     {0}},
    encoder_finish};

// ---- Command buffers

static Encoder *new_encoder(SELF(Commands)) {
    if (self->is_encoding || self->status != STATUS_NEW)
        misuse("the command buffer is being encoded, or has been committed");
    self->is_encoding = true;
    Encoder *encoder = object_new(&encoder_class);
    encoder->commands = object_retain(self);
    return object_autorelease(encoder);
}

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void finish_oldest(Queue *queue) {
    Commands *commands = queue->unfinished[queue->finished++ % MAX_UNFINISHED];
    commands->start = seconds_now();
    commands->error = setting_is_on("failed-commands") ? "the stand-in was told to fail" : NULL;
    VEC_FOR(dispatch, &commands->dispatches)
        commands->error = commands->error ? commands->error : dispatch_run(dispatch, &commands->object.arena);
    commands->end = seconds_now();
    commands->status = commands->error ? STATUS_ERROR : STATUS_COMPLETED;
    object_release(commands);
}

static void commit(SELF(Commands)) {
    Queue *queue = self->queue;
    if (self->is_encoding || self->status != STATUS_NEW)
        misuse("a command buffer is committed once, after endEncoding");
    if (queue->committed - queue->finished == MAX_UNFINISHED)
        finish_oldest(queue);
    self->status = STATUS_COMMITTED;
    queue->unfinished[queue->committed++ % MAX_UNFINISHED] = object_retain(self);
}

static void wait_until_completed(SELF(Commands)) {
    if (self->status == STATUS_NEW)
        misuse("a command buffer that is not committed never completes");
    while (self->status == STATUS_COMMITTED)
        finish_oldest(self->queue);
}

static unsigned long commands_status(SELF(Commands)) { return self->status; }
static Object *commands_error(SELF(Commands)) { return self->error ? error_new(self->error) : NULL; }
static double commands_start(SELF(Commands)) { return self->start; }
static double commands_end(SELF(Commands)) { return self->end; }

static void commands_finish(void *object) {
    Commands *commands = object;
    VEC_FOR(held, &commands->held)
        object_release(*held);
    object_release(commands->queue);
}

static const Class commands_class = {"MTLCommandBuffer", sizeof(Commands),
                                     (const Method[]){METHOD("computeCommandEncoder", new_encoder),
                                                      METHOD("commit", commit),
                                                      METHOD("waitUntilCompleted", wait_until_completed),
                                                      METHOD("status", commands_status),
                                                      METHOD("error", commands_error),
                                                      METHOD("GPUStartTime", commands_start),
                                                      METHOD("GPUEndTime", commands_end),
                                                      {0}},
                                     commands_finish};

// ---- Queues

static Commands *new_commands(SELF(Queue)) {
    Commands *commands = object_new(&commands_class);
    commands->queue = object_retain(self);
    return object_autorelease(commands);
}

static const Class queue_class = {"MTLCommandQueue", sizeof(Queue),
                                  (const Method[]){METHOD("commandBuffer", new_commands), {0}}, NULL};

void *queue_new(void) { return object_new(&queue_class); }
