// One work item per element of C. Dimension 0 runs along the columns, so neighbouring work items
// read neighbouring values of B. Limited by the cache: two loads for each multiply-add.
// gpumm: dtype = float32, float64, int32
// gpumm: block = 16, 16
// gpumm: grid = cdiv(n, 16), cdiv(m, 16)

__kernel void naive(__global const DTYPE *a, __global const DTYPE *b, __global DTYPE *c,
                    int m, int n, int k) {
    const size_t row = get_global_id(1), col = get_global_id(0);
    if (row >= m || col >= n) return;

    DTYPE sum = 0;
    for (int i = 0; i < k; i++) sum += a[row * k + i] * b[(size_t)i * n + col];
    c[row * n + col] = sum;
}
