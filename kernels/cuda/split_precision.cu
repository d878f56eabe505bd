// float32 from three float16 products. See split_precision.py for the idea and the error bound.
#include "repack.cuh"
#include "specialized.cuh"

constexpr float LOW_SCALE = 2048;  // Lifts what float16 rounds away back into its range.
constexpr float TINY = 0x1p-13f;   // Below this, high and low no longer hold 23 bits.

// What is known of one row of A or one column of B.
struct alignas(8) Range {
  unsigned peak;  // The bits of the largest magnitude; they order as the numbers do.
  unsigned tiny;  // How many elements are not zero, but below TINY once scaled.

  // A power of two that takes the peak into [2^14, 2^15), and its inverse. It stays within 2^63
  // of one, so that the product of two is a normal number. A row that needs more overflows or
  // turns tiny, and the guard sees that.
  __device__ int exponent() const { return min(max(int(peak >> 23) - 14, 127 - 63), 127 + 63); }
  __device__ float scale() const { return __int_as_float((254 - exponent()) << 23); }
  __device__ float unscale() const { return __int_as_float(exponent() << 23); }

  // Each tiny element may err by 2^-20 in a scaled sum, which is 4u of a sum of 4.
  __device__ float least_sum(bool inside) const { return inside ? 4.0f * tiny : -0x1p100f; }
};

struct Operand {
  Repack<float> repack;
  Range* ranges;  // Padded to whole clusters of tiles.
  int k_major;
};

__global__ void clear(unsigned long long* words, long long count) {
  const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  await_previous_kernel();
  if (i < count) words[i] = 0;
}

__device__ unsigned magnitude(float x) { return __float_as_uint(x) & 0x7fffffff; }

__device__ void raise_line_peaks(const Patch<float>& patch, Range* ranges) {
#pragma unroll
  for (int y = 0; y < THREAD_LINES; ++y) {
    unsigned peak = 0;
    for (const float value : patch.values[y].at) peak = max(peak, magnitude(value));
    peak = __reduce_max_sync(~0u, peak);
    if (threadIdx.x % 32 == 0 && peak) atomicMax(&ranges[patch.line + y].peak, peak);
  }
}

__device__ void raise_place_peaks(const Patch<float>& patch, Range* ranges) {
  __shared__ alignas(16) unsigned peaks[PATCH_THREADS / 32][PATCH_WIDTH];
  const int own = threadIdx.x % 32 * 4;
#pragma unroll
  for (int x = 0; x < 4; ++x) {
    unsigned peak = 0;
    for (const auto& four : patch.values) peak = max(peak, magnitude(four.at[x]));
    peaks[threadIdx.x / 32][own + x] = peak;
  }
  __syncthreads();
  if (threadIdx.x >= PATCH_WIDTH) return;
  unsigned peak = 0;
  for (const auto& of_warp : peaks) peak = max(peak, of_warp[threadIdx.x]);
  if (peak) atomicMax(&ranges[patch.place - own + threadIdx.x].peak, peak);
}

__global__ void __launch_bounds__(PATCH_THREADS)
find_peaks(const __grid_constant__ Operand a, const __grid_constant__ Operand b) {
  const bool in_a = blockIdx.x < a.repack.patches;
  const Operand& operand = in_a ? a : b;
  const Patch<float> patch(operand.repack, in_a ? blockIdx.x : blockIdx.x - a.repack.patches);
  if (operand.k_major) raise_line_peaks(patch, operand.ranges);
  else raise_place_peaks(patch, operand.ranges);
}

