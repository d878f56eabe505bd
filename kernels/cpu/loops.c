// The definition of the product as three loops on one core: the classic base of a "GPU speed-up".
// Limited by the walk down a column of B, which uses one value of each cache line that it fetches.
// gpumm: dtype = float32, float64, int32

#include <stddef.h>

void matmul(const DTYPE *a, const DTYPE *b, DTYPE *c, int m, int n, int k) {
    for (size_t row = 0; row < (size_t)m; row++) {
        for (size_t col = 0; col < (size_t)n; col++) {
            DTYPE sum = 0;
            for (size_t i = 0; i < (size_t)k; i++) sum += a[row * k + i] * b[i * n + col];
            c[row * n + col] = sum;
        }
    }
}
