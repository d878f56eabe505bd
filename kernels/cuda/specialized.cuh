// The frame that hopper.cu and split_precision.cu share. Blocks stay resident and walk through the
// tiles. In each, one producer thread has TMA fill a ring of stages, and one consumer warpgroup
// for every 64 rows multiplies them. The two blocks of a cluster take neighbouring tiles; each
// fetches half of the operand that they have in common, and TMA delivers it to both.
#pragma once
#include "problem.cuh"
#include "ptx_sm90.cuh"

constexpr int BK = 64;  // 128 bytes: the widest swizzle.

// The widest lines that divide a tile, of those that TMA can swizzle.
__device__ constexpr int strip_width(int size) {
  return size % 64 == 0 ? 64 : size % 32 == 0 ? 32 : 16;
}

// ROWS x BK 16-bit elements of an operand in shared memory: strips of swizzled lines.
template <int ROWS, bool K_MAJOR, int SHARERS>
struct Panel {
  static constexpr int BYTES = ROWS * BK * 2;
  static constexpr int WIDTH = K_MAJOR ? BK : strip_width(ROWS), LINE_BYTES = WIDTH * 2;
  static constexpr int LINES = K_MAJOR ? ROWS : BK, STRIP_BYTES = LINES * LINE_BYTES;

  __device__ static void load(unsigned panel, unsigned barrier, const TensorMap& map, int row,
                              int l, int plane) {
    const int first = blockIdx.x % SHARERS * (LINES / SHARERS);
#pragma unroll
    for (int strip = 0; strip < BYTES / STRIP_BYTES; ++strip) {
      load_box<SHARERS>(panel + strip * STRIP_BYTES + first * LINE_BYTES, barrier, map,
                        K_MAJOR ? l : row + strip * WIDTH, (K_MAJOR ? row : l) + first, plane);
    }
  }

  // The part from `row`, a multiple of 64, and term `l` on.
  __device__ static Descriptor describe(unsigned panel, int row, int l) {
    constexpr Descriptor SWIZZLE = LINE_BYTES == 128 ? 1 : LINE_BYTES == 64 ? 2 : 3;
    constexpr Descriptor NEXT_STRIP = K_MAJOR ? 1 : STRIP_BYTES / 16;
    constexpr Descriptor NEXT_EIGHT_LINES = 8 * LINE_BYTES / 16;
    const unsigned start = ((panel + row * BK * 2) & 0x3ffff) / 16;
    const unsigned low = start + l * (K_MAJOR ? 2 : LINE_BYTES) / 16 + (NEXT_STRIP << 16);
    return SWIZZLE << 62 | NEXT_EIGHT_LINES << 32 | low;
  }
};

// A cluster is CM x CN tiles. An operand has PLANES copies of each element, each in its own panel.
template <class T, int BM_, int BN_, int CM_, int CN_, bool A_K_MAJOR, bool B_K_MAJOR,
          int PLANES_>
struct Tiling {
  static constexpr int BM = BM_, BN = BN_, CM = CM_, CN = CN_, PLANES = PLANES_;
  static constexpr int CLUSTER = CM * CN, CONSUMERS = BM / 64, THREADS = 128 * (CONSUMERS + 1);
  static_assert(CLUSTER <= 2);
  using Element = T;
  using A = Panel<BM, A_K_MAJOR, CN>;
  using B = Panel<BN, B_K_MAJOR, CM>;
  using Sums = float[BN / 2];
  static constexpr int STAGE_BYTES = PLANES * (A::BYTES + B::BYTES);

  __device__ static unsigned a(unsigned stage, int plane) { return stage + plane * A::BYTES; }
  __device__ static unsigned b(unsigned stage, int plane) {
    return stage + PLANES * A::BYTES + plane * B::BYTES;
  }

  // Starts this warpgroup's share of the product of two panels.
  __device__ static void multiply(Sums& sums, unsigned a, unsigned b, int warpgroup, bool add) {
#pragma unroll
    for (int l = 0; l < BK; l += 16) {
      wgmma<T, A_K_MAJOR, B_K_MAJOR>(sums, A::describe(a, 64 * warpgroup, l), B::describe(b, 0, l),
                                     add || l > 0);
    }
  }

  template <class Visit>
  __device__ static void for_each_tile(const Work& work, Visit visit) {
    const Schedule<BM * CM, BN * CN, BK> schedule{work};
    for (unsigned i = blockIdx.x / CLUSTER; i < schedule.count; i += gridDim.x / CLUSTER) {
      Tile tile = schedule[i];
      tile.row += blockIdx.x % CM * BM;
      tile.column += blockIdx.x % CN * BN;
      await_previous_kernel(tile.row | tile.column);
      visit(tile);
    }
  }
};

// One thread's place in the ring. Each stage has a barrier that says "full" and one for "empty".
template <class S>
struct Ring {
  static constexpr int MOST_STAGES = 16;
  const unsigned memory, barriers;
  const int stages;
  int slot = 0, previous = 0;
  unsigned lap = 0;