// Writes plane 0, the high parts, and plane 1, the low ones.
__global__ void __launch_bounds__(PATCH_THREADS)
split(const __grid_constant__ Operand a, const __grid_constant__ Operand b) {
  const unsigned index = gridDim.x - 1 - blockIdx.x;  // What find_peaks read last is still in L2.
  const bool in_a = index < a.repack.patches;
  const Operand& operand = in_a ? a : b;
  const Patch<float> patch(operand.repack, in_a ? index : index - a.repack.patches);

  const bool k_major = operand.k_major;
  Range* ranges = operand.ranges + (k_major ? patch.line : patch.place);
  float scales[THREAD_LINES];
#pragma unroll
  for (int i = 0; i < THREAD_LINES; ++i) {
    scales[i] = Range{k_major || i < 4 ? ranges[i].peak : 0}.scale();
  }
  unsigned tiny = 0;  // One bit for each of this thread's elements.
#pragma unroll
  for (int y = 0; y < THREAD_LINES; ++y) {
    Vector<float16, 4> high, low;
#pragma unroll
    for (int x = 0; x < 4; ++x) {
      const float value = patch.values[y].at[x], scaled = value * (k_major ? scales[y] : scales[x]);
      high.at[x] = narrow<float16>(scaled);
      low.at[x] = narrow<float16>((scaled - widen(high.at[x])) * LOW_SCALE);
      if (value != 0 && fabsf(scaled) < TINY) tiny |= 1u << (4 * y + x);
    }
    patch.store(0, y, high);
    patch.store(1, y, low);
  }
  for (int i = 0; tiny && i < (k_major ? THREAD_LINES : 4); ++i) {
    const int count = __popc(tiny & (k_major ? 0xfu << 4 * i : 0x11111111u << i));
    if (count) atomicAdd(&ranges[i].tiny, count);
  }
}

// Joins the two sums and undoes the scaling. False if any result cannot be vouched for: it is NaN,
// as after any Inf, NaN or overflow, or so small that the tiny elements might matter.
template <int COUNT>
__device__ bool restore(float (&sums)[COUNT], const float (&cross)[COUNT], const Range* rows,
                        const Range* columns, int rows_left, int columns_left) {
  const Range two_rows[2] = {rows[0], rows[8]};
  bool sound = true;
#pragma unroll
  for (int j = 0; j < COUNT / 4; ++j) {
    const auto two_columns = *reinterpret_cast<const Vector<Range, 2>*>(columns + 8 * j);
#pragma unroll
    for (int e = 0; e < 4; ++e) {
      const Range row = two_rows[e / 2], column = two_columns.at[e % 2];
      const float sum = sums[4 * j + e] + cross[4 * j + e] * (1 / LOW_SCALE);
      sound &= fabsf(sum) >= row.least_sum(e / 2 * 8 < rows_left) +
                                 column.least_sum(8 * j + e % 2 < columns_left);
      sums[4 * j + e] = sum * (row.unscale() * column.unscale());
    }
  }
  return sound;
}

template <class S>
__global__ void __launch_bounds__(S::THREADS, 1)
three_products(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
               const __grid_constant__ Output<float> out, const __grid_constant__ Work work,
               int stages, const Range* rows, const Range* columns, int* rejected) {
  specialize<S>(a, b, work, stages, [&](Ring<S>& ring, int warpgroup) {
    typename S::Sums high, cross;
    S::for_each_tile(work, [&](const Tile& tile) {
      typename S::Sums sums = {};
#pragma unroll 1
      for (int step = 0; step < tile.steps; ++step, ring.advance()) {
        const unsigned stage = ring.stage();
        ring.await_full();
        wgmma_begin();
        S::multiply(high, S::a(stage, 0), S::b(stage, 0), warpgroup, false);
        wgmma_commit();
        S::multiply(cross, S::a(stage, 0), S::b(stage, 1), warpgroup, step > 0);
        S::multiply(cross, S::a(stage, 1), S::b(stage, 0), warpgroup, true);
        wgmma_commit();
        // Tensor cores truncate as they add, so the main product moves to a properly rounded sum
        // after every step, while they work on the cross terms. Those are too small to need it.
        wgmma_wait<1>();
        pin(high);
        if (step > 0) ring.release_previous();
#pragma unroll
        for (int i = 0; i < S::BN / 2; ++i) sums[i] += high[i];
      }
      const int row = tile.row + first_row(), column = tile.column + first_column();
      prefetch(rows + row + threadIdx.x % 2 * 8);
      prefetch(columns + tile.column + threadIdx.x * 4 % S::BN);
      wgmma_wait<0>();
      pin(cross);
      ring.release_previous();
      if (!restore(sums, cross, rows + row, columns + column, work.m - row, work.n - column)) {
        *rejected = 1;
      }
      store_sums(out, sums, tile, work);
    });
  });
}
