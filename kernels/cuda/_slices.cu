// Adds up the slices of a product whose k was cut. The order is fixed, so the bits are too.
#include "ptx.cuh"

constexpr int THREADS = 256;

// A thread takes four elements of every blockDim.y-th slice. `slice_stride` is a multiple of 4.
template <class T>
__global__ void __launch_bounds__(THREADS)
add_slices(T* c, const float* partials, long long slice_stride, int count, int slices) {
  __shared__ Vector<float, 4> shares[THREADS];
  const int first = (blockIdx.x * blockDim.x + threadIdx.x) * 4;
  Vector<float, 4> sum = {};
  const auto add = [&](const Vector<float, 4> terms) {
    for (int i = 0; i < 4; ++i) sum.at[i] += terms.at[i];
  };

  await_previous_kernel();
  if (first < count) {
#pragma unroll 4
    for (int slice = threadIdx.y; slice < slices; slice += blockDim.y) {
      add(*reinterpret_cast<const Vector<float, 4>*>(partials + slice * slice_stride + first));
    }
  }
  shares[threadIdx.y * blockDim.x + threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y > 0) return;
  for (int y = 1; y < blockDim.y; ++y) add(shares[y * blockDim.x + threadIdx.x]);
  for (int i = 0; i < 4; ++i) {
    if (first + i < count) c[first + i] = narrow<T>(sum.at[i]);
  }
}
