/* The near field over MPI ranks, with one device for each.
 *
 *   kiln build examples/nearfield.tile -o gen/nearfield
 *   mpicc examples/nearfield_mpi.c gen/nearfield.c gen/nearfield.cpu.o -Igen $(pkg-config --cflags --libs kiln)
 *   mpirun -n 2 ./a.out [FILE]
 *
 * Every rank holds all bodies, and computes the field of a run of leaves. Leaves differ greatly in cost, so the runs
 * hold equal work, not equal numbers of leaves. Rank 0 gathers the field, and writes its floats to FILE. */
#include "nearfield.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { LEAVES = 512, WIDTH = 32, LEAF_FLOATS = WIDTH * 4, REACH = 13, WIDE_LEAVES = 16 };

static const float softening = 1e-4F;

typedef struct {
    float body[LEAVES][WIDTH][4];
    int32_t count[LEAVES];
    int32_t row[LEAVES + 1];
    int32_t neighbour[LEAVES * 2 * REACH + WIDE_LEAVES * LEAVES];
} Problem;

static float next_random(uint32_t *state) {
    *state = *state * 1664525 + 1013904223;
    return (float)(*state >> 8) / (1 << 24);
}

/* Leaves in a line. Each sees those within reach, but the first few see all. */
static void make_problem(Problem *problem) {
    uint32_t state = 1;
    int edges = 0;
    for (int leaf = 0; leaf < LEAVES; leaf++) {
        problem->count[leaf] = 1 + (int)(next_random(&state) * WIDTH);
        for (int slot = 0; slot < problem->count[leaf]; slot++)
            for (int field = 0; field < 4; field++)
                problem->body[leaf][slot][field] = next_random(&state) + (float)(field == 0 ? leaf : 0);
        for (int other = 0; other < LEAVES; other++)
            if (other != leaf && (leaf < WIDE_LEAVES || abs(other - leaf) <= REACH))
                problem->neighbour[edges++] = other;
        problem->row[leaf + 1] = edges;
    }
}

// ---- The split

/* The source bodies that each of the leaf's slots meets. */
static int64_t work_of(const Problem *problem, int leaf) {
    int64_t work = problem->count[leaf];
    for (int edge = problem->row[leaf]; edge < problem->row[leaf + 1]; edge++)
        work += problem->count[problem->neighbour[edge]];
    return work;
}

static int64_t work_before(const Problem *problem, int end) {
    int64_t work = 0;
    for (int leaf = 0; leaf < end; leaf++)
        work += work_of(problem, leaf);
    return work;
}

/* Where a rank's leaves start, and those of the rank before it end. */
static int first_leaf(const Problem *problem, int rank, int ranks) {
    int64_t wanted = work_before(problem, LEAVES) * rank / ranks;
    int leaf = 0;
    for (int64_t work = 0; work < wanted; leaf++)
        work += work_of(problem, leaf);
    return leaf;
}

/* Empties the rows of the other leaves. Those stay as sources. */
static void keep_rows(Problem *problem, int first, int end) {
    for (int leaf = 0; leaf < first; leaf++)
        problem->row[leaf] = problem->row[first];
    for (int leaf = end; leaf <= LEAVES; leaf++)
        problem->row[leaf] = problem->row[end];
}

// ---- The device

static void require(kiln_stream *stream, kiln_status status) {
    if (status) {
        fprintf(stderr, "%s\n", kiln_error(stream));
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

/* The ranks of one machine take its GPUs in turn. */
static kiln_stream *open_device(void) {
    MPI_Comm machine;
    int local_rank, gpus = kiln_gpu_count();
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &local_rank);
    MPI_Comm_free(&machine);
    kiln_stream *stream;
    require(NULL, kiln_open(KILN_AUTO, gpus ? local_rank % gpus : 0, &stream));
    return stream;
}

static void compute(kiln_stream *stream, const Problem *problem, int first, int end, float (*field)[LEAF_FLOATS]) {
    void *problem_memory, *field_memory;
    require(stream, kiln_alloc(stream, sizeof *problem, &problem_memory));
    require(stream, kiln_alloc(stream, LEAVES * sizeof *field, &field_memory));
    require(stream, kiln_upload(stream, problem_memory, problem, sizeof *problem));
    const Problem *device = problem_memory;
    float *own_field = (float *)field_memory + (size_t)first * LEAF_FLOATS;
    require(stream, launch_leaf_pairs(stream, device->body[0][0], device->count, device->row, device->neighbour,
                                      softening, field_memory, LEAVES, WIDTH, problem->row[LEAVES]));
    require(stream, launch_leaf_self(stream, device->body[first][0], device->count + first, softening, own_field,
                                     end - first, WIDTH));
    require(stream, kiln_download(stream, field + first, own_field, (size_t)(end - first) * sizeof *field));
    require(stream, kiln_free(stream, problem_memory));
    require(stream, kiln_free(stream, field_memory));
}

static bool save(const char *path, const void *bytes, size_t length) {
    FILE *file = fopen(path, "wb");
    bool written = file && fwrite(bytes, length, 1, file) == 1;
    if (file && fclose(file) == 0 && written)
        return true;
    perror(path);
    return false;
}

int main(int argc, char **argv) {
    static Problem problem;
    static float field[LEAVES][LEAF_FLOATS];
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    make_problem(&problem);
    int starts[ranks], sizes[ranks];
    for (int other = 0; other < ranks; other++) {
        starts[other] = first_leaf(&problem, other, ranks) * LEAF_FLOATS;
        sizes[other] = first_leaf(&problem, other + 1, ranks) * LEAF_FLOATS - starts[other];
    }
    int first = first_leaf(&problem, rank, ranks), end = first_leaf(&problem, rank + 1, ranks);
    int64_t work = work_before(&problem, end) - work_before(&problem, first);
    kiln_stream *stream = open_device();
    printf("rank %d (%s): leaves %d..%d, %.0f%% of the work\n", rank, kiln_device_name(stream), first, end,
           100.0 * (double)work / (double)work_before(&problem, LEAVES));
    keep_rows(&problem, first, end);
    compute(stream, &problem, first, end, field);
    kiln_close(stream);

    MPI_Gatherv(rank == 0 ? MPI_IN_PLACE : field + first, (end - first) * LEAF_FLOATS, MPI_FLOAT, field, sizes, starts,
                MPI_FLOAT, 0, MPI_COMM_WORLD);
    MPI_Finalize();
    return rank == 0 && argc > 1 && !save(argv[1], field, sizeof field);
}
