// One case for each tile size. The table marks the best.
//     pytest --gpu-bench --gpu-kernel=examples/variants.cl
// gpumm: define = TILE=8|16
// gpumm: block = TILE, TILE
__kernel void matmul(__global const float *a, __global const float *b, __global float *c,
                     int m, int n, int k) {
    __local float left[TILE][TILE], right[TILE][TILE];
    const int x = get_local_id(0), y = get_local_id(1);
    const int column = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (int start = 0; start < k; start += TILE) {
        left[y][x] = row < m && start + x < k ? a[row * k + start + x] : 0;
        right[y][x] = column < n && start + y < k ? b[(start + y) * n + column] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int l = 0; l < TILE; l++) sum += left[y][l] * right[l][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (row < m && column < n) c[row * n + column] = sum;
}
