// One work item per element. Limited by memory latency: an item has only 8 bytes in flight.
// gpumm: op = add
// gpumm: dtype = float32, int32
// gpumm: block = 16, 16
// gpumm: grid = cdiv(n, 16), cdiv(m, 16)

__kernel void add_naive(__global const DTYPE *a, __global const DTYPE *b, __global DTYPE *c,
                        int m, int n) {
    const size_t row = get_global_id(1), col = get_global_id(0);
    if (row < m && col < n) c[row * n + col] = a[row * n + col] + b[row * n + col];
}
