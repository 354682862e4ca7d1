/* For the schedules that give each point a team: what a row's variants share, and how a shape becomes one of them. */
#pragma once

#include "codegen/schedule/plans/plans.h"

enum {
    VECTORS_IN_FLIGHT = 4, // A thread. With a quarter of a processor's threads loading, they cover memory's latency.
    KEPT_ELEMENTS = 64,    // The most that a thread holds between passes.
    PAIR = 2,              // Lanes whose vectors fill a sector. Only a row of one vector takes fewer.
    STREAM_THREADS = 256,
    KEPT_THREADS = 512, // The largest block whose threads each have registers for KEPT_ELEMENTS.
    LIGHT_OPS = 160,
};

typedef struct {
    Layout row;       // Of the main loop.
    int point_repeat; // Rows that a team holds at once.
    int threads;
    int point_steps; // Tiles of rows that a block takes in turn, or 0 for one.
    int registers;   // That a thread may have, or 0 to leave it to the assembler.
} RowShape;

/* What all the variants of one flavour have in common. */
typedef struct {
    Variants *variants;
    const Survey *s;
    Flavour flavour;
    Value *condition;
    int vector, repeat;
    int least_spread, most_spread;
    int kept_arrays; // Those that more than one team loop loads.
} Rows;

Rows rows_of(Variants *variants, Flavour flavour, Value *condition);
/* The shape in which about so many threads loop over a row. */
RowShape rows_streamed(const Rows *rows, int spread);
void rows_add(const Rows *rows, RowShape shape, Value *condition);
