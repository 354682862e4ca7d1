/* The sizes of tile for which a nest of warpgroups is compiled, and which of them suits a launch.
 *
 * Large tiles do the most for each byte that they load, but the device takes them in rounds of one to a processor. So
 * the launcher picks the size whose rounds cost least. */
#pragma once

#include "codegen/schedule/matrix/tiling.h"
#include "codegen/schedule/survey/survey.h"
#include "compiler/ir/builder.h"

typedef struct {
    TileLimits limits;
    bool is_paired; // If the nest allows it.
} TileSize;

typedef struct {
    const TileSize *items;
    int count;
} TileSizes;

enum { MAX_TILE_SIZES = 8 };
extern const TileSize USUAL_SIZE;

/* Largest first. Several may give a nest the same tiles. Without `has_vectors` the launch is a rare one. */
TileSizes tile_sizes(const Survey *s, const Op *rows, MatrixUnit unit, Filling filling, bool has_vectors);
bool size_is_worth_compiling(const Nest *nest, TileSize size);
bool same_tiles(const Nest *a, const Nest *b);
/* Whether two blocks that take neighbouring tiles of rows can go in step, and share their loads of the right factors.
 */
bool can_pair_blocks(Nest *nest, const Staging *staging);
/* An estimate of a launch's time, on the host. It serves only to compare the sizes of one nest. */
Value *build_launch_cost(Builder *host, const Nest *nest, const Target *target);
