// Each work item copies one row of A into a column of C. Limited by having only m work items,
// whose reads lie a whole row apart.
// gpumm: op = transpose
// gpumm: dtype = float32, int32
// gpumm: block = 32
// gpumm: grid = cdiv(m, 32)

__kernel void transpose_rows(__global const DTYPE *a, __global DTYPE *c, int m, int n) {
    const size_t row = get_global_id(0);
    if (row >= m) return;
    for (size_t col = 0; col < n; col++) c[col * m + row] = a[row * n + col];
}
