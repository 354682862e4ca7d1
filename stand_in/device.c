/* The mock's device, and what it makes: buffers, libraries and pipelines. Its limits are those of an M1. */
#include "stand_in/framework.h"
#include "stand_in/races.h"
#include "stand_in/settings.h"

#include <sys/mman.h>

enum { FAMILY_APPLE1 = 1001, FAMILY_APPLE7 = 1007, LANGUAGE_3_1 = 0x30001 };

// ---- Buffers

static void *buffer_contents(SELF(Buffer)) { return self->contents.start; }

static void buffer_finish(void *object) {
    const Buffer *buffer = object;
    munmap(buffer->contents.start, buffer->contents.bytes);
}

static const Class buffer_class = {"MTLBuffer", sizeof(Buffer),
                                   (const Method[]){METHOD("contents", buffer_contents), {0}}, buffer_finish};

static unsigned long max_buffer_bytes(void) { return 8UL << 30; }

static Buffer *new_buffer(SELF(Object), unsigned long bytes, unsigned long options) {
    if (options != 0 || bytes > max_buffer_bytes())
        misuse("%s was asked for a buffer that is not shared, or too long", self->class->name);
    char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    Buffer *buffer = object_new(&buffer_class);
    buffer->contents = (Binding){start, bytes};
    return buffer;
}

// ---- Compiling

typedef struct {
    Object object;
    unsigned long version;
    bool has_safe_math, has_precise_functions;
} Options;

static void set_version(SELF(Options), unsigned long version) { self->version = version; }
static void set_fast_math(SELF(Options), bool fast) { self->has_safe_math = self->has_precise_functions = !fast; }
static void set_math_mode(SELF(Options), long mode) { self->has_safe_math = mode == 0; }
static void set_functions(SELF(Options), long functions) { self->has_precise_functions = functions == 1; }

const Class options_class = {"MTLCompileOptions", sizeof(Options),
                             (const Method[]){METHOD("setLanguageVersion:", set_version),
                                              METHOD("setFastMathEnabled:", set_fast_math),
                                              METHOD("setMathMode:", set_math_mode),
                                              METHOD("setMathFloatingPointFunctions:", set_functions),
                                              {0}},
                             NULL};

static unsigned long pipeline_threads(SELF(Pipeline)) { return (unsigned long)self->max_threads; }
static unsigned long pipeline_width(void) { return LANES; }
static void pipeline_finish(void *object) { object_release(((Pipeline *)object)->library); }

static const Class function_class = {"MTLFunction", sizeof(Pipeline), (const Method[]){{0}}, pipeline_finish};
static const Class pipeline_class = {"MTLComputePipelineState", sizeof(Pipeline),
                                     (const Method[]){METHOD("maxTotalThreadsPerThreadgroup", pipeline_threads),
                                                      METHOD("threadExecutionWidth", pipeline_width),
                                                      {0}},
                                     pipeline_finish};

static Pipeline *new_function(SELF(Library), const Object *name) {
    if (strcmp(string_text(name), self->shader.signature.name) != 0)
        return NULL;
    Pipeline *function = object_new(&function_class);
    function->library = object_retain(self);
    return function;
}

static void library_finish(void *object) { shader_destroy(&((Library *)object)->shader); }

static const Class library_class = {
    "MTLLibrary", sizeof(Library), (const Method[]){METHOD("newFunctionWithName:", new_function), {0}}, library_finish};

static Library *new_library(SELF(Object), const Object *source, const Options *options, Object **error) {
    if (!options || options->version != LANGUAGE_3_1 || !options->has_safe_math || !options->has_precise_functions)
        misuse("%s models only Metal 3.1 without fast math", self->class->name);
    Library *library = object_new(&library_class);
    const char *problem = shader_compile(&library->shader, string_text(source));
    if (!problem)
        return library;
    *error = error_new(problem);
    object_release(library);
    return NULL;
}

static Pipeline *new_pipeline(__attribute__((unused)) SELF(Object), const Pipeline *function, Object **error) {
    const Shader *shader = &function->library->shader;
    if (shader->threadgroup_bytes > MAX_THREADGROUP_BYTES) {
        *error = error_new("the kernel has more than 32768 bytes of threadgroup memory");
        return NULL;
    }
    Pipeline *pipeline = object_new(&pipeline_class);
    pipeline->library = object_retain(function->library);
    pipeline->max_threads = setting_is_on("few-threads") ? LANES : shader->signature.max_threads;
    return pipeline;
}

// ---- The device

static Object *device_name(void) { return string_new("a stand-in for Metal, on the CPU"); }

static bool supports_family(__attribute__((unused)) SELF(Object), long family) {
    return family >= FAMILY_APPLE1 && family <= FAMILY_APPLE7 - setting_is_on("old-device");
}

static const Class device_class = {"MTLDevice", sizeof(Object),
                                   (const Method[]){METHOD("name", device_name),
                                                    METHOD("supportsFamily:", supports_family),
                                                    METHOD("maxBufferLength", max_buffer_bytes),
                                                    METHOD("newCommandQueue", queue_new),
                                                    METHOD("newBufferWithLength:options:", new_buffer),
                                                    METHOD("newLibraryWithSource:options:error:", new_library),
                                                    METHOD("newComputePipelineStateWithFunction:error:", new_pipeline),
                                                    {0}},
                                   NULL};

static unsigned long count_devices(void) { return !setting_is_on("no-device") && shader_can_compile(); }

static void *device_at(SELF(Object), unsigned long index) {
    if (index >= count_devices())
        misuse("%s has no element %lu", self->class->name, index);
    return object_autorelease(object_new(&device_class));
}

static const Class list_class = {
    "NSArray", sizeof(Object),
    (const Method[]){METHOD("count", count_devices), METHOD("objectAtIndex:", device_at), {0}}, NULL};

EXPORTED void *MTLCopyAllDevices(void) { return object_new(&list_class); }

EXPORTED void *MTLCreateSystemDefaultDevice(void) {
    return count_devices() && !setting_is_on("no-default") ? object_new(&device_class) : NULL;
}
