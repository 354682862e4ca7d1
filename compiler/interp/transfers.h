/* The interpreter's transfers in flight. Each moves its bytes as late as is legal, so that a missing wait shows. */
#pragma once

#include "compiler/interp/array.h"

typedef struct Flight Flight;
typedef VEC(Flight) Flights;

/* `depth` is the number of grids and eaches around the `dma`. */
void transfers_start(Run *run, Flights *flights, const Step *dma, const Bits *slots, int depth);

/* Each of these completes some transfers, oldest first. */
void transfers_wait(Run *run, Flights *flights, const Array *semaphore, Bits slot);
void transfers_end_point(Run *run, Flights *flights, int depth);
/* Those that use scratch or a semaphore whose life has ended, because it is about to be declared anew. */
void transfers_end_array(Run *run, Flights *flights, const Array *array);
