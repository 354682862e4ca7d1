#include "stand_in/objects.h"

#include "stand_in/machine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long live_objects;

void misuse(const char *format, ...) {
    va_list args;
    va_start(args, format);
    fputs("Metal stand-in: ", stderr);
    vfprintf(stderr, format, args);
    fputs("\n", stderr);
    va_end(args);
    abort();
}

long kiln_stand_in_live_objects(void) { return __atomic_load_n(&live_objects, __ATOMIC_RELAXED); }

void *object_new(const Class *class) {
    Object *object = calloc(1, class->bytes);
    if (!object)
        misuse("out of memory");
    *object = (Object){.class = class, .references = 1};
    __atomic_add_fetch(&live_objects, 1, __ATOMIC_RELAXED);
    return object;
}

void *object_retain(void *object) {
    __atomic_add_fetch(&((Object *)object)->references, 1, __ATOMIC_RELAXED);
    return object;
}

void object_release(void *object) {
    Object *self = object;
    if (!self || __atomic_sub_fetch(&self->references, 1, __ATOMIC_ACQ_REL) > 0)
        return;
    if (self->class->finish)
        self->class->finish(self);
    arena_release(&self->arena);
    free(self);
    __atomic_sub_fetch(&live_objects, 1, __ATOMIC_RELAXED);
}

// ---- Pools

typedef struct Pool {
    Object object;
    struct Pool *outer;
    VEC(void *) held;
} Pool;

static _Thread_local Pool *innermost;

static Pool *pool_init(SELF(Pool)) {
    self->outer = innermost;
    return innermost = self;
}

static void pool_finish(void *object) {
    Pool *pool = object;
    if (pool != innermost)
        misuse("a pool was drained before one inside it");
    innermost = pool->outer;
    VEC_FOR(held, &pool->held)
        object_release(*held);
}

static const Class pool_class = {"NSAutoreleasePool", sizeof(Pool),
                                 (const Method[]){METHOD("init", pool_init), METHOD("drain", object_release), {0}},
                                 pool_finish};

void *object_autorelease(void *object) {
    if (!innermost)
        misuse("%s was autoreleased outside any pool, and would leak", ((Object *)object)->class->name);
    VEC_PUSH(&innermost->object.arena, &innermost->held, object);
    return object;
}

// ---- Strings and errors

typedef struct {
    Object object;
    const char *text;
} String;

const char *string_text(const Object *string) { return ((const String *)string)->text; }

static Object *error_description(SELF(Object)) { return string_new(string_text(self)); }

static const Class string_class = {"NSString", sizeof(String), (const Method[]){METHOD("UTF8String", string_text), {0}},
                                   NULL};
static const Class error_class = {"NSError", sizeof(String),
                                  (const Method[]){METHOD("localizedDescription", error_description), {0}}, NULL};

static Object *text_object(const Class *class, const char *text) {
    String *string = object_new(class);
    string->text = arena_strndup(&string->object.arena, text, strlen(text));
    return object_autorelease(string);
}

Object *string_new(const char *text) { return text_object(&string_class, text); }

Object *error_new(const char *text) { return text_object(&error_class, text); }

// ---- Classes and messages

typedef struct {
    Object object;
    const Class *instances;
} ClassObject;

static void *class_alloc(SELF(ClassObject)) { return object_new(self->instances); }

static Object *class_string(SELF(ClassObject), const char *text) { return text_object(self->instances, text); }

static const Class class_class = {
    "a class", 0, (const Method[]){METHOD("alloc", class_alloc), METHOD("stringWithUTF8String:", class_string), {0}},
    NULL};

EXPORTED void *objc_getClass(const char *name) {
    static ClassObject classes[] = {{{.class = &class_class}, &pool_class},
                                    {{.class = &class_class}, &string_class},
                                    {{.class = &class_class}, &options_class}};
    for (int i = 0; i < COUNT_OF(classes); i++)
        if (strcmp(classes[i].instances->name, name) == 0)
            return &classes[i];
    return NULL;
}

/* A selector is its name, which must outlive it. */
EXPORTED const char *sel_registerName(const char *name) { return name; }

static Implementation find_in(const Method *method, const char *selector) {
    while (method->selector && strcmp(method->selector, selector) != 0)
        method++;
    return method->implementation;
}

static bool responds(SELF(Object), const char *asked) { return find_in(self->class->methods, asked) != NULL; }

static void *itself(SELF(Object)) { return self; }

Implementation machine_find_method(void *receiver, const char *selector) {
    static const Method common[] = {METHOD("init", itself),
                                    METHOD("retain", object_retain),
                                    METHOD("release", object_release),
                                    METHOD("respondsToSelector:", responds),
                                    {0}};
    if (!receiver)
        return (Implementation)itself;
    const Class *class = ((Object *)receiver)->class;
    Implementation found = find_in(class->methods, selector);
    found = found ? found : find_in(common, selector);
    if (!found)
        misuse("%s does not take the message '%s'", class->name, selector);
    return found;
}
