/* Calls logsumexp.tile from C, on a GPU if there is one and otherwise on the CPU.
 *
 *   kiln build examples/logsumexp.tile -o gen/logsumexp
 *   cc examples/logsumexp_main.c gen/logsumexp.c gen/logsumexp.cpu.o -Igen $(pkg-config --cflags --libs kiln) */
#include "logsumexp.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 300, COLUMNS = 1001 };

static float x[ROWS][COLUMNS], y[ROWS];

static void check(kiln_stream *stream, kiln_status status) {
    if (status != KILN_OK) {
        fprintf(stderr, "%s\n", kiln_error(stream));
        exit(EXIT_FAILURE);
    }
}

static double plain_logsumexp(const float *row) {
    double sum = 0;
    for (int j = 0; j < COLUMNS; j++)
        sum += exp((double)row[j]);
    return log(sum);
}

int main(void) {
    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < COLUMNS; j++)
            x[i][j] = (float)(i * sin(i + j)); // Past 88, exp overflows a float.

    kiln_stream *stream;
    check(NULL, kiln_open(KILN_AUTO, 0, &stream));
    void *device_x, *device_y;
    check(stream, kiln_alloc(stream, sizeof x, &device_x));
    check(stream, kiln_alloc(stream, sizeof y, &device_y));
    check(stream, kiln_upload(stream, device_x, x, sizeof x));
    check(stream, launch_logsumexp_f32(stream, device_x, device_y, ROWS, COLUMNS));
    check(stream, kiln_download(stream, y, device_y, sizeof y));

    int right = 0;
    for (int i = 0; i < ROWS; i++)
        right += fabs(y[i] / plain_logsumexp(x[i]) - 1) < 1e-5;
    printf("%d of %d rows are right on %s\n", right, ROWS, kiln_device_name(stream));

    check(stream, kiln_free(stream, device_x));
    check(stream, kiln_free(stream, device_y));
    kiln_close(stream);
    return right == ROWS ? EXIT_SUCCESS : EXIT_FAILURE;
}
