// A host function that launches for itself, as CUTLASS and TMA kernels do. It needs nvcc.
//     pytest --gpu-bench --gpu-kernel=examples/host_function.cu
// gpumm: entry = launch
template <int THREADS>
__global__ void strided(const float *a, const float *b, float *c, int m, int n, int k) {
    const size_t row = blockIdx.x;
    for (int column = threadIdx.x; column < n; column += THREADS) {
        float sum = 0;
        for (size_t l = 0; l < k; l++) sum += a[row * k + l] * b[l * n + column];
        c[row * n + column] = sum;
    }
}

void launch(const float *a, const float *b, float *c, int m, int n, int k, cudaStream_t stream) {
    if (n <= 64) strided<64><<<m, 64, 0, stream>>>(a, b, c, m, n, k);
    else strided<256><<<m, 256, 0, stream>>>(a, b, c, m, n, k);
}
