// The frame that split_k.cu and tensor_core.cu share: cp.async keeps several stages of A and B on
// their way to shared memory while a `Math` multiplies the oldest. If the tile is too small to
// occupy the block, groups of threads take turns along k, and their sums are added at the end.
#pragma once
#include "../ptx/common.cuh"
#include "operands.cuh"
#include "schedule.cuh"

namespace multistage {

#ifndef BLOCK_THREADS
#define BLOCK_THREADS 256
#endif
constexpr int THREADS = BLOCK_THREADS;  // That work on one tile.
// A GPU starts blocks more slowly than it multiplies tiny matrices. So if a tile needs only one
// warp, a block has several rows of threads, each with its own tiles and its own shared memory.
constexpr int ROWS_OF_THREADS = THREADS == 32 ? 4 : 1, BLOCK = THREADS * ROWS_OF_THREADS;

// ROWS x BK elements of an operand in shared memory, in the orientation that they came in.
template <class T, int ROWS, int BK, bool K_MAJOR_, bool DOWN_K>
struct Panel {
  using Element = T;
  static constexpr bool K_MAJOR = K_MAJOR_;
  static constexpr unsigned OUTER = K_MAJOR ? ROWS : BK, INNER = K_MAJOR ? BK : ROWS;

  alignas(128) T elements[OUTER * INNER];

  // The byte offset of an element. The 16-byte chunks of a line are permuted so that eight lines
  // in a row share no bank. Lines across k need that only if lanes read DOWN_K.
  __device__ static unsigned offset(unsigned row, unsigned l) {
    constexpr unsigned LINE_BYTES = INNER * sizeof(T);
    constexpr unsigned CHUNKS = LINE_BYTES < 128 ? LINE_BYTES / 16 : 8;
    const unsigned line = K_MAJOR ? row : l, place = K_MAJOR ? l : row;
    const unsigned turn = K_MAJOR || DOWN_K ? line % 8 / (8 / CHUNKS) : 0;
    return line * LINE_BYTES + (place * unsigned(sizeof(T)) ^ turn * 16);
  }

  // What lies `row` and `l` beyond a thread's `own` offset. They must have no bit in common with
  // its own row and l. Then offsets combine by XOR, and most of a constant one costs nothing.
  template <int N>
  __device__ Vector<T, N>& at(unsigned own, unsigned row, unsigned l) {
    const unsigned more = offset(row, l);
    char* byte = reinterpret_cast<char*>(elements) + (own ^ more % 128) + more / 128 * 128;
    return *reinterpret_cast<Vector<T, N>*>(byte);
  }
};

// One thread's share of copying an operand's panels: a strip N elements wide, from top to bottom.
// N divides the length of a line. What lies outside the matrix becomes zero.
template <class Panel, int N, class T = typename Panel::Element>
struct Reader {
  static constexpr int ACROSS = Panel::INNER / N, DOWN = THREADS / ACROSS;
  const unsigned x = threadIdx.x % ACROSS * N, y = threadIdx.x / ACROSS;
  const unsigned own = Panel::K_MAJOR ? Panel::offset(y, x) : Panel::offset(x, y);
  const T* next;
  long long down, along_k;
  int lines_left, places_left;

  __device__ Reader(const Matrix<T>& source, int row, int l) {
    const int line = (Panel::K_MAJOR ? row : l) + y, place = (Panel::K_MAJOR ? l : row) + x;
    const long long inner_stride = N > 1 ? 1 : source.inner_stride;
    next = source.data + line * source.outer_stride + place * inner_stride;
    down = DOWN * source.outer_stride;
    along_k = Panel::K_MAJOR ? Panel::INNER * inner_stride : Panel::OUTER * source.outer_stride;
    lines_left = source.outer - line, places_left = source.inner - place;
  }

