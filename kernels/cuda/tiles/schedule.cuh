// The one scheduler: which part of the work has which number. planning/schedule.py fills it in.
#pragma once

// The launcher may name another STACK: many products of one shape, or groups of A's rows that each
// have their own B. If it has SWAPPED A and B, the caller's rows are the columns here.
enum class Stack { SINGLE, BATCHES, GROUPS };
#ifndef STACK
#define STACK SINGLE
#endif
#ifndef SWAPPED
#define SWAPPED false
#endif
constexpr bool BATCHED = Stack::STACK == Stack::BATCHES, GROUPED = Stack::STACK == Stack::GROUPS;

__device__ constexpr int cdiv(int x, int y) { return (x + y - 1) / y; }

// Divides numbers below 2^31 by a multiplication. A true division takes a hundred cycles, and a
// block needs three before it can ask for its first byte.
struct Divisor {
  unsigned value, multiplier, shift;

  __device__ unsigned quotient(unsigned x) const { return (__umulhi(x, multiplier) + x) >> shift; }
};

struct Tile {
  int row, column;
  int slice, first_step, steps;  // A step is BK terms of the sum.
  int m, n;                      // Where its product or its group ends.
  int of_a, of_b, of_c;          // Which matrix of each stack.
  int top, left;                 // It writes nothing before these: see Edge.
};

// TMA takes five times as long over a line outside the matrix as over one inside, and one slow tile
// holds up all. So the last tile moves back over its neighbour, and an operand that is thinner than
// a tile leaves the rest of its panel as it is. The sums that come of either are not written.
struct Edge {
  int last;   // No tile starts after this row of the operand.
  int spare;  // The lines that a box is short of.
};

// The tiles of a grouped product, in terms of the caller's C. passes/groups.cu writes it.
struct TileList {
  unsigned count;
  struct alignas(16) { int row, column, group, end; } tiles[1];
};

// Tiles are numbered down the columns of one band of rows after another, and every second band runs
// from right to left. So blocks that run side by side cover a near square of C, even at the end of
// a band, and share what they read.
struct Work {
  int m, n;
  int steps, steps_per_slice;
  int tile_rows, tile_columns;  // From one cluster's piece of C to the next.
  unsigned count, full_bands;
  Divisor per_slice, per_band, height, last_height;
  Edge a_edge, b_edge;
  const TileList* list;
  int last_column;

  __device__ unsigned size() const { return GROUPED ? list->count : count; }

  // If the blocks of a cluster share out k, there is one slice, and each names its `part`.
  __device__ Tile tile(unsigned index, int part = 0) const {
    if constexpr (GROUPED) return listed(index);
    const unsigned layer = per_slice.quotient(index), in_slice = index - layer * per_slice.value;
    const int slice = BATCHED ? 0 : layer, batch = BATCHED ? layer : 0;
    const unsigned band = per_band.quotient(in_slice), in_band = in_slice - band * per_band.value;
    const Divisor down = band < full_bands ? height : last_height;
    const int along = down.quotient(in_band), column = band % 2 ? last_column - along : along;
    const int row = band * height.value + in_band - along * down.value;
    const int first_step = (slice + part) * steps_per_slice;
    return {row * tile_rows, column * tile_columns, slice, first_step,
            min(steps_per_slice, steps - first_step), m, n, batch, batch, batch};
  }

  __device__ Tile listed(unsigned index) const {
    const auto [row, column, group, end] = list->tiles[index];
    if constexpr (SWAPPED) return {column, row, 0, 0, steps, m, end, group, 0, 0};
    return {row, column, 0, 0, steps, end, n, 0, group, 0};
  }
};
