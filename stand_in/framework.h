/* The objects of the mock Metal framework that its two halves share: device.c makes them, and commands.c uses them. */
#pragma once

#include "stand_in/dispatch.h"
#include "stand_in/objects.h"

typedef struct {
    Object object;
    Binding contents;
} Buffer;

typedef struct {
    Object object;
    Shader shader;
} Library;

/* A function is the same, without the cap. */
typedef struct {
    Object object;
    Library *library;
    int max_threads;
} Pipeline;

void *queue_new(void);
