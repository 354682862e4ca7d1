/* Apple's Metal framework, reached from plain C through the Objective-C runtime. It is loaded at run time, so libkiln
 * needs no SDK, and on other systems a stand-in that the process has loaded can take its place. */
#pragma once

#include "runtime/stream.h"

#pragma GCC visibility push(hidden)

typedef void *Object;

/* MTLSize. */
typedef struct {
    unsigned long width, height, depth;
} MetalSize;

enum {
    METAL_FAMILY_APPLE7 = 1007,
    METAL_LANGUAGE_3_1 = 0x30001,
    METAL_MATH_SAFE = 0,
    METAL_FUNCTIONS_PRECISE = 1,
    METAL_STORAGE_SHARED = 0,
    METAL_STATUS_COMPLETED = 4,
    METAL_SIMD_WIDTH = 32,
};

typedef struct {
    Object (*find_class)(const char *name);
    void *(*selector)(const char *name);
    void (*send)(void);
    Object (*default_device)(void);
    Object (*all_devices)(void);
} MetalFramework;

/* Usable once kiln_metal_load_framework has succeeded. */
extern MetalFramework kiln_metal;

kiln_status kiln_metal_load_framework(kiln_stream *stream);

/* The function that sends a message, given its result's type and its arguments'. The prototype must be exact, since
 * arm64 passes variadic arguments elsewhere. */
#define SENDER(Result, ...) ((Result (*)(Object, void *, ##__VA_ARGS__))kiln_metal.send)
#define SELECTOR(name) kiln_metal.selector(name)
/* A message with no arguments. Sent to NULL, it does nothing and gives zero. */
#define SEND(Result, receiver, name) SENDER(Result)(receiver, SELECTOR(name))

static inline void metal_release(Object object) { SEND(void, object, "release"); }
static inline Object metal_new(const char *class_name) {
    return SEND(Object, SEND(Object, kiln_metal.find_class(class_name), "alloc"), "init");
}

/* Strings, errors, command buffers and encoders live until the innermost pool is drained. */
static inline Object metal_pool_begin(void) { return metal_new("NSAutoreleasePool"); }
static inline void metal_pool_end(Object pool) { SEND(void, pool, "drain"); }
static inline Object metal_string(const char *text) {
    return SENDER(Object, const char *)(kiln_metal.find_class("NSString"), SELECTOR("stringWithUTF8String:"), text);
}
static inline const char *metal_error_text(Object error) {
    const char *text = SEND(const char *, SEND(Object, error, "localizedDescription"), "UTF8String");
    return text ? text : "Metal gave no reason";
}

#pragma GCC visibility pop
