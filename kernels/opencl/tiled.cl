// Each work group stages a TILE x TILE square of A and of B in local memory, so a value is read
// from global memory once per group instead of once per item. Limited by local-memory bandwidth.
// gpumm: dtype = float32
// gpumm: define = TILE=16
// gpumm: block = TILE, TILE
// gpumm: grid = cdiv(n, TILE), cdiv(m, TILE)

__kernel void tiled(__global const float *a, __global const float *b, __global float *c,
                    int m, int n, int k) {
    __local float a_tile[TILE][TILE], b_tile[TILE][TILE];
    const int x = get_local_id(0), y = get_local_id(1);
    const size_t row = get_global_id(1), col = get_global_id(0);

    float sum = 0;
    for (size_t k0 = 0; k0 < k; k0 += TILE) {
        // Items beyond the edge of C stay: they load for the others, and barriers need them.
        a_tile[y][x] = row < m && k0 + x < k ? a[row * k + k0 + x] : 0;
        b_tile[y][x] = k0 + y < k && col < n ? b[(k0 + y) * n + col] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
        for (int i = 0; i < TILE; i++) sum += a_tile[y][i] * b_tile[i][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (row < m && col < n) c[row * n + col] = sum;
}
