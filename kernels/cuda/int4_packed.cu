// 4-bit weights, turned into 16-bit ones in registers. See int4_packed.py for the idea.
#include "passes/nibbles.cuh"
#include "ptx/common.cuh"
#include "ptx/mma.cuh"

constexpr int GROUP = 2 * SLAB;  // Terms that share a scale.

struct Sizes {
  long long row_stride, term_stride;  // Of A.
  long long c_row_stride, c_column_stride;
  int m, n, k;
};

// Eight neighbouring terms of a row of A, and zeros beyond its end.
template <class T, bool ALIGNED>
__device__ uint4 load_terms(const T* row, int first, const Sizes& sizes) {
  if constexpr (ALIGNED) {
    return first < sizes.k ? *reinterpret_cast<const uint4*>(row + first) : uint4{};
  } else {
    unsigned pairs[4] = {};
#pragma unroll
    for (int i = 0; i < 8; i++) {
      const unsigned bits = first + i < sizes.k ? row[(first + i) * sizes.term_stride].bits : 0;
      pairs[i / 2] |= bits << i % 2 * 16;
    }
    return {pairs[0], pairs[1], pairs[2], pairs[3]};
  }
}

// A block makes BM x BN elements of C. Its warps take the groups in turns.
template <class T, int BM, int BN, int WARPS, bool ALIGNED>
__global__ void __launch_bounds__(32 * WARPS, 16 / WARPS)
int4_packed(const T* a, const Slab<T>* slabs, T* c, Sizes sizes) {
  constexpr int DOWN = BM / 8, ACROSS = BN / STRIP;
  constexpr int PITCH = BN + 4;  // So that the lanes' sums fall into different banks.
  extern __shared__ float parts[][BM][PITCH];

  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, quad = lane / 4, in_quad = lane % 4;
  const int groups = (sizes.k + GROUP - 1) / GROUP, blocks_down = (sizes.m + BM - 1) / BM;
  const int first_row = blockIdx.x % blocks_down * BM, first_column = blockIdx.x / blocks_down * BN;
  const int first_strip = first_column % SLAB / STRIP;
  slabs += size_t(first_column / SLAB) * 2 * groups;
  const T* rows[DOWN];  // Those beyond A repeat its last, and are never stored.
  for (int i = 0; i < DOWN; i++) {
    rows[i] = a + min(first_row + 8 * i + quad, sizes.m - 1) * sizes.row_stride;
  }
  await_previous_kernel();

  float sums[ACROSS][DOWN][4] = {};
#pragma unroll 1
  for (int group = warp; group < groups; group += WARPS) {
    Vector<unsigned, 4> weights[ACROSS][2];
    uint4 terms[DOWN][4];
    Vector<T, 2> scale[ACROSS];
#pragma unroll
    for (int j = 0; j < ACROSS; j++) {
      for (int half = 0; half < 2; half++) {
        const uint4* words = slabs[2 * group + half].words[first_strip + j];
        weights[j][half] = load_once<false>(words + place_of(lane));
      }
      scale[j] = slabs[2 * group].scales[first_strip + j][quad];
    }
#pragma unroll
    for (int i = 0; i < DOWN; i++) {
      for (int run = 0; run < 4; run++) {
        const int first = GROUP * group + 32 * run + 8 * in_quad;
        terms[i][run] = load_terms<T, ALIGNED>(rows[i], first, sizes);
      }
    }
#pragma unroll
    for (int j = 0; j < ACROSS; j++) {
      float unscaled[DOWN][4] = {};
#pragma unroll
      for (int step = 0; step < 8; step++) {
        unsigned fragment[4];
        widen_weights<T>(fragment, weights[j][step / 4].at, step % 4);
        for (int i = 0; i < DOWN; i++) {
          const unsigned* pairs = &terms[i][step / 2].x + step % 2 * 2;
          mma<T>(unscaled[i], fragment, pairs[0], pairs[1]);
        }
      }
      for (int i = 0; i < DOWN; i++) {
        for (int r = 0; r < 4; r++) sums[j][i][r] += widen(scale[j].at[r / 2]) * unscaled[i][r];
      }
    }
  }

  for (int j = 0; j < ACROSS; j++) {
    for (int i = 0; i < DOWN; i++) {
      for (int r = 0; r < 4; r++) {
        parts[warp][8 * i + 2 * in_quad + r % 2][STRIP * j + r / 2 * 8 + quad] = sums[j][i][r];
      }
    }
  }
  __syncthreads();
  for (int at = threadIdx.x; at < BM * BN; at += 32 * WARPS) {
    const int row = first_row + at / BN, column = first_column + at % BN;
    if (row >= sizes.m || column >= sizes.n) continue;
    float sum = 0;
    for (int part = 0; part < WARPS; part++) sum += parts[part][at / BN][at % BN];
    c[row * sizes.c_row_stride + column * sizes.c_column_stride] = narrow<T>(sum);
  }
}
