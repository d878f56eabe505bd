// float32 from three TF32 products, with A split in registers. See three_products_hopper.py.
#include "ptx/mma.cuh"
#include "tiles/parts.cuh"
#include "tiles/second_try.cuh"

// A stage has one panel of A as it came, and two of B: its high parts and its low ones. The
// launcher names the arguments of any Tiling, but here the last two are fixed.
template <class T, int BM, int BN, bool A_K_MAJOR, bool, int>
struct PartsTiling : Tiling<T, BM, BN, A_K_MAJOR, true, 2, 1> {};

// A lane's share of 64 rows by 8 terms, from term `l` on, in the order that wgmma wants.
template <class Panel>
__device__ void load_fragment(float (&four)[4], unsigned panel, int l) {
  const int lane = threadIdx.x % 32;
  if constexpr (Panel::K_MAJOR) {
    const unsigned own = swizzled(threadIdx.x / 32 * 16 + lane % 16, lane / 16);
    load_matrices<false>(reinterpret_cast<unsigned(&)[4]>(four), panel + (own ^ 4 * l));
  } else {
    const int row = first_row(), place = row % Panel::WIDTH;
    const unsigned strip = row / Panel::WIDTH * Panel::STRIP_BYTES + place % 4 * 4;
    const bool swaps = lane >= 16;  // Half the lanes read the later term first, from other banks.
    for (int i = 0; i < 2; ++i) {
      float two[2];
      for (int j = 0; j < 2; ++j) {
        const unsigned own = strip + swizzled(lane % 4 + 4 * (j ^ swaps), place / 4 + 2 * i);
        two[j] = in_shared<float>(panel + own + l * Panel::LINE_BYTES);
      }
      four[i] = swaps ? two[1] : two[0], four[i + 2] = swaps ? two[0] : two[1];
    }
  }
}

// Tensor cores truncate as they add. So the small products go first, and every step's sum moves
// into a properly rounded one. While one warpgroup does that and splits, the other multiplies.
template <class S>
__device__ void add_step(typename S::Sums& sums, Ring<S>& ring) {
  const unsigned stage = ring.stage();
  float high[4][4], low[4][4];  // For each eight of the step's terms.
  ring.await_full();
#pragma unroll
  for (int eight = 0; eight < 4; ++eight) {
    float four[4];
    load_fragment<typename S::A>(four, S::a(stage, 0), 8 * eight);
    for (int i = 0; i < 4; ++i) split_tf32(four[i], high[eight][i], low[eight][i]);
    pin(high[eight]), pin(low[eight]);
  }
  typename S::Sums step;
  const auto multiply = [&](const float (&a)[4][4], int plane, bool add) {
#pragma unroll
    for (int eight = 0; eight < 4; ++eight) {
      const Descriptor b = S::B::describe(S::b(stage, plane), 0, 8 * eight);
      wgmma_tf32(step, a[eight], b, add || eight > 0);
    }
  };
  wgmma_begin();
  multiply(low, 0, false), multiply(high, 1, true), multiply(high, 0, true);
  wgmma_commit();
  wgmma_wait<0>();
  pin(step);
  ring.advance();
  ring.release_previous();
#pragma unroll
  for (int i = 0; i < S::BN / 2; ++i) sums[i] += step[i];
}

// `a` is a map of `whole_a`, and `b` one of the parts of `whole_b`.
template <class S, bool BY_COLUMNS, bool ALIGNED, bool B_K_MAJOR, int A_VECTOR, int B_VECTOR>
__global__ void __launch_bounds__(S::THREADS, 1)
three_products_hopper(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
                      const __grid_constant__ Output<float> given,
                      const __grid_constant__ ClusterWork work,
                      const __grid_constant__ Matrix<float> whole_a,
                      const __grid_constant__ Matrix<float> whole_b) {
  __shared__ SecondTry<S> second_try;
  second_try.initialize();
  const auto out = given.known<BY_COLUMNS, ALIGNED>();
  const auto consume = [&](Ring<S>& ring, int, Tile tile) {
    for (unsigned index = S::first(work), turn = 0;; tile = S::tile(work, index), ++turn) {
      typename S::Sums sums = {};
#pragma unroll 1
      for (int step = 0; step < tile.steps; ++step) add_step(sums, ring);
      if (!lower(sums)) second_try.reject(turn);
      store_sums(out, sums, tile);
      if ((index += gridDim.y) >= work.count) break;
    }
    second_try.run(work, false, [&](const Tile& rejected) {
      multiply_plainly<S::B::TERMS, S::A::K_MAJOR, B_K_MAJOR, A_VECTOR, B_VECTOR>(
          whole_a, whole_b, out, rejected);
    });
  };
  specialize<S>(a, b, work, [] { return true; }, consume);
}
