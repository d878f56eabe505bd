// The frame that the kernels for sm_90 share. In each block one producer thread has TMA fill a ring
// of stages, and consumer warpgroups multiply them. There is one for every 64 rows of a tile.
//
// Neighbouring tiles may form a team: each block fetches its share of the operand that they have
// in common, and TMA delivers it to all. A cluster is one team, or one for each part of k.
// The grid has the blocks of a cluster along x, and the clusters along y.
#pragma once
#include "panel.cuh"

constexpr unsigned SEATS = 72;  // The most clusters that have a GPU to themselves.

struct ClusterWork : Work {
  unsigned char seats[SEATS];  // The first tile of each cluster: see planning/seating.py.
  bool a_streams, b_streams;   // It is read once, and is too large to stay in L2.
  bool team_meets_first;       // Its blocks fetch nothing alone: see planning/specialized.py.
};

// A team is DOWN x ACROSS tiles, and a cluster has PARTS teams.
template <class Tiling, int STAGES_, int DOWN_, int ACROSS_, int PARTS_>
struct Pipeline : Tiling {
  static constexpr unsigned STAGES = STAGES_, DOWN = DOWN_, ACROSS = ACROSS_, PARTS = PARTS_;
  static constexpr unsigned TEAM = DOWN * ACROSS, CONSUMER_WARPS = 4 * Tiling::WARPGROUPS;
  static constexpr unsigned READERS = CONSUMER_WARPS;  // Of each stage.
  // The first stages are fetched at once, before the block or its team has met.
  static constexpr int HEAD = STAGES > 3 ? 3 : STAGES - 1;
  // Registers are dealt out evenly at the launch. For a large tile the producer hands most of its
  // own to the consumers, and only a whole warpgroup can do that.
  static constexpr bool HANDS_OVER =
      Tiling::WARPGROUPS > 1 && Tiling::PLANES * (Tiling::BM + Tiling::BN) > 256;
  static constexpr int THREADS = 32 * CONSUMER_WARPS + (HANDS_OVER ? 128 : 32);

  __device__ static unsigned y() { return blockIdx.x % DOWN; }
  __device__ static unsigned x() { return blockIdx.x / DOWN % ACROSS; }
  __device__ static unsigned part() { return PARTS > 1 ? blockIdx.x / TEAM : 0; }
  __device__ static unsigned leader() { return part() * TEAM; }

  // The blocks that need the same panel of A, or of B, as bits.
  __device__ static unsigned in_my_row() {
    return ((1 << TEAM) - 1) / ((1 << DOWN) - 1) << (leader() + y());
  }
  __device__ static unsigned in_my_column() { return ((1 << DOWN) - 1) << (leader() + DOWN * x()); }

  // The number of its first tile. Lone blocks have no seats, and are spared the wait to read one.
  static constexpr bool SEATED = TEAM * PARTS > 1 && !GROUPED;
  __device__ static unsigned first(const ClusterWork& work) {
    return SEATED && blockIdx.y < SEATS ? work.seats[blockIdx.y] : blockIdx.y;
  }

  __device__ static Tile tile(const ClusterWork& work, unsigned index) {
    Tile tile = work.tile(index, part());
    tile.top = tile.row + y() * Tiling::BM, tile.left = tile.column + x() * Tiling::BN;
    tile.row = min(tile.top, work.a_edge.last), tile.column = min(tile.left, work.b_edge.last);
    return tile;
  }
};

// One thread's place in the ring. Each stage has a barrier that says "full" and one for "empty".
template <class S>
struct Ring {
  const unsigned memory, barriers;
  int slot = 0, previous = 0;
  unsigned lap = 0;

  __device__ unsigned stage(int i) const { return memory + i * S::STAGE_BYTES; }
  __device__ unsigned stage() const { return stage(slot); }
  __device__ unsigned full(int i) const { return barriers + 16 * i; }
  __device__ unsigned empty(int i) const { return barriers + 16 * i + 8; }
  __device__ unsigned spare_barrier() const { return full(S::STAGES); }

  __device__ void await_full() const { barrier_wait(full(slot), lap); }
  __device__ void await_empty() const { barrier_wait(empty(slot), lap ^ 1); }

  __device__ void advance() {
    previous = slot;
    if (++slot == S::STAGES) slot = 0, lap ^= 1;
  }

  // Past stages that are for another warpgroup.
  __device__ void skip(int steps) {
    const unsigned place = slot + steps;
    slot = place % S::STAGES, lap ^= place / S::STAGES % 2;
  }

  // Every producer of the team writes into this block, so every one must hear of it.
  __device__ void release_previous() const {
    const unsigned lane = threadIdx.x % 32;
    if (lane >= S::TEAM) return;
    if constexpr (S::TEAM == 1) barrier_arrive(empty(previous));
    else barrier_arrive_remote(in_block(S::leader() + lane, empty(previous)));
  }

  // A warp makes one barrier at a time, however many lanes ask, so four warps share them out. The
  // producer makes those that it needs first.
  __device__ void initialize(int warp) const {
    if (!elected()) return;
    if (warp == S::CONSUMER_WARPS) {
#pragma unroll
      for (int i = 0; i < S::HEAD; ++i) barrier_init(full(i), 1);
    } else if (warp < 4) {
#pragma unroll
      for (int first = 0; first <= S::STAGES; first += 4) {
        if (first + warp >= S::HEAD) barrier_init(full(first + warp), 1);
        barrier_init(empty(first + warp), S::READERS * S::TEAM);
      }
    }
    publish_barriers();
  }
};

