// Each block stages a TILE x TILE square of A and of B in shared memory, so a value is read from
// global memory once per block instead of once per thread. Limited by shared-memory bandwidth.
// gpumm: dtype = float32
// gpumm: define = TILE=32
// gpumm: block = TILE, TILE
// gpumm: grid = cdiv(n, TILE), cdiv(m, TILE)

extern "C" __global__ void tiled(const float *a, const float *b, float *c, int m, int n, int k) {
    __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
    const int x = threadIdx.x, y = threadIdx.y;
    const size_t row = blockIdx.y * TILE + y, col = blockIdx.x * TILE + x;

    float sum = 0;
    for (size_t k0 = 0; k0 < k; k0 += TILE) {
        // Threads beyond the edge of C stay: they load for the others, and barriers need them.
        a_tile[y][x] = row < m && k0 + x < k ? a[row * k + k0 + x] : 0;
        b_tile[y][x] = k0 + y < k && col < n ? b[(k0 + y) * n + col] : 0;
        __syncthreads();
#pragma unroll
        for (int i = 0; i < TILE; i++) sum += a_tile[y][i] * b_tile[i][x];
        __syncthreads();
    }
    if (row < m && col < n) c[row * n + col] = sum;
}
