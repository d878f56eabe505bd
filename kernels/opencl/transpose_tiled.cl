// A work group turns a square tile round in local memory, so that it both reads and writes global
// memory along rows. Limited, like a plain copy, by memory bandwidth.
// gpumm: op = transpose
// gpumm: dtype = float32, int32
// gpumm: define = TILE=32
// gpumm: define = ROWS=4
// gpumm: block = TILE, ROWS
// gpumm: grid = cdiv(m, TILE), cdiv(n, TILE)

__kernel void transpose_tiled(__global const DTYPE *restrict a, __global DTYPE *restrict c,
                              int m, int n) {
    __local DTYPE tile[TILE][TILE + 1];  // The padding spreads a column over all the banks.
    const size_t row0 = get_group_id(0) * TILE, col0 = get_group_id(1) * TILE;
    const int x = get_local_id(0);

#pragma unroll
    for (int pass = 0; pass < TILE / ROWS; pass++) {
        const int y = pass * ROWS + get_local_id(1);
        tile[y][x] = row0 + y < m && col0 + x < n ? a[(row0 + y) * n + col0 + x] : 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int pass = 0; pass < TILE / ROWS; pass++) {
        const int y = pass * ROWS + get_local_id(1);
        if (col0 + y < n && row0 + x < m) c[(col0 + y) * m + row0 + x] = tile[x][y];
    }
}
