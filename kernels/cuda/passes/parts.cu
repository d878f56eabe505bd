// Splits a float32 operand of any strides into two k-major planes, of high and of low TF32 parts.
#include "../ptx/common.cuh"
#include "../tiles/operands.cuh"
#include "../tiles/parts.cuh"
#include "../tiles/schedule.cuh"

constexpr int ROWS = 16, TERMS = 64;  // Of a block.

// `source` is walked along k, whichever way it lies in memory. A warp takes 8 rows by 16 terms, so
// it reads and writes whole sectors either way.
__global__ void __launch_bounds__(ROWS * TERMS / 4)
split_into_parts(Matrix<float> source, float* planes, int pitch, Divisor across) {
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, strip = across.quotient(blockIdx.x);
  const int row = strip * ROWS + warp / 4 * 8 + lane / 4;
  const int l = (blockIdx.x - strip * across.value) * TERMS + warp % 4 * 16 + lane % 4 * 4;
  const float* from = source.at(row, l);
  float* to = planes + 1ll * row * pitch + l;
  await_previous_kernel(upper_half(from) + upper_half(to));
  if (row >= source.outer || l >= source.inner) return;

  Vector<float, 4> four = {}, high, low;
  if (source.vector_bytes == sizeof(four) && l + 4 <= source.inner) {
    four = *reinterpret_cast<const Vector<float, 4>*>(from);
  } else {
    for (int i = 0; i < 4; ++i) {
      if (l + i < source.inner) four.at[i] = from[i * source.inner_stride];
    }
  }
  for (int i = 0; i < 4; ++i) split_tf32(four.at[i], high.at[i], low.at[i]);
  *reinterpret_cast<Vector<float, 4>*>(to) = high;
  *reinterpret_cast<Vector<float, 4>*>(to + 1ll * source.outer * pitch) = low;
}
