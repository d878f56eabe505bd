// Each work item keeps TM rows of four elements of C in registers, so 12 values from local memory
// feed 32 multiply-adds, and loads move four values at once. Limited by the wait for each tile of
// A and B, during which the group computes nothing.
// gpumm: dtype = float32
// gpumm: block = 16, 8
// gpumm: grid = cdiv(n, 64), cdiv(m, 64)

#define BM 64
#define BN 64
#define BK 16
#define TM 8
#define ITEMS (BM / TM * BN / 4)

// Four neighbours in a row, with zeros for those beyond the matrix.
float4 load_quad(__global const float *matrix, int rows, int cols, size_t row, size_t col) {
    if (row >= rows || col >= cols) return 0;
    __global const float *first = matrix + row * cols + col;
    const int left = cols - col;
    if (left >= 4 && (size_t)first % sizeof(float4) == 0) return *(__global const float4 *)first;
    return (float4)(first[0], left > 1 ? first[1] : 0, left > 2 ? first[2] : 0,
                    left > 3 ? first[3] : 0);
}

void store_quad(__global float *matrix, int rows, int cols, size_t row, size_t col, float4 quad) {
    if (row >= rows) return;
    __global float *first = matrix + row * cols + col;
    if (col + 0 < cols) first[0] = quad.x;
    if (col + 1 < cols) first[1] = quad.y;
    if (col + 2 < cols) first[2] = quad.z;
    if (col + 3 < cols) first[3] = quad.w;
}

__kernel void register_tiled(__global const float *a, __global const float *b, __global float *c,
                             int m, int n, int k) {
    __local float4 a_tile[BM][BK / 4], b_tile[BK][BN / 4];
    const int x = get_local_id(0), y = get_local_id(1), item = y * (BN / 4) + x;
    const size_t row0 = get_group_id(1) * BM, col0 = get_group_id(0) * BN;

    float4 sums[TM] = {0};
    for (size_t k0 = 0; k0 < k; k0 += BK) {
        for (int q = item; q < BM * BK / 4; q += ITEMS) {
            const int row = q / (BK / 4), quad = q % (BK / 4);
            a_tile[row][quad] = load_quad(a, m, k, row0 + row, k0 + 4 * quad);
        }
        for (int q = item; q < BK * BN / 4; q += ITEMS) {
            const int row = q / (BN / 4), quad = q % (BN / 4);
            b_tile[row][quad] = load_quad(b, k, n, k0 + row, col0 + 4 * quad);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
        for (int l = 0; l < BK; l += 4) {
#pragma unroll
            for (int i = 0; i < TM; i++) {
                const float4 a_part = a_tile[i * (BM / TM) + y][l / 4];
                sums[i] += a_part.x * b_tile[l + 0][x];
                sums[i] += a_part.y * b_tile[l + 1][x];
                sums[i] += a_part.z * b_tile[l + 2][x];
                sums[i] += a_part.w * b_tile[l + 3][x];
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
#pragma unroll
    for (int i = 0; i < TM; i++)
        store_quad(c, m, n, row0 + i * (BM / TM) + y, col0 + 4 * x, sums[i]);
}
