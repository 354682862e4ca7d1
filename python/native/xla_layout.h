/* The memory layout of XLA's foreign function interface, as far as Kiln reads it. XLA only appends to its structs. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { XLA_MAJOR_VERSION = 0, XLA_MINOR_VERSION = 3 };
enum { XLA_EXTENSION_METADATA = 1, XLA_INVALID_ARGUMENT = 3, XLA_INTERNAL = 13 };

typedef struct XlaError XlaError;

typedef struct XlaExtension XlaExtension;

/* Every struct but an attribute starts with this. */
typedef struct {
    size_t bytes;
    const XlaExtension *extension;
} XlaHeader;

typedef struct {
    XlaHeader header;
    int major, minor;
} XlaVersion;

typedef struct {
    size_t bytes;
    XlaVersion version;
    uint32_t traits;
} XlaMetadata;

struct XlaExtension {
    size_t bytes;
    int type;
    const XlaExtension *next;
    XlaMetadata *metadata; // For XLA_EXTENSION_METADATA.
};

typedef struct {
    XlaHeader header;
    int type;
    void *data;
    int64_t rank;
    const int64_t *shape;
} XlaBuffer;

typedef struct {
    XlaHeader header;
    int64_t count;
    const int *kinds;
    const XlaBuffer *const *items;
} XlaBuffers;

typedef struct {
    int type;
    size_t count;
    const void *items;
} XlaArrayAttribute;

typedef struct {
    XlaHeader header;
    int64_t count;
    const int *kinds;
    const void *names;
    const void *const *items;
} XlaAttributes;

typedef struct {
    XlaHeader header;
    const char *message;
    int code;
} XlaErrorRequest;

typedef struct {
    XlaHeader header;
    void *context;
    void *stream;
} XlaStreamRequest;

typedef struct {
    XlaHeader header;
    void *context;
    int32_t ordinal;
} XlaDeviceRequest;

typedef struct {
    XlaHeader header;
    XlaVersion version;
    const void *internal;
    XlaError *(*create_error)(XlaErrorRequest *request);
    void *unused_before_stream[3];
    XlaError *(*get_stream)(XlaStreamRequest *request);
    void *unused_before_device[12];
    XlaError *(*get_device)(XlaDeviceRequest *request);
} XlaApi;

typedef struct {
    XlaHeader header;
    const XlaApi *api;
    void *context;
    int stage;
    XlaBuffers operands, results;
    XlaAttributes attributes;
} XlaFrame;
