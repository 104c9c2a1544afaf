/* Calls the libraries of test_linking.py, and compares with plain loops. */
#include <stdio.h>

#include "one.h"
#include "two.h"

static int checked, wrong;

#define CHECK(T, kernel, M, N, K)                                    \
    do {                                                             \
        T a[M * K], b[K * N], c[M * N];                              \
        for (int i = 0; i < M * K; i++) a[i] = i % 7 - 3;            \
        for (int i = 0; i < K * N; i++) b[i] = i % 5 - 1;            \
        for (int i = 0; i < M * N; i++) c[i] = 999;                  \
        kernel(a, b, c);                                             \
        for (int i = 0; i < M * N; i++, checked++) {                 \
            T sum = 0;                                               \
            for (int k = 0; k < K; k++)                              \
                sum += a[i / N * K + k] * b[k * N + i % N];          \
            wrong += c[i] != sum;                                    \
        }                                                            \
    } while (0)

int main(void) {
    one_sq_fn found = one_sq_find(4, 9, 4);
    CHECK(float, one_twin, 5, 7, 3);
    CHECK(double, found, 4, 9, 4);
    CHECK(int32_t, two_mm, 6, 5, 9);
    wrong += found != one_sq_4x9x4 || one_sq_find(4, 5, 4) != NULL;
    printf("%d wrong of %d\n", wrong, checked);
    return 0;
}
