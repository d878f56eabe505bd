// TMA and wgmma on 16-bit operands with float32 sums. See hopper.py for the idea.
#include "tiles/exchange.cuh"
#include "tiles/writer.cuh"

// Steps: see `finish_steps` and `many_tiles`. A group's tile narrows only once all is written.
constexpr int LEAD = 3, FURTHEST_APART = GROUPED ? 1 : 8;

// Two blocks of a small tile may share a multiprocessor: see `most_residents` in the plans.
template <class S> constexpr int RESIDENTS = S::BM + S::BN <= 192 ? 2 : 1;

// `multiply` starts the wgmmas, given where the stage has A and B.
template <class S, class Multiply>
__device__ void take_step(Ring<S>& ring, int step, Multiply multiply) {
  ring.await_full();
  wgmma_begin();
  multiply(S::a(ring.stage(), 0), S::b(ring.stage(), 0));
  wgmma_commit();
  wgmma_wait<1>();  // One step stays in flight, so the tensor cores never run dry.
  if (step > 0) ring.release_previous();
  ring.advance();
}

template <class S, int WIDTH = S::BN>
__device__ void multiply_step(typename S::Sums& sums, Ring<S>& ring, int warpgroup, int step) {
  take_step(ring, step, [&](unsigned a, unsigned b) {
    S::template multiply<WIDTH>(sums, a, b, warpgroup, step > 0);
  });
}

// The steps of a tile from `first` on. Nothing hides a slow epilogue, or the writing of a block's
// last tile. If the end is so `exposed`, the first warpgroup is let ahead, and does its part while
// the others catch up.
template <class S, int WIDTH = S::BN>
__device__ void finish_steps(typename S::Sums& sums, Ring<S>& ring, int warpgroup, int first,
                             int steps, bool exposed) {
  constexpr int BARRIER = 1 + S::WARPGROUPS, THREADS = 128 * S::WARPGROUPS;
  constexpr bool PAYS = S::WARPGROUPS > 1 && S::BN > 64 && S::PARTS == 1;
  const int lead = PAYS && exposed ? min(min(LEAD, int(S::STAGES) - 1), steps - first) : 0;
  const int pause = PAYS && warpgroup > 0 ? steps - lead : -1;
#pragma unroll 1
  for (int step = first; step < steps; ++step) {
    if (PAYS && step == pause) named_sync(BARRIER, THREADS);
    multiply_step<S, WIDTH>(sums, ring, warpgroup, step);
  }
  if (lead > 0 && warpgroup == 0) named_arrive(BARRIER, THREADS);
  wgmma_wait<0>();
  pin(sums);
  ring.release_previous();
}

// Only the device knows how many rows a group has, so the plan cannot fit the tile to them. A small
// tile waits for its weights anyway, but a large one saves time with a narrower instruction.
template <class S> constexpr bool NARROWS = GROUPED && S::HANDS_OVER;

// As `finish_steps`, with the narrowest instruction that covers so many `columns`.
template <class S, int WIDTH = S::BN>
__device__ void finish_narrowly(int columns, typename S::Sums& sums, Ring<S>& ring, int warpgroup,
                                int first, int steps, bool exposed) {
  if constexpr (NARROWS<S> && WIDTH > 16) {
    if (columns <= WIDTH - 16) {
      return finish_narrowly<S, WIDTH - 16>(columns, sums, ring, warpgroup, first, steps, exposed);
    }
  }
  finish_steps<S, WIDTH>(sums, ring, warpgroup, first, steps, exposed);
}

// Each block sums one tile over a slice of k, or over one of the PARTS that its cluster adds up.
template <class S, bool BY_COLUMNS, bool ALIGNED, bool SLICED, class T = typename S::Element>
__global__ void __launch_bounds__(S::THREADS, RESIDENTS<S>)
one_tile(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
         const __grid_constant__ Output<T> given, const __grid_constant__ ClusterWork work) {
  const auto out = given.template known<BY_COLUMNS, ALIGNED>();
  const auto consume = [&](Ring<S>& ring, int warpgroup, const Tile& tile) {
    using Parts = Exchange<S>;
    typename S::Sums sums;
    Writer<T, Parts::SHARE> writer{out, work, nullptr, warpgroup};
    if constexpr (!SLICED) writer.expect(tile, Parts::first(tile));
    finish_steps(sums, ring, warpgroup, 0, tile.steps, true);
    if constexpr (SLICED) store_sums(out, sums, tile);
    else write_only_tile(writer, sums, ring, tile);
  };
  specialize<S>(a, b, work, [] { return true; }, consume);
}