// A panel that SHARERS need, one bit of `mask` for each. A block fetches the share at its `place`
// for them all, or if it is ALONE every share for itself. TMA swizzles by the address in shared
// memory, so a share may begin at any line.
template <class Panel, int SHARERS, bool ALONE>
__device__ void fetch(unsigned panel, unsigned barrier, const TensorMap& map, int row, int l,
                      int plane, int place, unsigned mask, int spare, bool streams) {
#pragma unroll
  for (int share = 0; share < (ALONE ? SHARERS : 1); ++share) {
    const int first = (ALONE ? share : place) * (Panel::LINES / SHARERS - spare);
#pragma unroll
    for (int strip = 0; strip < Panel::BYTES / Panel::STRIP_BYTES; ++strip) {
      const unsigned target = panel + strip * Panel::STRIP_BYTES + first * Panel::LINE_BYTES;
      load_box<(SHARERS > 1 && !ALONE)>(target, barrier, map,
                                        Panel::K_MAJOR ? l : row + strip * Panel::WIDTH,
                                        (Panel::K_MAJOR ? row : l) + first, plane, mask, streams);
    }
  }
}

// Fills a stage for each of the tile's steps from `first` up to `end`.
template <bool ALONE, class S, class A>
__device__ void fetch_steps(Ring<S>& ring, const A& a, const TensorMap& b, const ClusterWork& work,
                            const Tile& tile, int first, int end) {
  constexpr int TERMS = S::B::TERMS;
  const int spare_bytes = (work.a_edge.spare * S::ACROSS + work.b_edge.spare * S::DOWN) * BK * 2;
#pragma unroll 1
  for (int l = (tile.first_step + first) * TERMS; l < (tile.first_step + end) * TERMS; l += TERMS) {
    const unsigned stage = ring.stage(), full = ring.full(ring.slot);
    if constexpr (!ALONE) ring.await_empty();
    barrier_expect(full, S::FILLED_BYTES - spare_bytes);
#pragma unroll
    for (int plane = 0; plane < S::PLANES; ++plane) {
      if (plane < S::PLANES_OF_A) {
        fetch<typename S::A, S::ACROSS, ALONE>(S::a(stage, plane), full, a, tile.row, l,
                                               S::PLANES_OF_A * tile.of_a + plane, S::x(),
                                               S::in_my_row(), work.a_edge.spare, work.a_streams);
      }
      fetch<typename S::B, S::DOWN, ALONE>(S::b(stage, plane), full, b, tile.column, l,
                                           S::PLANES * tile.of_b + plane, S::y(), S::in_my_column(),
                                           work.b_edge.spare, work.b_streams);
    }
    ring.advance();
  }
}

// All the steps of a block but the `head` of its first tile.
template <class S, class A>
__device__ void produce(Ring<S> ring, const A& a, const TensorMap& b, const ClusterWork& work,
                        Tile tile, int head) {
  ring.slot = head;
  for (unsigned index = S::first(work);; tile = S::tile(work, index), head = 0) {
    fetch_steps<false>(ring, a, b, work, tile, head, tile.steps);
    if ((index += gridDim.y) >= work.size()) break;
  }
  // The block must outlive the last arrivals from its team.
  if constexpr (S::TEAM > 1) {
#pragma unroll 1
    for (int i = 0; i < S::STAGES; ++i, ring.advance()) ring.await_empty();
  }
}

// A block with nothing to do stays until all have started, or another would take its place.
template <class S>
__device__ void keep_seat() {
  constexpr unsigned CYCLES = 2000;
  if constexpr (S::TEAM > 1) cluster_wait();
  await_previous_kernel();
  for (const unsigned start = clock(); unsigned(clock()) - start < CYCLES;) {}
}

// Gives each warp its role. The consumers run `consume(ring, warpgroup, first_tile)`. The producer
// fetches nothing unless `wanted()`. `a` is a map, or whatever else has a `fetch` and a `prefetch`.
template <class S, class A, class Wanted, class Consume>
__device__ void specialize(const A& a, const TensorMap& b, const ClusterWork& work, Wanted wanted,
                           Consume consume) {
  extern __shared__ __align__(1024) char memory[];  // A swizzle repeats every 1024 bytes.
  __shared__ unsigned long long barriers[2 * (S::STAGES + 4)];
  Ring<S> ring{shared_address(memory), shared_address(barriers)};
  const int warp = warp_index(), warpgroup = warp / 4;
  const bool producer = warp == S::CONSUMER_WARPS;

  if (producer) prefetch(a), prefetch(b);
  if constexpr (GROUPED) {
    await_previous_kernel();
    if (blockIdx.y >= work.size()) return;
  }
  ring.initialize(warp);
  if constexpr (S::TEAM > 1) cluster_arrive();
  const Tile tile = S::tile(work, S::first(work));
  const int head = S::TEAM > 1 && work.team_meets_first ? 0 : min(S::HEAD, tile.steps);
  if (S::SEATED && S::first(work) >= work.count) return keep_seat<S>();
  await_previous_kernel(tile.row | tile.column);
  const bool fetches = producer && wanted();
  if (fetches && elected()) {
    Ring<S> first_lap = ring;
    fetch_steps<true>(first_lap, a, b, work, tile, 0, head);
  }
  __syncthreads();
  if constexpr (S::TEAM > 1) cluster_wait();

  if (warpgroup == S::WARPGROUPS) {
    if constexpr (S::HANDS_OVER) shrink_registers<S::WARPGROUPS == 2 ? 24 : 32>();
    if (fetches && elected()) produce(ring, a, b, work, tile, head);
    if constexpr (S::PARTS > 1) cluster_arrive(), cluster_wait();  // exchange.cuh's.
  } else {
    if constexpr (S::HANDS_OVER) grow_registers<S::WARPGROUPS == 2 ? 240 : 160>();
    consume(ring, warpgroup, tile);
  }
}
