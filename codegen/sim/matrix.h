/* Tensor cores and tensor maps, with the layouts of compiler/ir/matrix.h. */
#pragma once

#include "codegen/sim/pending.h"
#include "compiler/ir/matrix.h"

// ---- fragments.c: what one thread or one warp does.

/* The two factors of a product. Floats hold every element, and every sum of 32 products of i8, exactly. */
typedef struct {
    Type type;
    float a[WGMMA_ROWS][MMA_DEPTH_BYTES];        // By m, then k.
    float b[MMA_DEPTH_BYTES][WGMMA_MAX_COLUMNS]; // By k, then n.
} Factors;

float element_value(Type type, const void *address);
/* From the words that start at this operand, in each of the group's threads. */
void gather_a_fragment(Factors *factors, const Group *group, const Step *step, int first);
/* Sets the step's results in each of the group's threads: the product, plus its accumulators if `adds`. */
void multiply(Cluster *c, const Factors *factors, const Group *group, const Step *step, bool adds);

void perform_pack(Thread *thread, const Step *step);
void perform_unpack(Thread *thread, const Step *step);
void perform_mma(Cluster *c, const Group *warp, const Step *step);
/* A `load_matrix` or a `store_matrix`. */
void perform_matrix_move(Cluster *c, const Group *warp, const Step *step);

// ---- wgmma.c

/* A warpgroup's products in flight. It starts zeroed, but for `agent`. */
typedef struct {
    int agent;                // In whose name they read shared memory.
    int started;              // Wgmmas.
    int committed, completed; // Groups.
    Pending *pending;         // Newest first. Each one's `commits` is the number of its group.
} Products;

/* A `wgmma`, or its fence, commit or wait. `checked` is by value id, and starts false. */
void products_perform(Cluster *c, Products *products, const Group *warpgroup, const Step *step, bool *checked);

// ---- tensor_maps.c

/* Starts a `tensor_load` or a `tensor_store`. */
void start_tensor_copy(Cluster *c, Thread *thread, const Step *step);
/* Reports each of the launch's maps that the driver would refuse. */
void check_tensor_maps(Cluster *c);