// Each block stays and walks through the tiles. It keeps a finished one in registers, rounded, and
// writes it during the first steps of the next, so the tensor cores wait only for the rounding.
// If C is ALIGNED, TMA writes it through the map `c`.
template <class S, bool BY_COLUMNS, bool ALIGNED, class T = typename S::Element>
__global__ void __launch_bounds__(S::THREADS, 1)
many_tiles(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
           const __grid_constant__ Output<T> given, const __grid_constant__ ClusterWork work,
           const __grid_constant__ TensorMap c) {
  if (ALIGNED && threadIdx.x == 32) prefetch(c);
  const auto out = given.template known<BY_COLUMNS, ALIGNED>();
  const auto consume = [&](Ring<S>& ring, int warpgroup, Tile tile) {
    Writer<T, S::BN> writer{out, work, ALIGNED ? &c : nullptr, warpgroup};
    const unsigned buffers = ring.stage(S::STAGES) + 2 * warpgroup * BOX_BYTES;
    unsigned side = 0;
    typename S::Sums sums;
    for (unsigned index = S::first(work);; tile = S::tile(work, index)) {
      // All blocks write at the same time, and a burst would hold up their loads. So the boxes of
      // the last tile are some steps apart, and the warpgroups take turns.
      const int apart = max(min((tile.steps - LEAD) / writer.BOXES, FURTHEST_APART), 1);
      int step = 0;
      multiply_step(sums, ring, warpgroup, step++);
#pragma unroll
      for (int box = 0; box < writer.BOXES; ++box) {
        const int due = min(box * apart + warpgroup * apart / S::WARPGROUPS + 1, tile.steps);
#pragma unroll 1
        while (step < due) multiply_step(sums, ring, warpgroup, step++);
        if (writer.row >= 0) writer.template write<true>(box, buffers + (side ^= BOX_BYTES));
      }
      writer.expect(tile, tile.column);
      const bool last = (index += gridDim.y) >= work.size();
      if constexpr (NARROWS<S>) wgmma_wait<0>(), pin(sums);
      // With fewer steps than stages, a warpgroup could get a whole tile ahead of their barrier.
      const bool exposed = last || (IS_SLOW<EPILOGUE<T>> && tile.steps >= S::STAGES);
      finish_narrowly(tile.n - tile.column, sums, ring, warpgroup, step, tile.steps, exposed);
      writer.take(sums, tile, tile.column, tile.column + S::BN);
      if (last) break;
    }
    writer.flush(ring.memory + warpgroup * BOX_BYTES, S::STAGE_BYTES);  // As in write_only_tile.
  };
  specialize<S>(a, b, work, [] { return true; }, consume);
}

// Each stage is for one of the two warpgroups.
template <class S>
struct InTurns : S {
  static_assert(S::WARPGROUPS == 2 && !GROUPED);
  static constexpr unsigned READERS = 4;
};

// As many_tiles, but two warpgroups take the tiles in turns, and one writes while the other has the
// tensor cores. If k is short, writing takes as long as summing, and here neither holds up the
// other.
template <class S, bool BY_COLUMNS, bool ALIGNED, class T = typename S::Element>
__global__ void __launch_bounds__(S::THREADS, 1)
ping_pong(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
          const __grid_constant__ Output<T> given, const __grid_constant__ ClusterWork work,
          const __grid_constant__ TensorMap c) {
  constexpr int TURN = 3;  // This barrier and the next each let one warpgroup begin.
  if (ALIGNED && threadIdx.x == 32) prefetch(c);
  const auto out = given.template known<BY_COLUMNS, ALIGNED>();
  const auto consume = [&](Ring<InTurns<S>>& ring, int warpgroup, const Tile& first) {
    const unsigned buffers = ring.stage(S::STAGES) + 2 * warpgroup * BOX_BYTES;
    unsigned side = 0;
    ring.skip(warpgroup * first.steps);
    for (unsigned index = S::first(work) + warpgroup * gridDim.y; index < work.count;
         index += 2 * gridDim.y) {
      const Tile tile = S::tile(work, index);
      Writer<T, S::BN> upper{out, work, ALIGNED ? &c : nullptr, warpgroup, 0};
      Writer<T, S::BN> lower{out, work, ALIGNED ? &c : nullptr, warpgroup, 64};
      upper.expect(tile, tile.column), lower.expect(tile, tile.column);
      typename S::Sums halves[2];
      if (index != S::first(work)) named_sync(TURN + warpgroup, 256);
#pragma unroll 1
      for (int step = 0; step < first.steps; ++step) {
        take_step(ring, step, [&](unsigned a, unsigned b) {
          S::multiply(halves[0], a, b, 0, step > 0);
          S::multiply(halves[1], a, b, 1, step > 0);
        });
      }
      if (index + gridDim.y < work.count) named_arrive(TURN + 1 - warpgroup, 256);
      wgmma_wait<0>();
      pin(halves[0]), pin(halves[1]);
      ring.release_previous();
      ring.skip(first.steps);
      upper.pass_on(halves[0], tile, buffers, side);
      lower.pass_on(halves[1], tile, buffers, side);
    }
    if (ALIGNED) await_stored_boxes<0>();
  };
  specialize<InTurns<S>>(a, b, work, [] { return true; }, consume);
}
