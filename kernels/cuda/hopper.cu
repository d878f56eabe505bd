// TMA and wgmma on 16-bit operands with float32 sums. See hopper.py for the idea.
#include "specialized.cuh"

// Writes a tile as soon as it is summed. Serves slices of k and a transposed C.
template <class S, class T = typename S::Element>
struct DirectWriter {
  static constexpr int BOXES = 0;
  const Output<T>& out;
  const Work& work;

  __device__ DirectWriter(const Output<T>& out, const Work& work, const TensorMap*, unsigned)
      : out(out), work(work) {}
  __device__ void take(const typename S::Sums& sums, const Tile& tile) {
    store_sums(out, sums, tile, work);
  }
  __device__ void write(int) {}
  __device__ void finish() {}
};

// Keeps a tile in registers, rounded, and writes it during the first steps of the next, so that
// the tensor cores wait only for the rounding. Each warp sends boxes of 16 rows through two
// buffers of its own: by TMA if C is aligned (`map` is given), else row by row.
template <class S, class T = typename S::Element>
struct DeferredWriter {
  static constexpr int WIDTH = strip_width(S::BN), BOXES = S::BN / WIDTH, BOX_BYTES = 32 * WIDTH;
  const Output<T>& out;
  const Work& work;
  const TensorMap* map;
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), lane = threadIdx.x % 32;
  const unsigned buffers;
  unsigned side = 0;
  unsigned pairs[S::BN / 4];
  int row = -1, column;  // Of this warp's part of the tile that it holds, if any.

  __device__ DeferredWriter(const Output<T>& out, const Work& work, const TensorMap* map,
                            unsigned memory)
      : out(out), work(work), map(map), buffers(memory + warp * 2 * BOX_BYTES) {}

  __device__ void take(const typename S::Sums& sums, const Tile& tile) {
#pragma unroll
    for (int i = 0; i < S::BN / 4; ++i) pairs[i] = narrow_pair<T>(sums[2 * i], sums[2 * i + 1]);
    row = tile.row + 16 * warp, column = tile.column;
  }

  __device__ void write(int box) {
    if (row < 0) return;
    const unsigned buffer = buffers + side;
    await_stored_boxes<1>();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < WIDTH / 16; ++i) {
      const unsigned* blocks = pairs + box * WIDTH / 4 + 4 * i;
      store_blocks(buffer + swizzled(lane % 16, 2 * i + lane / 16), blocks);
    }
    publish_to_tma();
    __syncwarp();
    if (!map) write_rows(buffer, column + WIDTH * box);
    else if (elected()) store_box(*map, buffer, column + WIDTH * box, row);
    side ^= BOX_BYTES;
  }

  __device__ void finish() {
#pragma unroll
    for (int box = 0; box < BOXES; ++box) write(box);
    await_stored_boxes<0>();
  }

 private:
  // Where TMA expects a chunk of 16 bytes.
  __device__ static unsigned swizzled(unsigned y, unsigned chunk) {
    return y * WIDTH * 2 + (chunk ^ y % 8 * WIDTH / 64) * 16;
  }

  // A lane takes two columns, of every row or of every other one.
  __device__ void write_rows(unsigned buffer, int first_column) const {
    constexpr int ACROSS = WIDTH / 2, DOWN = 32 / ACROSS;
    const int pair = lane % ACROSS, top = lane / ACROSS;
    const int x = first_column + 2 * pair, rows = x < work.n ? work.m - row - top : 0;
    const bool both = x + 1 < work.n;
    T* target = out.c + out.offset(row + top, x);
#pragma unroll 1
    for (int first = 0; first < 16; first += 8) {
      unsigned words[8];
#pragma unroll
      for (int y = 0; y < 8; y += DOWN) {
        const unsigned chunk = buffer + first * WIDTH * 2 + swizzled(top + y, pair / 4);
        words[y] = load_shared(chunk + pair % 4 * 4);
      }
#pragma unroll
      for (int y = 0; y < 8; y += DOWN, target += out.offset(DOWN, 0)) {
        const bool inside = first + y < rows;
        const bool whole = both && reinterpret_cast<size_t>(target) % 4 == 0;
        if (inside && whole) *reinterpret_cast<unsigned*>(target) = words[y];
        if (inside && !whole) target[0].bits = words[y];
        if (inside && !whole && both) target[1].bits = words[y] >> 16;
      }
    }
  }
};

// Two blocks of a small tile may share a multiprocessor: see `residents` in hopper.py.
template <class S, template <class, class> class Writer, class T = typename S::Element>
__global__ void __launch_bounds__(S::THREADS, S::BM + S::BN <= 128 ? 2 : 1)
hopper(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
       const __grid_constant__ Output<T> out, const __grid_constant__ Work work, int stages,
       const __grid_constant__ TensorMap c, int c_is_mapped) {
  if (c_is_mapped && threadIdx.x == 0) prefetch(c);
  specialize<S>(a, b, work, stages, [&](Ring<S>& ring, int warpgroup) {
    Writer<S, T> writer(out, work, c_is_mapped ? &c : nullptr, ring.end());
    typename S::Sums sums;
    const auto multiply = [&](int step) {
      ring.await_full();
      wgmma_begin();
      S::multiply(sums, S::a(ring.stage(), 0), S::b(ring.stage(), 0), warpgroup, step > 0);
      wgmma_commit();
      wgmma_wait<1>();  // One step stays in flight, so the tensor cores never run dry.
      if (step > 0) ring.release_previous();
      ring.advance();
    };
    S::for_each_tile(work, [&](const Tile& tile) {
      // The first steps are unrolled, because each writes other registers of the last tile.
#pragma unroll
      for (int step = 0; step < Writer<S, T>::BOXES; ++step) {
        if (step == 0 || step < tile.steps) multiply(step);
        writer.write(step);
      }
#pragma unroll 1
      for (int step = Writer<S, T>::BOXES; step < tile.steps; ++step) multiply(step);
      wgmma_wait<0>();
      pin(sums);
      ring.release_previous();
      writer.take(sums, tile);
    });
    writer.finish();
  });
}
