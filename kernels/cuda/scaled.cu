// fp8 on wgmma, carried into float32 after every 128 terms. See scaled.py for the idea.
#include "tiles/exchange.cuh"
#include "tiles/writer.cuh"

constexpr int BLOCK = 128;  // The terms of a step, and the side of a block of B with one scale.

// What one thread multiplies a step's sums by, for its two rows and each of its CHUNKS. The four
// lanes that share those rows each fetch one of the next four steps, long before it is needed.
template <int CHUNKS, int WIDTH>
struct Factors {
  const Vectors& scales;  // For each row and step of A, and each block of B, stored by columns.
  const Work& work;
  float of_rows[2], of_columns[CHUNKS], products[CHUNKS][2];

  __device__ void fetch(const Tile& tile, int first) {
    const float* a = static_cast<const float*>(scales.of_rows);
    const float* b = static_cast<const float*>(scales.of_columns);
    const int step = min(tile.first_step + first + int(threadIdx.x % 4), work.steps - 1);
    for (int i = 0; i < 2; ++i) {
      of_rows[i] = a[1ll * step * work.m + min(tile.row + first_row() + 8 * i, work.m - 1)];
    }
    for (int j = 0; j < CHUNKS; ++j) {
      const long long block = min(tile.column + j * WIDTH, work.n - 1) / BLOCK;
      of_columns[j] = b[block * work.steps + step];
    }
  }

  __device__ void advance(const Tile& tile, int step) {
    if (step % 4) return;
    for (int j = 0; j < CHUNKS; ++j)
      for (int i = 0; i < 2; ++i) products[j][i] = of_rows[i] * of_columns[j];
    if (step + 4 < tile.steps) fetch(tile, step + 4);
  }

  __device__ float of(int step, int chunk, int i) const {
    return __shfl_sync(~0u, products[chunk][i], step % 4, 4);
  }
};

// A number that the assembler is to keep. It would work it out again in every step, and the tensor
// cores would wait for that.
__device__ inline unsigned kept(unsigned x) { return __shfl_sync(~0u, x, 0); }

// A step is summed in scratch registers, a chunk of columns at a time so that they suffice. While
// one warpgroup carries its chunk into the total, another has the tensor cores. It must be back
// before that one is done, so all its other work goes between starting a chunk and waiting for it.
template <class S, class Fp8, int CHUNKS, bool BLOCKS, int WIDTH = S::BN / CHUNKS>
__device__ void sum_tile(typename S::Sums& sums, Ring<S>& ring, int warpgroup, const Tile& tile,
                         Factors<CHUNKS, WIDTH>& factors) {
  using Chunk = Tiling<Fp8, S::BM, WIDTH, true, true, 1>;
  static_assert(!BLOCKS || BLOCK % WIDTH == 0);
  for (float& sum : sums) sum = 0;
  typename Chunk::Sums scratch;
  ring.await_full();
#pragma unroll 1
  for (int step = 0; step < tile.steps; ++step) {
    const unsigned a = S::a(ring.stage(), 0), b = S::b(ring.stage(), 0);
#pragma unroll
    for (int chunk = 0; chunk < CHUNKS; ++chunk) {
      wgmma_begin();
      Chunk::multiply(scratch, a, b + chunk * Chunk::B::BYTES, warpgroup, false);
      wgmma_commit();
      float factor[2] = {1, 1};
      if constexpr (BLOCKS) {
        if (chunk == 0) factors.advance(tile, step);
        for (int i = 0; i < 2; ++i) factor[i] = factors.of(step, chunk, i);
      }
      if (chunk == CHUNKS - 1) ring.advance();
      if (chunk == CHUNKS - 1 && step + 1 < tile.steps) ring.await_full();
      wgmma_wait<0>();
      pin(scratch);
      if (chunk == CHUNKS - 1) ring.release_previous();
#pragma unroll
      for (int i = 0; i < WIDTH / 2; ++i) {
        sums[chunk * WIDTH / 2 + i] += factor[i / 2 % 2] * scratch[i];
      }
    }
  }
}

// The frame sees two fp8 terms as one 16-bit element. If a block STAYS, it walks through the tiles,
// and TMA writes each from a buffer of its own while the next is summed.
template <class S, bool BY_COLUMNS, bool ALIGNED, class Fp8, int CHUNKS, bool BLOCKS, bool STAYS,
          class T = typename S::Element>
__global__ void __launch_bounds__(S::THREADS, 1)
scaled(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
       const __grid_constant__ Output<T> given, const __grid_constant__ ClusterWork work,
       const __grid_constant__ TensorMap c) {
  constexpr bool MAPPED = ALIGNED && STAYS;
  if (MAPPED && threadIdx.x == 32) prefetch(c);
  const auto out = given.template known<BY_COLUMNS, ALIGNED>();
  const auto consume = [&](Ring<S>& given_ring, int warpgroup, Tile tile) {
    Ring<S> ring{kept(given_ring.memory), kept(given_ring.barriers)};
    using Parts = Exchange<S>;
    Factors<CHUNKS, S::BN / CHUNKS> factors{out.vectors, work};
    Writer<T, Parts::SHARE> writer{out, work, MAPPED ? &c : nullptr, warpgroup};
    typename S::Sums sums;
    if constexpr (BLOCKS) factors.fetch(tile, 0);
    for (unsigned index = S::first(work); index < work.size(); index += gridDim.y) {
      writer.expect(tile, Parts::first(tile));
      sum_tile<S, Fp8, CHUNKS, BLOCKS>(sums, ring, warpgroup, tile, factors);
      if constexpr (STAYS) {
        const Tile done = tile;
        tile = S::tile(work, min(index + gridDim.y, work.size() - 1));
        if constexpr (BLOCKS) factors.fetch(tile, 0);
        if constexpr (MAPPED) await_stored_boxes<0>();
        const unsigned buffers = ring.stage(S::STAGES) + writer.BOXES * warpgroup * BOX_BYTES;
        writer.pass(sums, done, done.column, done.column + S::BN, buffers, BOX_BYTES);
      } else {
        return write_only_tile(writer, sums, ring, tile);
      }
    }
    if constexpr (MAPPED) await_stored_boxes<0>();
  };
  specialize<S>(a, b, work, [] { return true; }, consume);
}
