// A block turns a square tile round in shared memory, so that it both reads and writes global
// memory along rows. Limited, like a plain copy, by memory bandwidth.
// gpumm: op = transpose
// gpumm: dtype = float32, int32
// gpumm: define = TILE=32
// gpumm: define = ROWS=4
// gpumm: block = TILE, ROWS
// gpumm: grid = cdiv(m, TILE), cdiv(n, TILE)

extern "C" __global__ void __launch_bounds__(TILE * ROWS)
transpose_tiled(const DTYPE *__restrict__ a, DTYPE *__restrict__ c, int m, int n) {
    __shared__ DTYPE tile[TILE][TILE + 1];  // The padding spreads a column over all the banks.
    const size_t row0 = blockIdx.x * TILE, col0 = blockIdx.y * TILE;
    const int x = threadIdx.x;

#pragma unroll
    for (int step = 0; step < TILE; step += ROWS) {
        const int y = step + threadIdx.y;
        tile[y][x] = row0 + y < m && col0 + x < n ? a[(row0 + y) * n + col0 + x] : 0;
    }
    __syncthreads();
#pragma unroll
    for (int step = 0; step < TILE; step += ROWS) {
        const int y = step + threadIdx.y;
        if (col0 + y < n && row0 + x < m) c[(col0 + y) * m + row0 + x] = tile[x][y];
    }
}
