// From a warpgroup's sums to a 16-bit C. They go through shared memory in boxes of 64 x 64, so that
// whole lines of C are written at once, whichever way those lines run.
#pragma once
#include "panel.cuh"

constexpr int BOX_BYTES = 64 * 128;

template <class T, int COLUMNS>
struct Writer {
  static constexpr int BOXES = cdiv(COLUMNS, 64);
  const Output<T> out;
  const Work& work;
  const TensorMap* map;  // Of C, if TMA is to write the whole boxes.
  const int warpgroup;
  const int below = 64 * warpgroup;  // How far its rows are from the top of a tile.
  const int warp = threadIdx.x / 32 % 4, lane = threadIdx.x % 32;
  Finisher<T, COLUMNS> finisher;
  unsigned pairs[cdiv(COLUMNS, 16) * 4];  // They are stored 16 columns at a time.
  int row = -1, column, of_c;    // Of the sums that it holds, if any.
  int top, bottom, left, right;  // Of those that are to be written.

  // Comes before `take`, and the earlier the better.
  __device__ void expect(const Tile& tile, int first) {
    finisher.fetch(out.vectors, tile.row + below, first);
  }

  __device__ void take(float (&sums)[COLUMNS / 2], const Tile& tile, int first, int last) {
    aim(tile, first, last);
#pragma unroll
    for (int box = 0; box < BOXES; ++box) round(sums, box);
  }

  // As `take` and then `flush`, but each box is on its way during the epilogue of the next.
  __device__ void pass(float (&sums)[COLUMNS / 2], const Tile& tile, int first, int last,
                       unsigned buffers, int stride) {
    aim(tile, first, last);
    sync();
#pragma unroll
    for (int box = 0; box < BOXES; ++box) {
      round(sums, box);
      write<false>(box, buffers + box * stride);
    }
  }

  // The same through two buffers, for a warpgroup that has more to write later.
  __device__ void pass_on(float (&sums)[COLUMNS / 2], const Tile& tile, unsigned buffers,
                          unsigned& side) {
    aim(tile, tile.column, tile.column + COLUMNS);
#pragma unroll
    for (int box = 0; box < BOXES; ++box) {
      round(sums, box);
      write<true>(box, buffers + (side ^= BOX_BYTES));
    }
  }

  // Two buffers may take turns: once this returns, the one before is free again.
  template <bool REUSED>
  __device__ void write(int box, unsigned buffer) {
    const bool turned = out.by_columns;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (64 * box + 16 * i >= COLUMNS) break;
      const int line = turned ? 16 * i + lane / 16 * 8 + lane % 8 : 16 * warp + lane % 16;
      const int chunk = turned ? 2 * warp + lane / 8 % 2 : 2 * i + lane / 16;
      store_blocks(buffer + swizzled(line, chunk), pairs + 16 * box + 4 * i, turned);
    }
    if (map) {
      publish_shared();
      if (REUSED) await_stored_boxes<0>();
    }
    sync();
    const int x = column + 64 * box;
    const Span rows{top - row, min(64, (GROUPED ? bottom : work.m) - row)};
    const Span columns{left - x, min(64, right - x)};
    const bool whole = max(rows.first, columns.first) <= 0 && (!GROUPED || rows.end == 64) &&
                       (columns.end == 64 || right == work.n);
    if (map && whole) {
      if (warp_index() % 4 == 0 && elected()) {
        store_box(*map, buffer, turned ? row : x, turned ? x : row, BATCHED ? of_c : 0);
      }
      return;
    }
    T* corner = out.of(BATCHED ? of_c : 0).data + out.offset(row, x);
    const Span lines = turned ? columns : rows, places = turned ? rows : columns;
    if (out.aligned) write_chunks(buffer, corner, lines, places);
    else write_pairs(buffer, corner, lines, places);
  }

  // Writes all that it holds, for the last time. `buffers` are `stride` bytes apart.
  __device__ void flush(unsigned buffers, int stride) {
    sync();
#pragma unroll
    for (int box = 0; box < BOXES; ++box) write<false>(box, buffers + box * stride);
    if (map) await_stored_boxes<0>();
  }

 private:
  __device__ void aim(const Tile& tile, int first, int last) {
    row = tile.row + below, column = first, of_c = tile.of_c;
    top = tile.top, bottom = tile.m, left = tile.left, right = min(last, tile.n);
  }

  __device__ void round(float (&sums)[COLUMNS / 2], int box) {
    finisher.finish(sums, box);
#pragma unroll
    for (int i = 16 * box; i < min(16 * box + 16, COLUMNS / 4); ++i) {
      pairs[i] = narrow_pair<T>(sums[2 * i], sums[2 * i + 1]);
    }
  }

  __device__ void sync() const { named_sync(1 + warpgroup, 128); }

  // Eight lanes to a line.
  __device__ void write_chunks(unsigned buffer, T* corner, Span lines, Span places) const {
    const int line = 4 * warp + lane / 8, chunk = lane % 8;
    if (!places.has(8 * chunk)) return;
    T* target = corner + (long long)line * out.pitch + 8 * chunk;
    const unsigned first = buffer + swizzled(line, chunk);
    uint4 chunks[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) chunks[i] = in_shared<uint4>(first + 2048 * i);
#pragma unroll
    for (int i = 0; i < 4; ++i, target += 16ll * out.pitch) {
      if (lines.has(line + 16 * i)) store_chunk(target, chunks[i]);
    }
  }

  // A warp to a line, and two elements to a lane.
  __device__ void write_pairs(unsigned buffer, T* corner, Span lines, Span places) const {
    if (!places.has(2 * lane)) return;
    const bool both = places.has(2 * lane + 1);
    T* target = corner + 16ll * warp * out.pitch + 2 * lane;
#pragma unroll 1
    for (int first = 16 * warp; first < 16 * warp + 16; first += 8) {
      unsigned words[8];
#pragma unroll
      for (int y = 0; y < 8; ++y) {
        words[y] = in_shared<unsigned>(buffer + first * 128 + swizzled(y, lane / 4) + lane % 4 * 4);
      }
#pragma unroll
      for (int y = 0; y < 8; ++y, target += out.pitch) {
        const bool inside = lines.has(first + y);
        const bool whole = both && reinterpret_cast<size_t>(target) % 4 == 0;
        if (inside && whole) *reinterpret_cast<unsigned*>(target) = words[y];
        if (inside && !whole) target[0].bits = words[y];
        if (inside && !whole && both) target[1].bits = words[y] >> 16;
      }
    }
  }
};
