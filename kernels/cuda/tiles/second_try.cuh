// For float32 kernels on specialized.cuh that cannot vouch for every tile. A block notes which of
// its tiles were rejected, and computes those another way once its ring is idle. Its tiles must
// not overlap (see Edge), since the second try writes all of each.
#pragma once
#include "outer_products.cuh"
#include "specialized.cuh"

template <class S>
struct SecondTry {
  static_assert(S::WARPGROUPS * 128 == multistage::THREADS);
  unsigned rejected;  // Bit i stands for the block's tiles i, i + 32 and so on.

  __device__ void initialize() {
    if (threadIdx.x == 0) rejected = 0;
  }

  __device__ void reject(unsigned turn) { atomicOr(&rejected, 1u << turn % 32); }

  // All the consumers call it, and it calls `multiply(tile)` for the rejected tiles, or for `all`.
  template <class Multiply>
  __device__ void run(const ClusterWork& work, bool all, Multiply multiply) const {
    sync_threads<multistage::THREADS>();
    const unsigned again = __shfl_sync(~0u, all ? ~0u : rejected, 0);
    if (!again) return;
#pragma unroll 1
    for (unsigned i = S::first(work), turn = 0; i < work.count; i += gridDim.y, ++turn) {
      if (!(again >> turn % 32 & 1)) continue;
      Tile tile = S::tile(work, i);
      tile.n = min(work.n, tile.column + S::BN);
      multiply(tile);
    }
  }
};

// The last resort, which tells an Inf from a NaN: plain arithmetic on a tile of 128 rows, whose
// steps have so many TERMS. A and B are read A_VECTOR and B_VECTOR elements at a time.
template <int TERMS, bool A_K_MAJOR, bool B_K_MAJOR, int A_VECTOR, int B_VECTOR>
__device__ void multiply_plainly(const Matrix<float>& a, const Matrix<float>& b,
                                 const Output<float>& out, Tile tile) {
  extern __shared__ __align__(1024) char memory[];
  using S = multistage::Tiling<float, 128, 64, 32, 3, A_K_MAJOR, B_K_MAJOR, A_VECTOR, B_VECTOR>;
  tile.first_step *= TERMS / S::BK, tile.steps *= TERMS / S::BK;
#pragma unroll 1
  for (; tile.column < tile.n; tile.column += S::BN) {
    multistage::multiply_tile<S, multistage::OuterProducts<S, 8, 8>>(a, b, out, tile, memory);
  }
}
