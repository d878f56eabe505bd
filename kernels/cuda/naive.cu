// A grid of blocks covers C, one thread per element. x runs along the columns, so neighbouring
// threads read neighbouring values of B. Limited by the cache: two loads for each multiply-add.
// gpumm: dtype = float32, float64, int32
// gpumm: block = 16, 16
// gpumm: grid = cdiv(n, 16), cdiv(m, 16)

extern "C" __global__ void naive(const DTYPE *a, const DTYPE *b, DTYPE *c, int m, int n, int k) {
    const size_t row = blockIdx.y * blockDim.y + threadIdx.y;
    const size_t col = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= m || col >= n) return;

    DTYPE sum = 0;
    for (int i = 0; i < k; i++) sum += a[row * k + i] * b[(size_t)i * n + col];
    c[row * n + col] = sum;
}
