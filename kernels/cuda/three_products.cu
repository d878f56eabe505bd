// float32 from three TF32 products, split in registers. See three_products.py for the idea.
#include "ptx/mma.cuh"
#include "tiles/outer_products.cuh"
#include "tiles/parts.cuh"

using namespace multistage;

constexpr int SIDE = 32;  // Of what one warp sums.

// SIDE rows by 8 terms of a panel, in four blocks of 8 rows. A lane has terms lane % 4 and 4 more.
template <class Panel>
struct Parts {
  float high[4][2], low[4][2];

  // Across k, a lane loads four neighbours at once, and in this order no two share a bank.
  __device__ static int row(int block, int i) {
    return Panel::K_MAJOR ? 8 * block + i : i % 2 * 16 + i / 2 * 4 + block;
  }

  __device__ Parts(Panel& panel, int first, int l) {
    const int lane = threadIdx.x % 32;
    const unsigned own = Panel::K_MAJOR ? Panel::offset(first + lane, 0)
                                        : Panel::offset(first + row(0, lane / 4), lane % 4);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const auto& place = panel.template at<4>(own, 0, l + 4 * half);
      Vector<float, 4> four;
      if constexpr (Panel::K_MAJOR) {
        load_matrices<false>(reinterpret_cast<unsigned(&)[4]>(four), shared_address(&place));
      } else {
        four = place;
      }
      for (int i = 0; i < 4; ++i) split_tf32(four.at[i], high[i][half], low[i][half]);
    }
  }
};

template <class S>
struct ThreeProducts {
  using A = Parts<typename S::PanelA>;
  using B = Parts<typename S::PanelB>;
  static_assert(S::BM * S::BN == SIDE * THREADS);
  const int row = threadIdx.x / 32 % (S::BM / SIDE) * SIDE;
  const int column = threadIdx.x / 32 / (S::BM / SIDE) * SIDE;
  float sums[2][4][4] = {};

  // Tensor cores truncate as they add, so each step's sum moves into a properly rounded one.
  __device__ void multiply(typename S::Stage& stage) {
    float step[2][4][4] = {};
    const auto add = [&](const float (&a)[4][2], const float (&b)[4][2]) {
      for (int i = 0; i < 2; ++i) {
        const float left[4] = {a[2 * i][0], a[2 * i + 1][0], a[2 * i][1], a[2 * i + 1][1]};
        for (int j = 0; j < 4; ++j) mma_tf32(step[i][j], left, b[j][0], b[j][1]);
      }
    };
#pragma unroll
    for (int l = 0; l < S::BK; l += 8) {
      const A a(stage.a, row, l);
      const B b(stage.b, column, l);
      add(a.low, b.high), add(a.high, b.low), add(a.high, b.high);
    }
    for (int i = 0; i < 2; ++i)
      for (int j = 0; j < 4; ++j)
        for (int e = 0; e < 4; ++e) sums[i][j][e] += step[i][j][e];
  }

  // A lane has runs of 2 or 4 neighbours in a row, as B's lines run.
  __device__ void store(const Output<float>& out, const Tile& tile) const {
    constexpr int RUN = S::PanelB::K_MAJOR ? 2 : 4;
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int block = 0; block < 4; ++block) {
      const int y = tile.row + row + A::row(block, lane / 4);
#pragma unroll
      for (int run = 0; run < 8 / RUN; ++run) {
        const int own = RUN == 2 ? B::row(run, lane % 4 * 2) : B::row(0, lane % 4 * 2 + run);
        const int x = tile.column + column + own;
        if (y >= tile.m || x >= tile.n) continue;
        Vector<float, RUN> values;
        for (int i = 0; i < RUN; ++i) {
          const int j = RUN == 2 ? run : i, e = block % 2 * 2 + (RUN == 2 ? i : run);
          values.at[i] = out.result(sums[block / 2][j][e], y, x + i);
        }
        float* target = out.data + 1ll * y * out.pitch + x;
        if (out.aligned) *reinterpret_cast<Vector<float, RUN>*>(target) = values;
        else for (int i = 0; i < RUN; ++i) if (x + i < tile.n) target[i] = values.at[i];
      }
    }
  }
};

// For a C that lies by rows. Where three products give no finite result, plain arithmetic does, or
// tells an Inf from a NaN.
template <class S>
__global__ void __launch_bounds__(BLOCK, 512 / BLOCK)
three_products(Matrix<float> a, Matrix<float> b, Output<float> out, Work work) {
  for_each_tile(work, [&](const Tile& tile, char* memory) {
    auto* stages = reinterpret_cast<typename S::Stage*>(memory);
    ThreeProducts<S> math;
    accumulate<S>(math, stages, a.of(tile.of_a), b.of(tile.of_b), tile);
    const bool finite = lower(reinterpret_cast<float(&)[32]>(math.sums));
    if (all_threads<THREADS>(finite)) math.store(out.of(tile.of_c).slice(tile.slice), tile);
    else multiply_tile<S, OuterProducts<S, 8, 4>>(a, b, out, tile, memory);
  });
}
