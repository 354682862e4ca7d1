/* One variant of a grid on the matrix unit, and what it asks of the launch. */
#pragma once

#include "codegen/schedule/matrix/sizes.h"
#include "codegen/schedule/survey/contiguity.h"

typedef struct {
    MatrixUnit unit;
    Filling filling;
    bool has_vectors; // In the loads and stores that threads make for themselves.
    TileSize size;
} Form;

typedef struct {
    Nest nest;
    Staging staging;
    Builder *head; // On the host, for the condition.
    DemandList demands;
    Value *condition;
    Map aligned;          // The arrays that the condition covers.
    bool has_own_demands; // Its threads' own vectors ask more of the sizes than its sheets do.
} Draft;

/* Copies the grid to `at`, with its nest and no layouts yet. */
void draft_start(Draft *d, Builder *head, Builder *at, const Survey *original, const Op *rows);
/* Gives it layouts, sheets and its condition. False if it cannot have this form. */
bool draft_plan(Draft *d, Form form, const Target *target, bool warns);
void draft_require(Draft *d, Value *condition);
/* False if the sheet can never come through a tensor map. Otherwise adds what it takes to the condition and demands. */
bool draft_map_sheet(Draft *d, const Sheet *sheet);
/* Adds the demands to the condition. */
void draft_settle(Draft *d);
