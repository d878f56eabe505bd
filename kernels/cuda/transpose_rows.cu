// Each thread copies one row of A into a column of C. Limited by having only m threads, whose
// reads lie a whole row apart.
// gpumm: op = transpose
// gpumm: dtype = float32, int32
// gpumm: block = 32
// gpumm: grid = cdiv(m, 32)

extern "C" __global__ void transpose_rows(const DTYPE *a, DTYPE *c, int m, int n) {
    const size_t row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= m) return;
    for (size_t col = 0; col < n; col++) c[col * m + row] = a[row * n + col];
}
