// Adding up the parts of k that the blocks of a cluster have summed, with no second launch. Each
// block owns some of the tile's columns, and the others send their sums for those straight into
// its shared memory. The order of the additions is fixed, so the bits are too.
#pragma once
#include "specialized.cuh"
#include "writer.cuh"

template <class S>
struct Exchange {
  static constexpr int PARTS = S::PARTS;
  static constexpr int SHARE = PARTS > 1 ? 16 * cdiv(S::BN, 16 * PARTS) : S::BN;
  static constexpr int OWNERS = cdiv(S::BN, SHARE);
  // An inbox has a slot for each sender, and in it a row of 16 bytes a thread for every 8 columns.
  static constexpr int ROW_BYTES = 128 * S::WARPGROUPS * 16, SLOT_BYTES = SHARE / 8 * ROW_BYTES;

  // The first column that this block owns.
  __device__ static int first(const Tile& tile) { return tile.column + S::part() * SHARE; }

  // False in a block that owns nothing. The inbox may overlap the ring.
  __device__ static bool add(float (&own)[SHARE / 2], const typename S::Sums& sums,
                             const Ring<S>& ring, unsigned inbox) {
    const int part = S::part();
    const unsigned barrier = ring.spare_barrier(), place = inbox + 16 * threadIdx.x;
    if (threadIdx.x == 0 && part < OWNERS) {
      barrier_expect(barrier, (PARTS - 1) * min(SHARE, S::BN - part * SHARE) / 8 * ROW_BYTES);
    }
    cluster_arrive(), cluster_wait();  // Now every block is done with its ring.
#pragma unroll
    for (int owner = 0; owner < OWNERS; ++owner) {
      const unsigned rank = blockIdx.x + (owner - part) * S::TEAM;
      const unsigned slot = in_block(rank, place + (part - (part > owner)) * SLOT_BYTES);
#pragma unroll
      for (int j = 0; j < SHARE / 8; ++j) {
        if (owner * SHARE + 8 * j >= S::BN) break;
        const float* four = sums + owner * SHARE / 2 + 4 * j;
        if (owner != part) send(slot + j * ROW_BYTES, in_block(rank, barrier), four);
        for (int e = 0; e < 4; ++e) {
          if (owner == 0 || owner == part) own[4 * j + e] = four[e];
        }
      }
    }
    if (part >= OWNERS) return false;
    barrier_wait(barrier, 0);
#pragma unroll
    for (int slot = 0; slot < PARTS - 1; ++slot) {
#pragma unroll
      for (int j = 0; j < SHARE / 8; ++j) {
        const auto four = in_shared<Vector<float, 4>>(place + slot * SLOT_BYTES + j * ROW_BYTES);
        for (int e = 0; e < 4; ++e) own[4 * j + e] += four.at[e];
      }
    }
    return true;
  }
};

// Writes a block's only tile, or its share of one. Its stages are no longer needed, and in each a
// warpgroup's own rows of A make room for one box.
template <class S, class W>
__device__ void write_only_tile(W& writer, typename S::Sums& sums, const Ring<S>& ring,
                                const Tile& tile) {
  using Parts = Exchange<S>;
  const int first = Parts::first(tile), last = min(first + Parts::SHARE, tile.column + S::BN);
  const unsigned buffers = ring.memory + writer.warpgroup * BOX_BYTES;
  if constexpr (S::PARTS > 1) {
    float own[Parts::SHARE / 2];
    if (!Parts::add(own, sums, ring, ring.stage(W::BOXES))) return;
    writer.pass(own, tile, first, last, buffers, S::STAGE_BYTES);
  } else {
    writer.pass(sums, tile, first, last, buffers, S::STAGE_BYTES);
  }
}
