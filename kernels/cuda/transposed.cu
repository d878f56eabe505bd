// The two launches of transposed.py.

// bt is n x k.
extern "C" __global__ void transpose(const float *b, float *bt, int k, int n) {
    const size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < (size_t)k * n) bt[i % n * k + i / n] = b[i];
}

// With so few threads, only a thread's own loads can overlap each other's latency. The bounds give
// the compiler the registers for that.
extern "C" __global__ void __launch_bounds__(32, 1)
multiply_rows(const float *a, const float *bt, float *c, int m, int n, int k) {
    const size_t row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= m) return;

    for (size_t col = 0; col < n; col++) {
        const float *a_row = a + row * k, *bt_row = bt + col * k;
        float sum = 0;
#pragma unroll 32
        for (int i = 0; i < k; i++) sum += a_row[i] * bt_row[i];
        c[row * n + col] = sum;
    }
}
