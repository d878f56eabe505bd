// Copies the 16-bit operands that TMA cannot address into aligned lines.
#include "repack.cuh"

__global__ void __launch_bounds__(PATCH_THREADS)
align_lines(const __grid_constant__ Repack<unsigned short> a,
            const __grid_constant__ Repack<unsigned short> b) {
  const bool in_a = blockIdx.x < a.patches;
  const Patch<unsigned short> patch(in_a ? a : b, in_a ? blockIdx.x : blockIdx.x - a.patches);
#pragma unroll
  for (int y = 0; y < THREAD_LINES; ++y) patch.store(0, y, patch.values[y]);
}
