// One thread per element. Neighbouring threads read neighbouring values of A, but write a whole
// row of C apart. Limited by those scattered writes.
// gpumm: op = transpose
// gpumm: dtype = float32, int32
// gpumm: block = 16, 16
// gpumm: grid = cdiv(n, 16), cdiv(m, 16)

extern "C" __global__ void transpose_naive(const DTYPE *a, DTYPE *c, int m, int n) {
    const size_t row = blockIdx.y * blockDim.y + threadIdx.y;
    const size_t col = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < m && col < n) c[col * m + row] = a[row * n + col];
}
