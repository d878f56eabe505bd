// mma.sync on operands straight from global memory. See _low_rank.py for the idea.
#include "ptx/common.cuh"
#include "ptx/mma.cuh"
#include "tiles/operands.cuh"

constexpr int WARPS = 4;

// Eight neighbours in a line, as pairs.
using Eight = Vector<unsigned, 4>;

template <class T>
__device__ Eight load_eight(const Matrix<T>& matrix, int line, int place, bool present) {
  const T* source = matrix.data + line * matrix.outer_stride + place;
  return present ? *reinterpret_cast<const Eight*>(source) : Eight{};
}

// Eight terms from `l` on, for each of eight columns.
template <bool K_MAJOR, class T>
__device__ void load_columns(Eight (&columns)[8], const Matrix<T>& b, int column, int l, int k) {
  Eight lines[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    lines[i] = K_MAJOR ? load_eight(b, column + i, l, l < k) : load_eight(b, l + i, column, l < k);
  }
#pragma unroll
  for (int j = 0; j < 8; ++j) {
    for (int i = 0; i < 4; ++i) {
      const unsigned even = lines[2 * i].at[j / 2], odd = lines[2 * i + 1].at[j / 2];
      columns[j].at[i] = K_MAJOR ? lines[j].at[i] : pair_of(even, odd, j % 2);
    }
  }
}

// A warp keeps 64 columns of B, and multiplies them by one strip of 16 rows after another. The
// order of the terms does not matter to mma, and that of the columns only moves the sums. So a lane
// takes eight terms that are one load, and gets columns whose sums make whole stores.
template <class T, bool B_K_MAJOR>
__global__ void __launch_bounds__(32 * WARPS, 4)
low_rank(Matrix<T> a, Matrix<T> b, Output<T> out, int strips) {
  const int m = a.outer, n = B_K_MAJOR ? b.outer : b.inner, k = a.inner;
  const int y = threadIdx.x % 32 / 4, l = threadIdx.x % 4 * 8;
  const int top = blockIdx.y * 16 * strips, bottom = min(top + 16 * strips, m);
  const int left = (blockIdx.x * WARPS + threadIdx.x / 32) * 64;
  const int own_columns = min(left + y / 2 * 8 + y % 2 * 32, n - 8);
  const auto load_row = [&](int row) { return load_eight(a, row, l, l < k && row < bottom); };
  await_previous_kernel(own_columns + bottom);
  if (left >= n) return;

  Eight columns[8], next[2] = {load_row(top + y), load_row(top + y + 8)};
  load_columns<B_K_MAJOR>(columns, b, own_columns, l, k);
#pragma unroll 1
  for (int first = top + y; first < bottom + y; first += 16) {
    const auto [upper, lower] = next;
    next[0] = load_row(first + 16), next[1] = load_row(first + 24);
    float sums[8][4] = {};
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
      const unsigned rows[4] = {upper.at[i], lower.at[i], upper.at[i + 1], lower.at[i + 1]};
      for (int j = 0; j < 8; ++j) mma<T>(sums[j], rows, columns[j].at[i], columns[j].at[i + 1]);
    }
#pragma unroll
    for (int e = 0; e < 4; ++e) {
      Eight rounded;
      for (int j = 0; j < 8; j += 2) rounded.at[j / 2] = narrow_pair<T>(sums[j][e], sums[j + 1][e]);
      const int row = first + e / 2 * 8, column = left + e % 2 * 32 + l;
      T* target = out.data + 1ll * row * out.pitch + column;
      if (row < m && column < n) *reinterpret_cast<Eight*>(target) = rounded;
    }
  }
}
