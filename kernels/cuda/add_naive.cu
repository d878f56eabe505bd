// One thread per element. Limited by memory latency: a thread has only 8 bytes in flight.
// gpumm: op = add
// gpumm: dtype = float32, int32
// gpumm: block = 16, 16
// gpumm: grid = cdiv(n, 16), cdiv(m, 16)

extern "C" __global__ void add_naive(const DTYPE *a, const DTYPE *b, DTYPE *c, int m, int n) {
    const size_t row = blockIdx.y * blockDim.y + threadIdx.y;
    const size_t col = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < m && col < n) c[row * n + col] = a[row * n + col] + b[row * n + col];
}
