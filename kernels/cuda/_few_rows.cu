// mma.sync on weights straight from global memory. See _few_rows.py for the idea. Here `a` is the
// weights, so the caller's few rows are `b`, and are the columns of C.
#include "ptx/common.cuh"
#include "ptx/mma.cuh"
#include "tiles/operands.cuh"
#include "tiles/parts.cuh"

using Run = Vector<unsigned, 4>;  // A lane's terms of one row, in one chunk of k.

// Which terms a lane has. mma gives each of its rows and columns to a quad of lanes, whose runs are
// half a cache line. So that a load takes whole lines, 2 QUADS may share a row of an operand: the
// even one has the first half of a chunk, and the odd one the second. Of mma's sums, only even by
// even and odd by odd are then of use. float32 has no arithmetic to spare for the others.
template <class T, bool K_MAJOR>
struct Lanes {
  static constexpr int QUADS = K_MAJOR && sizeof(T) == 2 ? 2 : 1, ROWS = 8 / QUADS;
  static constexpr int TERMS = 16 / sizeof(T), CHUNK = 4 * QUADS * TERMS;

  __device__ static int row() { return threadIdx.x % 32 / (4 * QUADS); }
  __device__ static int term() { return threadIdx.x % (4 * QUADS) * TERMS; }
};

// A lane's share of one chunk of BM rows. The order of the terms does not matter to mma, and that
// of the rows only moves the sums, so both are as the loads bring them.
template <class T, bool K_MAJOR, int BM>
struct Weights {
  using L = Lanes<T, K_MAJOR>;
  static constexpr int RUNS = BM / L::ROWS, LOADS = K_MAJOR ? RUNS : L::TERMS;
  static constexpr int WORDS = 4 * RUNS / LOADS;
  Vector<unsigned, WORDS> loaded[LOADS];

  __device__ static int row(int run) {
    return K_MAJOR ? L::ROWS * run + L::row() : RUNS * L::row() + run;
  }

  // Rows beyond `a` repeat others, and are never stored. Its lines are a whole number of loads.
  template <bool STREAMS>
  __device__ void load(const Matrix<T>& a, int top, int l, bool present) {
#pragma unroll
    for (int i = 0; i < LOADS; ++i) {
      const int line = K_MAJOR ? min(top + row(i), a.outer - 1) : l + i;
      const int place = K_MAJOR ? l : min(top + row(0), a.inner - RUNS);
      loaded[i] = load_once<STREAMS, WORDS>(a.data + line * a.outer_stride + place, present);
    }
  }

  __device__ unsigned word(int run, int i) const {
    if constexpr (K_MAJOR) return loaded[run].at[i];
    else if constexpr (sizeof(T) == 4) return loaded[i].at[run];
    else return pair_of(loaded[2 * i].at[run / 2], loaded[2 * i + 1].at[run / 2], run % 2);
  }

  // Adds the product of two of its runs with one of `b`.
  __device__ void multiply(float (&sums)[4], int run, const Run& b) const {
    unsigned a[2][4];
    for (int e = 0; e < 8; ++e) a[e / 4][e % 4] = word(run + e % 2, e / 2);
    if constexpr (sizeof(T) == 2) {
      for (int i = 0; i < 2; ++i) mma<T>(sums, a[i], b.at[2 * i], b.at[2 * i + 1]);
    } else {
      // Tensor cores truncate as they add, so each chunk's sum moves into a properly rounded one.
      float chunk[4] = {}, a_high[2][4], a_low[2][4], b_high[4], b_low[4];
      for (int e = 0; e < 4; ++e) {
        for (int i = 0; i < 2; ++i) split_tf32(__uint_as_float(a[i][e]), a_high[i][e], a_low[i][e]);
        split_tf32(__uint_as_float(b.at[e]), b_high[e], b_low[e]);
      }
      const auto add = [&](const float (&x)[2][4], const float (&y)[4]) {
        for (int i = 0; i < 2; ++i) mma_tf32(chunk, x[i], y[2 * i], y[2 * i + 1]);
      };
      add(a_low, b_high), add(a_high, b_low), add(a_high, b_high);
      for (int e = 0; e < 4; ++e) sums[e] += chunk[e];
    }
  }
};

