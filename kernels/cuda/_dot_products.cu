// Each line of `a`, the weights, times the few lines of `b`. See _dot_products.py for the idea.
#include "ptx/common.cuh"
#include "tiles/operands.cuh"

constexpr int THREADS = 256;
constexpr int LOADS = 4;  // Of `a`, that a thread has in flight.

// WARPS warps share k for LINES lines of `a`. `b` has at most THIN lines. Without the 3 in the
// launch bounds, ptxas saves registers by waiting for one load before it asks for the next.
template <class T, int THIN, int LINES, int WARPS, bool STREAMS>
__global__ void __launch_bounds__(THREADS, 3)
dot_products(Matrix<T> a, Matrix<T> b, Output<T> out) {
  using Terms = Vector<T, 16 / sizeof(T)>;
  constexpr int TERMS = 16 / sizeof(T), SHARERS = 32 * WARPS, AHEAD = LOADS / LINES;
  const int group = threadIdx.x / SHARERS, sharer = threadIdx.x % SHARERS;
  const int first = (blockIdx.x * (THREADS / SHARERS) + group) * LINES;
  const T *of_a[LINES], *of_b[THIN];
  for (int i = 0; i < LINES; ++i) of_a[i] = a.data + min(first + i, a.outer - 1) * a.outer_stride;
  for (int j = 0; j < THIN; ++j) of_b[j] = b.data + min(j, b.outer - 1) * b.outer_stride;
  await_previous_kernel(upper_half(of_a[0]));

  float sums[LINES][THIN] = {};
#pragma unroll 1
  for (int start = sharer * TERMS; start < a.inner; start += AHEAD * SHARERS * TERMS) {
    Vector<unsigned, 4> weights[AHEAD][LINES];
    uint4 inputs[AHEAD][THIN];
#pragma unroll
    for (int turn = 0, l = start; turn < AHEAD; ++turn, l += SHARERS * TERMS) {
      for (int i = 0; i < LINES; ++i) {
        weights[turn][i] = load_once<STREAMS>(of_a[i] + l, l < a.inner);
      }
    }
#pragma unroll
    for (int turn = 0, l = start; turn < AHEAD; ++turn, l += SHARERS * TERMS) {
      for (int j = 0; j < THIN; ++j) {
        inputs[turn][j] = l < a.inner ? *reinterpret_cast<const uint4*>(of_b[j] + l) : uint4{};
      }
    }
#pragma unroll
    for (int turn = 0; turn < AHEAD; ++turn) {
#pragma unroll
      for (int e = 0; e < TERMS; ++e) {
        for (int i = 0; i < LINES; ++i) {
          for (int j = 0; j < THIN; ++j) {
            sums[i][j] += widen(reinterpret_cast<Terms&>(weights[turn][i]).at[e]) *
                          widen(reinterpret_cast<Terms&>(inputs[turn][j]).at[e]);
          }
        }
      }
    }
  }

  // Lane i * THIN + j keeps that sum of its warp.
  float sum = 0;
#pragma unroll
  for (int place = 0; place < LINES * THIN; ++place) {
    float all = sums[place / THIN][place % THIN];
    for (int apart = 16; apart > 0; apart /= 2) all += __shfl_xor_sync(~0u, all, apart);
    if (sharer % 32 == place) sum = all;
  }
  if constexpr (WARPS > 1) {
    __shared__ float of_threads[THREADS];
    of_threads[threadIdx.x] = sum;
    __syncthreads();
    if (sharer >= 32) return;
    for (int warp = 1; warp < WARPS; ++warp) sum += of_threads[threadIdx.x + 32 * warp];
  }
  const int row = first + sharer / THIN, column = sharer % THIN;
  if (sharer < LINES * THIN && row < a.outer && column < b.outer) {
    out.data[out.offset(row, column)] = out.result(sum, row, column);
  }
}
