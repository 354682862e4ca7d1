/* As much of the Objective-C runtime and of Foundation as libkiln uses: counted objects, messages, pools and strings.
 * Misuse that would crash or throw on a Mac prints why and aborts. */
#pragma once

#include "support/vec.h"

#include <stdbool.h>

#define EXPORTED __attribute__((visibility("default")))

typedef struct Object Object;
typedef void (*Implementation)(void);

typedef struct {
    const char *selector;
    Implementation implementation; // Takes the receiver, the selector and the message's arguments.
} Method;

#define METHOD(selector, function) {selector, (Implementation)(function)}
/* The start of each method's parameters. */
#define SELF(Type) Type *self, __attribute__((unused)) const char *selector

typedef struct {
    const char *name;
    size_t bytes;
    const Method *methods; // The last has no selector.
    void (*finish)(void *object);
} Class;

/* The first field of every object. */
struct Object {
    const Class *class;
    int references;
    Arena arena; // For what the object holds.
};

/* Zeroed, with one reference. */
void *object_new(const Class *class);
void *object_retain(void *object);
void object_release(void *object); // Takes NULL.
void *object_autorelease(void *object);

/* Both are autoreleased, and copy the text. */
Object *string_new(const char *text);
Object *error_new(const char *text);
const char *string_text(const Object *string);

__attribute__((noreturn, format(printf, 1, 2))) void misuse(const char *format, ...);

/* MTLCompileOptions, the one class of Metal's that is found by its name. */
extern const Class options_class;

/* For tests of leaks. */
EXPORTED long kiln_stand_in_live_objects(void);
