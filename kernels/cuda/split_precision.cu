// float32 from three float16 products. See split_precision.py for the idea and the error bound.
#include "passes/range.cuh"
#include "tiles/full_range.cuh"
#include "tiles/second_try.cuh"

// Joins the two sums and undoes the scaling. False if any result cannot be vouched for: it is NaN,
// as after any Inf or NaN, or so small that the tiny elements might matter.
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
      const float root = row.root * column.root;
      sums[4 * j + e] = sum * root * root;
    }
  }
  return sound;
}

// If many elements are tiny, some result is all but sure to be rejected, and trying wastes time.
// Every warp looks at the same 32 rows and columns, and so decides alike.
__device__ bool is_promising(const Range* rows, const Range* columns, const Work& work) {
  const long long lane = threadIdx.x % 32;
  const unsigned tiny = max(rows[lane * work.m / 32].tiny, columns[lane * work.n / 32].tiny);
  return __all_sync(~0u, tiny <= work.steps * (BK / 32));
}

// False if this thread cannot vouch for its `sums`. They come in as the last tile's, which `write`
// stores while the tensor cores are busy with the first step.
template <class S, class Write>
__device__ bool three_products(typename S::Sums& sums, Ring<S>& ring, int warpgroup,
                               const Work& work, const Tile& tile, const Range* rows,
                               const Range* columns, Write write) {
  typename S::Sums high, cross;
  const auto start = [&](int step) {
    const unsigned stage = ring.stage();
    ring.await_full();
    wgmma_begin();
    S::multiply(high, S::a(stage, 0), S::b(stage, 0), warpgroup, false);
    wgmma_commit();
    S::multiply(cross, S::a(stage, 0), S::b(stage, 1), warpgroup, step > 0);
    S::multiply(cross, S::a(stage, 1), S::b(stage, 0), warpgroup, true);
    wgmma_commit();
  };
  // Tensor cores truncate as they add, so the main product moves to a properly rounded sum after
  // every step, while they work on the cross terms. Those are too small to need it.
  // The other warpgroup keeps them busy meanwhile, so a stage is given back as soon as it is read.
  const auto carry = [&](bool add) {
    wgmma_wait<1>();
    pin(high);
#pragma unroll
    for (int i = 0; i < S::BN / 2; ++i) sums[i] = add ? sums[i] + high[i] : high[i];
    wgmma_wait<0>();
    ring.advance();
    ring.release_previous();
  };
  rows += Range::first_of(tile.of_a, work.m), columns += Range::first_of(tile.of_b, work.n);
  const int row = tile.row + first_row(), column = tile.column + first_column();
  prefetch(rows + row + threadIdx.x % 2 * 8);
  prefetch(columns + tile.column + threadIdx.x * 4 % S::BN);
  start(0), write(), carry(false);
#pragma unroll 1
  for (int step = 1; step < tile.steps; ++step) start(step), carry(true);
  pin(cross);
  return restore(sums, cross, rows + row, columns + column, work.m - row, work.n - column);
}

// `a` and `b` are the planes of `whole_a` and `whole_b`, which are read A_VECTOR and B_VECTOR
// elements at a time if a tile must be computed again.
template <class S, bool BY_COLUMNS, bool ALIGNED, int A_VECTOR, int B_VECTOR>
__global__ void __launch_bounds__(S::THREADS, 1)
split_precision(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
                const __grid_constant__ Output<float> given,
                const __grid_constant__ ClusterWork work, const Range* rows, const Range* columns,
                const __grid_constant__ Matrix<float> whole_a,
                const __grid_constant__ Matrix<float> whole_b) {
  static_assert(S::BM == full_range::SIDE && S::BN <= full_range::SIDE);
  constexpr bool A_K_MAJOR = S::A::K_MAJOR, B_K_MAJOR = S::B::K_MAJOR;
  __shared__ SecondTry<S> second_try;
  second_try.initialize();
  const auto out = given.known<BY_COLUMNS, ALIGNED>();
  const auto wanted = [&] { return is_promising(rows, columns, work); };
  const auto consume = [&](Ring<S>& ring, int warpgroup, Tile tile) {
    const bool tried = wanted();
    typename S::Sums sums;
    Tile done;
    for (unsigned index = S::first(work), turn = 0; tried; tile = S::tile(work, index), ++turn) {
      const auto write = [&] { if (turn > 0) store_sums(out, sums, done); };
      if (!three_products(sums, ring, warpgroup, work, tile, rows, columns, write)) {
        second_try.reject(turn);
      }
      done = tile;
      if ((index += gridDim.y) >= work.count) break;
    }
    if (tried) store_sums(out, sums, done);
    second_try.run(work, !tried, [&](const Tile& rejected) {
      if (full_range::six_products<A_K_MAJOR, B_K_MAJOR>(whole_a, whole_b, out, rejected)) return;
      multiply_plainly<BK, A_K_MAJOR, B_K_MAJOR, A_VECTOR, B_VECTOR>(whole_a, whole_b, out,
                                                                     rejected);
    });
  };
  specialize<S>(a, b, work, wanted, consume);
}
