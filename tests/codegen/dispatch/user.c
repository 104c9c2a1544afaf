/* Threads race for the first call. Prints the variant, and how many answers were wrong. */
#include <pthread.h>
#include <stdio.h>

#include "demo.h"

enum { THREADS = 8 };
static pthread_barrier_t start;

static void *work(void *result) {
    int *wrong = result;
    float x[4][3] = {{1, 2, 3}, {4, 5, 6}, {7, 8, 9}, {10, 11, 12}}, y[4][3];
    _Alignas(64) char scratch[DEMO_WIDE_SCRATCH_BYTES + 1];
    pthread_barrier_wait(&start);
    demo_wide(x[0], x[1], x[2], x[3], y[0], y[1], y[2], y[3], scratch);
    for (int i = 0; i < 12; i++) *wrong += y[i / 3][i % 3] != (i + 1) * (i / 3 + 2);

    float a[2] = {1, 2}, b[2][40], bias[40], packed[DEMO_BLOCK_PACKED_B_BYTES / 4], c[40];
    for (int j = 0; j < 40; j++) b[0][j] = j, b[1][j] = 100 * j, bias[j] = 1;
    demo_block_pack_b(b[0], packed);
    demo_block(a, packed, bias, c, 1);
    for (int j = 0; j < 40; j++) *wrong += c[j] != 201 * j + 1;

    *wrong += demo_sq_find(3, 4, 4) != demo_sq_3x4x4;
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    int wrong[THREADS] = {0}, total = 0;
    pthread_barrier_init(&start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, &wrong[i]);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL), total += wrong[i];
    printf("%s %d\n", demo_variant(), total);
}
