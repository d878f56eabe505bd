// The frame that split_k.cu and tensor_core.cu share: cp.async keeps several stages of A and B on
// their way to shared memory while a `Math` multiplies the oldest. If the tile is too small to
// occupy the block, groups of threads take turns along k, and their sums are added at the end.
#pragma once
#include "problem.cuh"
#include "ptx.cuh"

constexpr int THREADS = 256;

// ROWS x BK elements of an operand in shared memory, in the orientation that they came in.
template <class T, int ROWS, int BK, bool K_MAJOR_>
struct Panel {
  static constexpr bool K_MAJOR = K_MAJOR_;
  static constexpr int OUTER = K_MAJOR ? ROWS : BK, INNER = K_MAJOR ? BK : ROWS;
  static constexpr int CHUNK = 16 / sizeof(T);
  // With an odd number of 16-byte chunks in a line, eight lines in a row share no bank.
  static constexpr int PITCH = (INNER / CHUNK | 1) * CHUNK;

  alignas(16) T lines[OUTER][PITCH];

  __device__ const T* at(int row, int l) const { return K_MAJOR ? &lines[row][l] : &lines[l][row]; }

  __device__ void load(const Matrix<T>& source, int row, int l) {
    const int line = K_MAJOR ? row : l, place = K_MAJOR ? l : row;
    if (source.vector_bytes == 16) {
      copy<CHUNK>(source, source.data + line * source.outer_stride + place, 1, line, place);
    } else if (sizeof(T) == 2 && source.vector_bytes >= 4) {
      copy<2>(source, source.at(line, place), 1, line, place);
    } else {
      copy<1>(source, source.at(line, place), source.inner_stride, line, place);
    }
  }

 private:
  // Each thread walks down the panel, N elements wide. What lies outside the matrix becomes zero.
  template <int N>
  __device__ void copy(const Matrix<T>& source, const T* corner, long long inner_stride, int line,
                       int place) {
    constexpr int ACROSS = INNER / N, DOWN = THREADS / ACROSS;
    const int x = threadIdx.x % ACROSS * N, y = threadIdx.x / ACROSS;
    if (DOWN > OUTER && y >= OUTER) return;
    const int valid = min(max(source.inner - place - x, 0), N);
    const int lines_left = source.outer - line - y;
    const T* from = corner + y * source.outer_stride + x * inner_stride;
#pragma unroll 8
    for (int i = 0; i < OUTER; i += DOWN, from += DOWN * source.outer_stride) {
      copy_async<N>(&lines[y + i][x], from, i < lines_left ? valid : 0);
    }
  }
};

template <class T, int BM_, int BN_, int BK_, int STAGES_, bool A_K_MAJOR, bool B_K_MAJOR>
struct Tiling {
  static constexpr int BM = BM_, BN = BN_, BK = BK_, STAGES = STAGES_;
  using Element = T;
  using PanelA = Panel<T, BM, BK, A_K_MAJOR>;
  using PanelB = Panel<T, BN, BK, B_K_MAJOR>;
  using Sums = float[BM][BN + 1];
  struct Stage {
    PanelA a;
    PanelB b;
  };
};

template <class S, class Math, class T>
__device__ void accumulate(Math& math, typename S::Stage* stages, const Matrix<T>& a,
                           const Matrix<T>& b, const Tile& tile) {
  // The first turns only load. Empty groups of copies at the end keep the count in step.
#pragma unroll 1
  for (int step = 1 - S::STAGES; step < tile.steps; ++step) {
    if (step >= 0) {
      await_copies<S::STAGES - 2>();
      __syncthreads();
    }
    if (const unsigned ahead = step + S::STAGES - 1; ahead < tile.steps) {
      stages[ahead % S::STAGES].a.load(a, tile.row, (tile.first_step + ahead) * S::BK);
      stages[ahead % S::STAGES].b.load(b, tile.column, (tile.first_step + ahead) * S::BK);
    }
    commit_copies();
    if (step >= 0) math.multiply(stages[unsigned(step) % S::STAGES]);
  }
}

// Adds the groups' sums in a fixed order. Neighbouring threads write neighbouring addresses.
template <class S, int GROUPS, class T>
__device__ void write_tile(const typename S::Sums* sums, const Output<T>& out, const Work& work,
                           const Tile& tile) {
  const bool by_rows = out.column_stride == 1;
#pragma unroll 4
  for (unsigned index = threadIdx.x; index < S::BM * S::BN; index += THREADS) {
    const int i = by_rows ? index / S::BN : index % S::BM;
    const int j = by_rows ? index % S::BN : index / S::BM;
    float sum = sums[0][i][j];
#pragma unroll
    for (int group = 1; group < GROUPS; ++group) sum += sums[group][i][j];
    if (tile.row + i < work.m && tile.column + j < work.n) {
      out.store(tile.slice, tile.row + i, tile.column + j, sum);
    }
  }
}

template <class S, class Math, class T>
__device__ void multiply_tiles(const Matrix<T>& a, const Matrix<T>& b, const Output<T>& out,
                               const Work& work) {
  extern __shared__ __align__(16) char memory[];
  auto* stages = reinterpret_cast<typename S::Stage*>(memory);
  auto* sums = reinterpret_cast<typename S::Sums*>(memory);
  const Schedule<S::BM, S::BN, S::BK> schedule{work};
  for (unsigned index = blockIdx.x; index < schedule.count; index += gridDim.x) {
    const Tile tile = schedule[index];
    Math math;
    accumulate<S>(math, stages, a, b, tile);
    __syncthreads();
    math.spill(sums);
    __syncthreads();
    write_tile<S, Math::GROUPS>(sums, out, work, tile);
    __syncthreads();
  }
}
