/* For arrays.tile. */
#pragma once

#define WIDTH 4

typedef struct {
    float f0;
    signed char f1;
    double f2;
} Body;
