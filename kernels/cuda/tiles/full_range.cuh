// float32 of any range, for the inputs that float16 cannot hold. Three bfloat16 numbers hold all of
// a float32 and have its exponents, and six of their nine products give the result to 2u a term.
// The operands are split on their way to shared memory: while one warpgroup multiplies, the other
// splits. Limited by the tensor cores, at a sixth of their rate.
#pragma once
#include "panel.cuh"
#include "parts.cuh"
#include "patch.cuh"

namespace full_range {

constexpr int SIDE = 128, PLANES = 3;

// One operand's way from global memory, through registers, to its three panels.
template <bool K_MAJOR>
struct Feeder {
  const Matrix<float>& stack;
  const int index, row;
  Patch<float, K_MAJOR ? BK : SIDE> patch;

  __device__ void load(int step) {
    patch.load(stack.of(index), K_MAJOR ? row : step * BK, K_MAJOR ? step * BK : row);
  }

  __device__ void split(unsigned panels) const {
    using P = Panel<SIDE, K_MAJOR>;
    const int strip = patch.place() / 64, x = patch.place() % 64;
    const unsigned own = strip * P::STRIP_BYTES + swizzled(patch.line(0), x / 8) + x % 8 * 2;
#pragma unroll
    for (int y = 0; y < THREAD_LINES; ++y) {
      float rest[4];
      for (int i = 0; i < 4; ++i) rest[i] = patch.values[y].at[i] * LIFT;
#pragma unroll
      for (int plane = 0; plane < PLANES; ++plane) {
        Vector<unsigned, 2> pairs;
        for (int i = 0; i < 2; ++i) {
          pairs.at[i] = narrow_pair<bfloat16>(rest[2 * i], rest[2 * i + 1]);
          rest[2 * i] -= __uint_as_float(pairs.at[i] << 16);
          rest[2 * i + 1] -= __uint_as_float(pairs.at[i] & 0xffff0000);
        }
        const unsigned line = panels + plane * P::BYTES + y * patch.DOWN * P::LINE_BYTES;
        in_shared<Vector<unsigned, 2>>(line + own) = pairs;
      }
    }
  }
};

// Tensor cores truncate as they add. So the small products go first, and every step's sum moves
// into a properly rounded one.
template <class S>
__device__ void add_step(typename S::Sums& sums, unsigned stage) {
  // Without the shuffles, the compiler works out all the descriptors early and spills them.
  stage = __shfl_sync(~0u, stage, 0);
  const int warpgroup = warp_index() / 4;
  typename S::Sums step;
  wgmma_begin();
#pragma unroll
  for (int order = PLANES - 1; order >= 0; --order) {
#pragma unroll
    for (int i = 0; i <= order; ++i) {
      const bool first = order == PLANES - 1 && i == 0;
      S::multiply(step, S::a(stage, i), S::b(stage, order - i), warpgroup, !first);
    }
  }
  wgmma_commit();
  wgmma_wait<0>();
  pin(step);
#pragma unroll
  for (int i = 0; i < SIDE / 2; ++i) sums[i] += step[i];
}

// One tile of SIDE x SIDE, by the first two warpgroups of a block. False, with nothing written, if
// a result is not finite.
template <bool A_K_MAJOR, bool B_K_MAJOR>
__device__ bool six_products(const Matrix<float>& a, const Matrix<float>& b,
                             const Output<float>& out, const Tile& tile) {
  extern __shared__ __align__(1024) char stages[];
  const unsigned memory = shared_address(stages);
  using S = Tiling<bfloat16, SIDE, SIDE, A_K_MAJOR, B_K_MAJOR, PLANES>;
  const int warpgroup = warp_index() / 4;
  Feeder<A_K_MAJOR> from_a{a, tile.of_a, tile.row};
  Feeder<B_K_MAJOR> from_b{b, tile.of_b, tile.column};
  typename S::Sums sums = {};
#pragma unroll 1
  for (int step = -2; step < tile.steps; ++step) {
#pragma unroll 1
    for (int turn = 0; turn < 2; ++turn) {
      if (turn == warpgroup) {
        if (step >= 0) add_step<S>(sums, memory + (step & 1) * S::STAGE_BYTES);
      } else if (step + 1 < tile.steps) {
        const unsigned next = memory + (~step & 1) * S::STAGE_BYTES;
        if (step >= -1) from_a.split(S::a(next, 0)), from_b.split(S::b(next, 0));
        publish_shared();
        from_a.load(tile.first_step + step + 2), from_b.load(tile.first_step + step + 2);
      }
    }
    sync_threads<PATCH_THREADS>();
  }
  if (!all_threads<PATCH_THREADS>(lower(sums))) return false;
  store_sums(out, sums, tile);
  return true;
}

}  // namespace full_range