// Where three products give no finite result, plain arithmetic does, or tells an Inf from a NaN.
// This is for a warp's own terms: `length` of them from `first` on, and again every `period`.
template <class W, bool K_MAJOR, int DOWN, int ACROSS>
__device__ void multiply_plainly(float (&sums)[DOWN][ACROSS][4], const Matrix<float>& a,
                                 const Matrix<float>& b, int top, int left, int first, int length,
                                 int period) {
  for (float& sum : reinterpret_cast<float(&)[DOWN * ACROSS * 4]>(sums)) sum = 0;
#pragma unroll 1
  for (int start = first; start < b.inner; start += period) {
#pragma unroll 1
    for (int l = start; l < min(start + length, b.inner); ++l) {
      for (int i = 0; i < 2 * DOWN; ++i) {
        const int row = min(top + W::row(i), (K_MAJOR ? a.outer : a.inner) - 1);
        for (int j = 0; j < 2 * ACROSS; ++j) {
          const int column = min(left + j / 2 * 8 + int(threadIdx.x) % 4 * 2 + j % 2, b.outer - 1);
          sums[i / 2][j / 2][i % 2 * 2 + j % 2] +=
              *(K_MAJOR ? a.at(row, l) : a.at(l, row)) * *b.at(column, l);
        }
      }
    }
  }
}

// A block makes BM x BN elements of C. Its warps take turns along k, AHEAD chunks at a time.
template <class T, bool K_MAJOR, int BM, int BN, int WARPS, int AHEAD, bool STREAMS>
__global__ void __launch_bounds__(32 * WARPS, 16 / WARPS)
few_rows(Matrix<T> a, Matrix<T> b, Output<T> out) {
  using L = Lanes<T, K_MAJOR>;
  using W = Weights<T, K_MAJOR, BM>;
  constexpr int DOWN = W::RUNS / 2, ACROSS = BN / L::ROWS, TURN = AHEAD * L::CHUNK;
  __shared__ float parts[WARPS][BN][BM + 4];  // Padded, so that lanes meet in fewer banks.
  const int m = K_MAJOR ? a.outer : a.inner, n = b.outer, k = b.inner;
  const int warp = threadIdx.x / 32, top = blockIdx.y * BM, left = blockIdx.x * BN;
  const T* of_b[ACROSS];
  for (int j = 0; j < ACROSS; ++j) {
    of_b[j] = b.data + min(left + L::ROWS * j + L::row(), n - 1) * b.outer_stride;
  }
  await_previous_kernel(upper_half(of_b[0]));

  float sums[DOWN][ACROSS][4] = {};
#pragma unroll 1
  for (int start = warp * TURN; start < k; start += WARPS * TURN) {
    W weights[AHEAD];
    Run inputs[AHEAD][ACROSS];
#pragma unroll
    for (int chunk = 0, l = start + L::term(); chunk < AHEAD; ++chunk, l += L::CHUNK) {
      weights[chunk].template load<STREAMS>(a, top, l, l < k);
    }
#pragma unroll
    for (int chunk = 0, l = start + L::term(); chunk < AHEAD; ++chunk, l += L::CHUNK) {
      for (int j = 0; j < ACROSS; ++j) {
        inputs[chunk][j] = l < k ? *reinterpret_cast<const Run*>(of_b[j] + l) : Run{};
      }
    }
#pragma unroll
    for (int chunk = 0; chunk < AHEAD; ++chunk) {
#pragma unroll
      for (int i = 0; i < DOWN; ++i) {
#pragma unroll
        for (int j = 0; j < ACROSS; ++j) {
          weights[chunk].multiply(sums[i][j], 2 * i, inputs[chunk][j]);
        }
      }
    }
  }
  if constexpr (sizeof(T) == 4) {
    const bool finite = lower(reinterpret_cast<float(&)[DOWN * ACROSS * 4]>(sums));
    if (!finite) {
      multiply_plainly<W, K_MAJOR>(sums, a, b, top, left, warp * TURN, TURN, WARPS * TURN);
    }
  }

#pragma unroll
  for (int i = 0; i < W::RUNS; ++i) {
#pragma unroll
    for (int j = 0; j < ACROSS; ++j) {
      const float even = sums[i / 2][j][i % 2 * 2], odd = sums[i / 2][j][i % 2 * 2 + 1];
      const int column = L::ROWS * j + threadIdx.x % 4 * 2 / L::QUADS;
      if constexpr (L::QUADS == 2) {
        const float both = even + __shfl_down_sync(~0u, odd, 4);  // The halves of the chunks.
        if (threadIdx.x % 8 < 4) parts[warp][column][W::row(i)] = both;
      } else {
        parts[warp][column][W::row(i)] = even, parts[warp][column + 1][W::row(i)] = odd;
      }
    }
  }
  __syncthreads();
#pragma unroll 1
  for (int at = threadIdx.x; at < BM * BN; at += 32 * WARPS) {
    const int row = top + at % BM, column = left + at / BM;
    if (row >= m || column >= n) continue;
    float sum = 0;
    for (int part = 0; part < WARPS; ++part) sum += parts[part][at / BM][at % BM];
    out.data[out.offset(row, column)] = out.result(sum, row, column);
  }
}
