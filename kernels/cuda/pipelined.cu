// Asynchronous copies fill one pair of shared tiles while the block multiplies the other.
// Limited by the rate at which a multiprocessor issues instructions.
// gpumm: dtype = float32
// gpumm: arch = sm_80
// gpumm: block = 256
// gpumm: grid = cdiv(n, 128), cdiv(m, 128)

constexpr int BM = 128, BN = 128, BK = 16, THREADS = 256;

// Starts to copy one value to shared memory, or a zero if it is not `inside` its matrix.
__device__ void copy_async(float *to, const float *from, bool inside) {
    const unsigned address = __cvta_generic_to_shared(to);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(address), "l"(from),
                 "r"(inside ? 4 : 0));
}

extern "C" __global__ void __launch_bounds__(THREADS, 2)
pipelined(const float *a, const float *b, float *c, int m, int n, int k) {
    __shared__ __align__(16) float a_tile[2][BK][BM + 4], b_tile[2][BK][BN];
    const size_t row0 = blockIdx.y * BM, col0 = blockIdx.x * BN;
    const int x = threadIdx.x % 16 * 4, y = threadIdx.x / 16 * 4;

    auto fetch = [&](int stage, size_t k0) {
        for (int i = threadIdx.x; i < BM * BK; i += THREADS) {
            const size_t row = row0 + i / BK, col = k0 + i % BK;
            copy_async(&a_tile[stage][i % BK][i / BK], a + row * k + col, row < m && col < k);
        }
        for (int i = threadIdx.x; i < BK * BN; i += THREADS) {
            const size_t row = k0 + i / BN, col = col0 + i % BN;
            copy_async(&b_tile[stage][i / BN][i % BN], b + row * n + col, row < k && col < n);
        }
    };

    float sums[8][8] = {};
    fetch(0, 0);
    for (size_t k0 = 0; k0 < k; k0 += BK) {
        const int stage = k0 / BK % 2;
        asm volatile("cp.async.wait_all;" ::: "memory");
        __syncthreads();
        if (k0 + BK < k) fetch(stage ^ 1, k0 + BK);
#pragma unroll
        for (int l = 0; l < BK; l++)
            for (int i = 0; i < 8; i++)
                for (int j = 0; j < 8; j++)
                    sums[i][j] += a_tile[stage][l][y + i / 4 * 64 + i % 4] *
                                  b_tile[stage][l][x + j / 4 * 64 + j % 4];
    }
#pragma unroll
    for (int i = 0; i < 8; i++) {
#pragma unroll
        for (int j = 0; j < 8; j++) {
            const size_t row = row0 + y + i / 4 * 64 + i % 4, col = col0 + x + j / 4 * 64 + j % 4;
            if (row < m && col < n) c[row * n + col] = sums[i][j];
        }
    }
}