  __device__ void fill(Panel& panel) {
    if (DOWN > Panel::OUTER && y >= Panel::OUTER) return;
    const int lines = places_left > 0 ? lines_left : 0;
    const T* from = next;
#pragma unroll 16
    for (int i = 0; i < Panel::OUTER; i += DOWN, from += down) {
      auto& to = panel.template at<N>(own, Panel::K_MAJOR ? i : 0, Panel::K_MAJOR ? 0 : i);
      copy_async(&to, reinterpret_cast<const Vector<T, N>*>(from), i < lines);
    }
    next += along_k;
    if constexpr (Panel::K_MAJOR) places_left -= Panel::INNER;
    else lines_left -= Panel::OUTER;
  }
};

// A and B are copied A_VECTOR and B_VECTOR elements at a time.
template <class T, int BM_, int BN_, int BK_, int STAGES_, bool A_K_MAJOR, bool B_K_MAJOR,
          int A_VECTOR, int B_VECTOR, bool DOWN_K = sizeof(T) == 2>
struct Tiling {
  static constexpr int BM = BM_, BN = BN_, BK = BK_, STAGES = STAGES_;
  using Element = T;
  using PanelA = Panel<T, BM, BK, A_K_MAJOR, DOWN_K>;
  using PanelB = Panel<T, BN, BK, B_K_MAJOR, DOWN_K>;
  using ReaderA = Reader<PanelA, A_VECTOR>;
  using ReaderB = Reader<PanelB, B_VECTOR>;
  using Sums = float[BM][BN + 1];
  struct Stage {
    PanelA a;
    PanelB b;
  };
};

// What `ready` depends on is worked out while the previous kernel may still run.
template <class S, class Math, class T>
__device__ void accumulate(Math& math, typename S::Stage* stages, const Matrix<T>& a,
                           const Matrix<T>& b, const Tile& tile, int ready = 0) {
  typename S::ReaderA from_a(a, tile.row, tile.first_step * S::BK);
  typename S::ReaderB from_b(b, tile.column, tile.first_step * S::BK);
  const auto load = [&](int step, int slot) {
    if (step < tile.steps) from_a.fill(stages[slot].a), from_b.fill(stages[slot].b);
    commit_copies();  // Even if empty, to keep the count in step.
  };
  await_previous_kernel(ready + upper_half(from_a.next) + upper_half(from_b.next));
#pragma unroll 1
  for (int step = 0; step < S::STAGES - 1; ++step) load(step, step);
  // The largest tile has a multiprocessor to itself, so its warps must fill each other's gaps: one
  // half multiplies while the other asks for its copies.
  const bool loads_last = S::BM * S::BN > 128 * 128 && threadIdx.x >= THREADS / 2;
  int slot = 0, spare = S::STAGES - 1;
#pragma unroll 1
  for (int step = 0; step < tile.steps; ++step) {
    await_copies<S::STAGES - 2>();
    sync_threads<THREADS>();
    if (!loads_last) load(step + S::STAGES - 1, spare);
    math.multiply(stages[slot]);
    if (loads_last) load(step + S::STAGES - 1, spare);
    spare = slot, slot = slot + 1 == S::STAGES ? 0 : slot + 1;
  }
}

// One thread's share of writing a tile, to C or to a slice: `count` elements at equal distances.
// Neighbouring threads write neighbouring addresses.
template <class S, class T>
struct Scribe {
  static constexpr int MOST = cdiv(S::BM * S::BN, THREADS);
  const Output<T>& out;
  const Tile& tile;
  const bool by_rows = !out.by_columns;
  const int y = by_rows ? threadIdx.x / S::BN : threadIdx.x % S::BM;
  const int x = by_rows ? threadIdx.x % S::BN : threadIdx.x / S::BM;
  const int dy = by_rows ? THREADS / S::BN : 0, dx = by_rows ? 0 : THREADS / S::BM;
  const int rows = min(S::BM, tile.m - tile.row) - y;
  const int columns = min(S::BN, tile.n - tile.column) - x;
  const int count = min(rows, columns) <= 0 ? 0
                    : by_rows               ? cdiv(rows, THREADS / S::BN)
                                            : cdiv(columns, THREADS / S::BM);
  const long long first = out.offset(tile.row + y, tile.column + x);
  void* const target = out.slice_stride ? (void*)(out.slice(tile.slice).data + first)
                                        : (void*)(out.of(tile.of_c).data + first);

  // A small product is over in a few hundred instructions, so each that comes early counts. A large
  // tile has no registers to spare.
  __device__ int ready() const { return MOST <= 4 ? count + upper_half(target) : 0; }

  // Adds the groups' sums in a fixed order.
  template <int GROUPS>
  __device__ void write(const typename S::Sums* sums) const {
#pragma unroll 4
    for (int turn = 0; turn < MOST && turn < count; ++turn) {
      const int i = y + turn * dy, j = x + turn * dx;
      float sum = sums[0][i][j];
#pragma unroll
      for (int group = 1; group < GROUPS; ++group) sum += sums[group][i][j];
      const long long place = 1ll * turn * (dy + dx) * out.pitch;
      if (out.slice_stride) static_cast<float*>(target)[place] = sum;
      else static_cast<T*>(target)[place] = out.result(sum, tile.row + i, tile.column + j);
    }
  }
};

template <class S, class Math, class T>
__device__ void multiply_tile(const Matrix<T>& a, const Matrix<T>& b, const Output<T>& out,
                              const Tile& tile, char* memory) {
  auto* sums = reinterpret_cast<typename S::Sums*>(memory);
  const Scribe<S, T> scribe{out, tile};
  Math math;
  accumulate<S>(math, reinterpret_cast<typename S::Stage*>(memory), a.of(tile.of_a),
                b.of(tile.of_b), tile, scribe.ready());
  sync_threads<THREADS>();
  math.spill(sums);
  sync_threads<THREADS>();
  scribe.template write<Math::GROUPS>(sums);
  sync_threads<THREADS>();
}

// Calls `multiply(tile, memory)` for each tile of this row of threads.
template <class Multiply>
__device__ void for_each_tile(const Work& work, Multiply multiply) {
  extern __shared__ __align__(1024) char memory[];
  const unsigned row = ROWS_OF_THREADS > 1 ? threadIdx.y : 0;
  char* own = memory + row * (dynamic_shared_bytes() / ROWS_OF_THREADS);
  unsigned index = blockIdx.x * ROWS_OF_THREADS + row;
  if constexpr (GROUPED) await_previous_kernel();
  if ((GROUPED || row > 0) && index >= work.size()) return;
  do multiply(work.tile(index), own);
  while ((index += gridDim.x * ROWS_OF_THREADS) < work.size());
}

template <class S, class Math, class T>
__device__ void multiply_tiles(const Matrix<T>& a, const Matrix<T>& b, const Output<T>& out,
                               const Work& work) {
  for_each_tile(work, [&](const Tile& tile, char* memory) {
    multiply_tile<S, Math>(a, b, out, tile, memory);
  });
}

}  // namespace multistage