  __device__ unsigned stage() const { return memory + slot * S::STAGE_BYTES; }
  __device__ unsigned end() const { return memory + stages * S::STAGE_BYTES; }
  __device__ unsigned full(int i) const { return barriers + 16 * i; }
  __device__ unsigned empty(int i) const { return barriers + 16 * i + 8; }

  __device__ void await_full() const { barrier_wait(full(slot), lap); }
  __device__ void await_empty() const { barrier_wait(empty(slot), lap ^ 1); }

  __device__ void advance() {
    previous = slot;
    if (++slot == stages) slot = 0, lap ^= 1;
  }

  // Every producer of the cluster writes into this block, so every one must hear of it.
  __device__ void release_previous() const {
    const unsigned lane = threadIdx.x % 32;
    if (lane >= S::CLUSTER) return;
    if constexpr (S::CLUSTER > 1) barrier_arrive(empty(previous), lane);
    else barrier_arrive(empty(previous));
  }
};

template <class S>
__device__ void produce(Ring<S>& ring, const TensorMap& a, const TensorMap& b, const Work& work) {
  S::for_each_tile(work, [&](const Tile& tile) {
#pragma unroll 1
    for (int step = tile.first_step; step < tile.first_step + tile.steps; ++step) {
      const unsigned full = ring.full(ring.slot);
      ring.await_empty();
      barrier_expect(full, S::STAGE_BYTES);
#pragma unroll
      for (int plane = 0; plane < S::PLANES; ++plane) {
        S::A::load(S::a(ring.stage(), plane), full, a, tile.row, step * BK, plane);
        S::B::load(S::b(ring.stage(), plane), full, b, tile.column, step * BK, plane);
      }
      ring.advance();
    }
  });
  // The block must outlive the last arrivals from its partner.
  if constexpr (S::CLUSTER > 1) {
#pragma unroll 1
    for (int i = 0; i < ring.stages; ++i, ring.advance()) ring.await_empty();
  }
}

// Gives each warpgroup its role. The consumers run `consume(ring, warpgroup)`.
template <class S, class Consume>
__device__ void specialize(const TensorMap& a, const TensorMap& b, const Work& work, int stages,
                           Consume consume) {
  extern __shared__ __align__(1024) char memory[];  // A swizzle repeats every 1024 bytes.
  __shared__ unsigned long long barriers[2 * Ring<S>::MOST_STAGES];
  Ring<S> ring{shared_address(memory), shared_address(barriers), stages};
  // Through the shuffle the compiler learns that it is uniform, as wgmma's descriptors must be.
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), warpgroup = warp / 4;
  const bool producer = warp == 4 * S::CONSUMERS;

  if (threadIdx.x < stages) {
    barrier_init(ring.full(threadIdx.x), 1);
    barrier_init(ring.empty(threadIdx.x), 4 * S::CONSUMERS * S::CLUSTER);
  }
  if (producer) prefetch(a), prefetch(b);
  publish_barriers<S::CLUSTER>();

  if (warpgroup == S::CONSUMERS) {
    if constexpr (S::CONSUMERS > 1) shrink_registers<40>();
    if (producer && elected()) produce(ring, a, b, work);
  } else {
    if constexpr (S::CONSUMERS > 1) grow_registers<232>();
    consume(ring, warpgroup);
  }
}

// Where in the tile a consumer thread's first sum belongs.
__device__ inline int first_row() { return threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4; }
__device__ inline int first_column() { return threadIdx.x % 4 * 2; }

template <class T, int COUNT>
__device__ void store_rows(const Output<T>& out, const float (&sums)[COUNT], const Tile& tile,
                           const Work& work) {
  const int row = tile.row + first_row(), column = tile.column + first_column();
  const int columns = work.n - column;
  const bool paired = out.column_stride == 1 && work.n % 2 == 0 &&
                      reinterpret_cast<size_t>(out.c) % (2 * sizeof(T)) == 0;
#pragma unroll
  for (int e = 0; e < 4; e += 2) {
    if (row + 4 * e >= work.m) return;
    T* target = out.c + out.offset(row + 4 * e, column);
    if (paired) {
#pragma unroll
      for (int j = 0; j < COUNT / 4; ++j) {
        const Vector<T, 2> pair = {narrow<T>(sums[4 * j + e]), narrow<T>(sums[4 * j + e + 1])};
        if (8 * j < columns) *reinterpret_cast<Vector<T, 2>*>(target + 8 * j) = pair;
      }
    } else {
#pragma unroll
      for (int j = 0; j < COUNT / 4; ++j, target += out.offset(0, 8)) {
        if (8 * j < columns) target[0] = narrow<T>(sums[4 * j + e]);
        if (8 * j + 1 < columns) target[out.column_stride] = narrow<T>(sums[4 * j + e + 1]);
      }
    }
  }
}

// Writes a consumer's sums straight from its registers, to C or to the tile's slice.
template <class T, int COUNT>
__device__ void store_sums(const Output<T>& out, const float (&sums)[COUNT], const Tile& tile,
                           const Work& work) {
  if (out.partials) store_rows(out.slice(tile.slice), sums, tile, work);
  else store_rows(out, sums, tile, work);
}
