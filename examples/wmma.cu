// Half in and float out, one warp for each 16x16 tile. cuBLAS is called with the same types.
//     pytest --gpu-bench --gpu-kernel=examples/wmma.cu
// gpumm: block = 32
// gpumm: grid = n / 16, m / 16
// gpumm: requires = m % 16 == 0 and n % 16 == 0 and k % 16 == 0
#include <cuda_fp16.h>
#include <mma.h>
using namespace nvcuda;

__global__ void tiles(const half *a, const half *b, float *c, int m, int n, int k) {
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> right;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums;
    const size_t row = blockIdx.y * 16, column = blockIdx.x * 16;
    wmma::fill_fragment(sums, 0.0f);
    for (size_t l = 0; l < k; l += 16) {
        wmma::load_matrix_sync(left, a + row * k + l, k);
        wmma::load_matrix_sync(right, b + l * n + column, n);
        wmma::mma_sync(sums, left, right, sums);
    }
    wmma::store_matrix_sync(c + row * n + column, sums, n, wmma::mem_row_major);
}
