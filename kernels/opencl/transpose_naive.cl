// One work item per element. Neighbouring items read neighbouring values of A, but write a whole
// row of C apart. Limited by those scattered writes.
// gpumm: op = transpose
// gpumm: dtype = float32, int32
// gpumm: block = 16, 16
// gpumm: grid = cdiv(n, 16), cdiv(m, 16)

__kernel void transpose_naive(__global const DTYPE *a, __global DTYPE *c, int m, int n) {
    const size_t row = get_global_id(1), col = get_global_id(0);
    if (row < m && col < n) c[col * m + row] = a[row * n + col];
}
