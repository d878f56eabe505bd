// Operands in shared memory as wgmma reads them, and sums in registers as it leaves them.
#pragma once
#include "../ptx/sm90.cuh"
#include "../ptx/wgmma.cuh"
#include "operands.cuh"
#include "schedule.cuh"

constexpr int BK = 64;  // 128 bytes: the widest swizzle.

// The widest lines that divide a tile, of those that TMA can swizzle.
__device__ constexpr int strip_width(int size) {
  return size % 64 == 0 ? 64 : size % 32 == 0 ? 32 : 16;
}

// Where a chunk of 16 bytes lies among swizzled lines of 128.
__device__ inline unsigned swizzled(unsigned line, unsigned chunk) {
  return line * 128 + (chunk ^ line % 8) * 16;
}

// ROWS x TERMS elements of an operand, of SIZE bytes each: strips of swizzled lines.
template <int ROWS, bool K_MAJOR_, int SIZE = 2>
struct Panel {
  static constexpr bool K_MAJOR = K_MAJOR_;
  static constexpr int TERMS = BK * 2 / SIZE, BYTES = ROWS * TERMS * SIZE;
  static constexpr int WIDTH = K_MAJOR ? TERMS : strip_width(ROWS * SIZE / 2) * 2 / SIZE;
  static constexpr int LINE_BYTES = WIDTH * SIZE;
  static constexpr int LINES = K_MAJOR ? ROWS : TERMS, STRIP_BYTES = LINES * LINE_BYTES;

  // The part from `row`, a multiple of 64, and term `l` on.
  __device__ static Descriptor describe(unsigned panel, int row, int l) {
    constexpr Descriptor SWIZZLE = LINE_BYTES == 128 ? 1 : LINE_BYTES == 64 ? 2 : 3;
    constexpr Descriptor NEXT_STRIP = K_MAJOR ? 1 : STRIP_BYTES / 16;
    constexpr Descriptor NEXT_EIGHT_LINES = 8 * LINE_BYTES / 16;
    const unsigned start = ((panel + row * BK * 2) & 0x3ffff) / 16;
    const unsigned low = start + l * (K_MAJOR ? SIZE : LINE_BYTES) / 16 + (NEXT_STRIP << 16);
    return SWIZZLE << 62 | NEXT_EIGHT_LINES << 32 | low;
  }
};

// A tile of BM x BN, with one warpgroup for every 64 rows. An operand has PLANES numbers for each
// element, each in its own panel. A pair of fp8 numbers moves as one element.
template <class T, int BM_, int BN_, bool A_K_MAJOR, bool B_K_MAJOR, int PLANES_,
          int PLANES_OF_A_ = PLANES_>
struct Tiling {
  static constexpr int BM = BM_, BN = BN_, WARPGROUPS = BM / 64, SIZE = sizeof(T) == 4 ? 4 : 2;
  static constexpr int PLANES = PLANES_, PLANES_OF_A = PLANES_OF_A_;
  using Element = T;
  using A = Panel<BM, A_K_MAJOR, SIZE>;
  using B = Panel<BN, B_K_MAJOR, SIZE>;
  using Sums = float[BN / 2];
  static constexpr int STAGE_BYTES = PLANES_OF_A * A::BYTES + PLANES * B::BYTES;
  static constexpr int FILLED_BYTES = STAGE_BYTES;

  __device__ static unsigned a(unsigned stage, int plane) { return stage + plane * A::BYTES; }
  __device__ static unsigned b(unsigned stage, int plane) {
    return stage + PLANES_OF_A * A::BYTES + plane * B::BYTES;
  }

  // Starts this warpgroup's share of the product of two panels, for the first WIDTH columns.
  template <int WIDTH = BN>
  __device__ static void multiply(Sums& sums, unsigned a, unsigned b, int warpgroup, bool add) {
    auto& part = reinterpret_cast<float(&)[WIDTH / 2]>(sums);
#pragma unroll
    for (int l = 0; l < BK; l += 16) {
      wgmma<T, A_K_MAJOR, B_K_MAJOR>(part, A::describe(a, 64 * warpgroup, l), B::describe(b, 0, l),
                                     add || l > 0);
    }
  }
};

// Through the shuffle the compiler learns that it is uniform, as wgmma's descriptors must be.
__device__ inline int warp_index() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

struct Span {
  int first, end;

  __device__ bool has(int i) const { return first <= i && i < end; }
};

// Where in the tile a thread's first sum belongs.
__device__ inline int first_row() { return threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4; }
__device__ inline int first_column() { return threadIdx.x % 4 * 2; }

// The epilogue of a warpgroup's sums. Its numbers are asked for while those are still being
// summed, and the lanes of a warp share the keeping of those for the columns.
template <class T, int COLUMNS>
struct Finisher {
  using E = Epilogue<T>;
  unsigned of_rows[2], of_columns[cdiv(COLUMNS, 64)][2];

  // From the corner of the warpgroup's sums.
  __device__ void fetch(const Vectors& vectors, int row, int column) {
#pragma unroll
    for (int e = 0; e < 2; ++e) {
      of_rows[e] = E::Row::load(vectors.of_rows, row + first_row() % 64 + 8 * e, vectors.m);
#pragma unroll
      for (int i = 0; i < cdiv(COLUMNS, 64); ++i) {
        const int own = column + 64 * i + threadIdx.x % 32 * 2 + e;
        of_columns[i][e] = E::Column::load(vectors.of_columns, own, vectors.n);
      }
    }
  }

  // For the columns of one box of 64.
  __device__ void finish(float (&sums)[COLUMNS / 2], int box) const {
#pragma unroll
    for (int j = 8 * box; j < min(8 * box + 8, COLUMNS / 8); ++j) {
#pragma unroll
      for (int x = 0; x < 2; ++x) {
        float column = E::Column::value(E::Column::VARIES ? of_columns[box][x] : of_columns[0][0]);
        if (E::Column::VARIES) column = __shfl_sync(~0u, column, j % 8 * 4 + threadIdx.x % 4);
        for (int y = 0; y < 2; ++y) {
          float& sum = sums[4 * j + 2 * y + x];
          sum = E::of(sum, E::Row::value(of_rows[E::Row::VARIES ? y : 0]), column);
        }
      }
    }
  }
};

// Writes float32 straight from the registers, to C or to the tile's slice.
template <class T, int COUNT>
__device__ void store_sums(const Output<T>& whole, const float (&sums)[COUNT], const Tile& tile) {
  const Output<float> out = whole.of(tile.of_c).slice(tile.slice);
  const int column = tile.column + first_column();
  const Span columns{tile.left - column, tile.n - column};
#pragma unroll
  for (int e = 0; e < 4; e += 2) {
    const int row = tile.row + first_row() + 4 * e;
    if (row < tile.top || row >= tile.m) continue;
    const auto result = [&](int j, int x) {
      return out.result(sums[4 * j + e + x], row, column + 8 * j + x);
    };
    float* target = out.data + out.offset(row, column);
    if (out.aligned && !out.by_columns) {
#pragma unroll
      for (int j = 0; j < COUNT / 4; ++j) {
        const Vector<float, 2> pair = {result(j, 0), result(j, 1)};
        if (columns.has(8 * j)) *reinterpret_cast<Vector<float, 2>*>(target + 8 * j) = pair;
      }
    } else {
#pragma unroll
      for (int j = 0; j < COUNT / 4; ++j, target += out.offset(0, 8)) {
        if (columns.has(8 * j)) target[0] = result(j, 0);
        if (columns.has(8 * j + 1)) target[out.offset(0, 1)] = result(j, 1);
      }
    }
  }
}
