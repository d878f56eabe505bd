// The first GPU program: one block, in which each thread computes one element of C.
// Limited to one multiprocessor, and to as many elements as a block can have threads.
// gpumm: dtype = float32
// gpumm: block = n, m
// gpumm: grid = 1

extern "C" __global__ void single_block(const float *a, const float *b, float *c,
                                        int m, int n, int k) {
    const size_t row = threadIdx.y, col = threadIdx.x;
    float sum = 0;
    for (size_t i = 0; i < k; i++) sum += a[row * k + i] * b[i * n + col];
    c[row * n + col] = sum;
}
