// Each thread keeps TM x TN elements of C in registers, so 16 values from shared memory feed 64
// multiply-adds, and loads move four values at once. Limited by the wait for each tile of A and B,
// during which the block computes nothing.
// gpumm: dtype = float32
// gpumm: block = 16, 16
// gpumm: grid = cdiv(n, 128), cdiv(m, 128)

constexpr int SIDE = 16;  // A block is SIDE x SIDE threads.
constexpr int TM = 8, TN = 8;
constexpr int BM = SIDE * TM, BN = SIDE * TN, BK = 16;

struct alignas(16) Quad {
    float at[4];
};

// Four neighbours in a row, with zeros for those beyond the matrix.
__device__ Quad load_quad(const float *matrix, int rows, int cols, size_t row, size_t col) {
    Quad quad = {};
    if (row >= rows) return quad;
    const float *first = matrix + row * cols + col;
    if (col + 4 <= cols && (size_t)first % sizeof(Quad) == 0) return *(const Quad *)first;
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (col + i < cols) quad.at[i] = first[i];
    return quad;
}

// Where a thread's i-th row or column lies in the block's tile. They come in runs of four, so
// neighbouring threads read neighbouring quads of shared memory, free of bank conflicts.
__device__ int place(int thread, int i) { return (i / 4 * SIDE + thread) * 4 + i % 4; }

extern "C" __global__ void __launch_bounds__(SIDE * SIDE, 2)
register_tiled(const float *a, const float *b, float *c, int m, int n, int k) {
    // A is stored transposed, so that a thread's rows can be read as quads too.
    __shared__ Quad a_tile[BK][BM / 4 + 1], b_tile[BK][BN / 4];
    const int x = threadIdx.x, y = threadIdx.y, thread = y * SIDE + x;
    const size_t row0 = blockIdx.y * BM, col0 = blockIdx.x * BN;

    float sums[TM][TN] = {};
    for (size_t k0 = 0; k0 < k; k0 += BK) {
        for (int q = thread; q < BM * BK / 4; q += SIDE * SIDE) {
            const int row = q / (BK / 4), col = q % (BK / 4) * 4;
            const Quad quad = load_quad(a, m, k, row0 + row, k0 + col);
#pragma unroll
            for (int i = 0; i < 4; i++) a_tile[col + i][row / 4].at[row % 4] = quad.at[i];
        }
        for (int q = thread; q < BK * BN / 4; q += SIDE * SIDE) {
            const int row = q / (BN / 4), col = q % (BN / 4) * 4;
            b_tile[row][col / 4] = load_quad(b, k, n, k0 + row, col0 + col);
        }
        __syncthreads();
#pragma unroll
        for (int l = 0; l < BK; l++) {
            const Quad a_part[] = {a_tile[l][y], a_tile[l][SIDE + y]};
            const Quad b_part[] = {b_tile[l][x], b_tile[l][SIDE + x]};
#pragma unroll
            for (int i = 0; i < TM; i++)
#pragma unroll
                for (int j = 0; j < TN; j++)
                    sums[i][j] += a_part[i / 4].at[i % 4] * b_part[j / 4].at[j % 4];
        }
        __syncthreads();
    }

#pragma unroll
    for (int i = 0; i < TM; i++) {
#pragma unroll
        for (int j = 0; j < TN; j++) {
            const size_t row = row0 + place(y, i), col = col0 + place(x, j);
            if (row < m && col < n) c[row * n + col] = sums[i][j];
        }
    }
}
