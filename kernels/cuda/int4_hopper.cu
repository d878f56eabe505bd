// 4-bit weights as wgmma's operand from registers. See int4_hopper.py for the idea.
#include "passes/nibbles.cuh"
#include "ptx/mma.cuh"
#include "tiles/exchange.cuh"
#include "tiles/writer.cuh"

// All the weights: `steps` slabs along k for each of `across` along the caller's n.
template <class T>
struct Slabs {
  const Slab<T>* first;
  int across, steps;
};

// A stage has a slab for each warpgroup, where the frame's would have a panel of A.
template <class T, int BM, int BN, bool, bool, int, class Plain = Tiling<T, BM, BN, true, true, 1>>
struct Int4Tiling : Plain {
  using A = Slab<T>[Plain::WARPGROUPS];
  static constexpr int A_BYTES = 1024 * cdiv(sizeof(A), 1024);
  static constexpr int STAGE_BYTES = A_BYTES + Plain::B::BYTES;
  static constexpr int FILLED_BYTES = sizeof(A) + Plain::B::BYTES;

  __device__ static unsigned b(unsigned stage, int) { return stage + A_BYTES; }
};

template <class T>
__device__ void prefetch(const Slabs<T>&) {}

// For the frame's producer. A tile that overhangs the weights repeats their last slab.
template <class A, int SHARERS, bool ALONE, class T>
__device__ void fetch(unsigned panel, unsigned barrier, const Slabs<T>& slabs, int row, int l, int,
                      int, unsigned, int, bool streams) {
  static_assert(SHARERS == 1);
#pragma unroll
  for (int i = 0; i < sizeof(A) / sizeof(Slab<T>); ++i) {
    const size_t line = min(row / SLAB + i, slabs.across - 1);
    const Slab<T>* source = slabs.first + line * slabs.steps + l / SLAB;
    load_bytes(panel + i * sizeof(Slab<T>), barrier, source, sizeof(Slab<T>), streams);
  }
}

// wgmma reads `pairs` until the step is done, so two sets of them take turns.
template <class S, class T = typename S::Element>
__device__ void multiply_step(typename S::Sums& sums, unsigned (&pairs)[4][4], Ring<S>& ring,
                              unsigned own_words, unsigned own_scales, bool is_first) {
  ring.await_full();
  unsigned words[4];
  load_matrices<false>(words, ring.stage() + own_words);
  const unsigned both = in_shared<unsigned>(ring.stage() + own_scales);
  const unsigned scales[2] = {__byte_perm(both, 0, 0x1010), __byte_perm(both, 0, 0x3232)};
#pragma unroll
  for (int part = 0; part < 4; ++part) {
    widen_weights<T>(pairs[part], words, part);
    for (int i = 0; i < 4; ++i) pairs[part][i] = multiply_pairs<T>(pairs[part][i], scales[i % 2]);
    for (unsigned& pair : pairs[part]) asm volatile("" : "+r"(pair));
  }
  wgmma_begin();
#pragma unroll
  for (int part = 0; part < 4; ++part) {
    wgmma<T>(sums, pairs[part], S::B::describe(S::b(ring.stage(), 0), 0, 16 * part));
  }
  wgmma_commit();
  wgmma_wait<1>();
  if (!is_first) ring.release_previous();
  ring.advance();
}

// A slab gives a lane eight neighbouring terms, and wgmma wants every fourth pair. ldmatrix makes
// that exchange within each quad, if it takes the words of the quads' lanes i for its block i.
template <class S, class T = typename S::Element>
__device__ void sum_tile(typename S::Sums& sums, Ring<S>& ring, int warpgroup, int steps) {
  const int strip = threadIdx.x / 32 % 4, lane = threadIdx.x % 32;
  const unsigned slab = warpgroup * sizeof(Slab<T>);
  const unsigned own_words = slab + 16 * (32 * strip + place_of(lane % 8 * 4 + lane / 8));
  const unsigned own_scales = slab + sizeof(Slab<T>::words) + 4 * (8 * strip + lane / 4);
  unsigned even[4][4], odd[4][4];
  for (float& sum : sums) sum = 0;
  pin(sums);
#pragma unroll 1
  for (int step = 0; step + 1 < steps; step += 2) {
    multiply_step(sums, even, ring, own_words, own_scales, step == 0);
    multiply_step(sums, odd, ring, own_words, own_scales, false);
  }
  if (steps % 2) multiply_step(sums, even, ring, own_words, own_scales, steps == 1);
  wgmma_wait<0>();
  pin(sums);
  ring.release_previous();
}

template <class S, bool BY_COLUMNS, bool ALIGNED, bool STAYS, class T = typename S::Element>
__global__ void __launch_bounds__(S::THREADS, 1)
int4_hopper(const __grid_constant__ Slabs<T> a, const __grid_constant__ TensorMap b,
            const __grid_constant__ Output<T> given, const __grid_constant__ ClusterWork work,
            const __grid_constant__ TensorMap c) {
  constexpr bool MAPPED = ALIGNED && STAYS;
  if (MAPPED && threadIdx.x == 32) prefetch(c);
  const auto out = given.template known<BY_COLUMNS, ALIGNED>();
  const auto consume = [&](Ring<S>& ring, int warpgroup, Tile tile) {
    using Parts = Exchange<S>;
    Writer<T, Parts::SHARE> writer{out, work, MAPPED ? &c : nullptr, warpgroup};
    const unsigned buffers = ring.stage(S::STAGES) + writer.BOXES * warpgroup * BOX_BYTES;
    typename S::Sums sums;
    for (unsigned index = S::first(work);; tile = S::tile(work, index)) {
      sum_tile(sums, ring, warpgroup, tile.steps);
      const int first = Parts::first(tile), last = min(first + Parts::SHARE, tile.column + S::BN);
      if constexpr (S::PARTS > 1) {
        float own[Parts::SHARE / 2];
        if (Parts::add(own, sums, ring, ring.memory)) writer.pass(own, tile, first, last, buffers, BOX_BYTES);
      } else {
        if constexpr (MAPPED) await_stored_boxes<0>();
        writer.pass(sums, tile, first, last, buffers, BOX_BYTES);
      }
      if (!STAYS || (index += gridDim.y) >= work.size()) break;
    }
    if constexpr (MAPPED) await_stored_boxes<0>();
  };
  specialize<S>(a, b, work, [] { return true; }, consume);
}
