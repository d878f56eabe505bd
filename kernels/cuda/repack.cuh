// Passes over both operands in one launch, to make copies of them that TMA can read.
#pragma once
#include "problem.cuh"
#include "ptx.cuh"

// A block takes a patch of 64 lines by 128 elements; a thread, 8 lines by 4 elements.
constexpr int PATCH_THREADS = 256, PATCH_LINES = 64, PATCH_WIDTH = 128, THREAD_LINES = 8;

// One operand and its 16-bit copy, whose lines are padded to a multiple of 16 bytes.
template <class T>
struct Repack {
  Matrix<T> source;
  unsigned short* target;
  long long pitch;
  int patches;  // None if the operand needs no copy.
};

template <class T>
struct Patch {
  const Repack<T>& job;
  int line, place;                    // Of this thread's first element.
  Vector<T, 4> values[THREAD_LINES];  // Zero outside the matrix.

  __device__ Patch(const Repack<T>& job, unsigned index) : job(job) {
    const Matrix<T>& source = job.source;
    const unsigned across = cdiv(source.inner, PATCH_WIDTH);
    line = index / across * PATCH_LINES + threadIdx.x / 32 * THREAD_LINES;
    place = index % across * PATCH_WIDTH + threadIdx.x % 32 * 4;
    await_previous_kernel();
    const T* from = source.at(line, place);
    if (source.vector_bytes >= 4 * sizeof(T) && place + 4 <= source.inner) {
#pragma unroll
      for (int y = 0; y < THREAD_LINES; ++y, from += source.outer_stride) {
        values[y] = {};
        if (has(y)) values[y] = *reinterpret_cast<const Vector<T, 4>*>(from);
      }
    } else {
#pragma unroll
      for (int y = 0; y < THREAD_LINES; ++y, from += source.outer_stride) {
        for (int x = 0; x < 4; ++x) {
          values[y].at[x] = has(y, x) ? from[x * source.inner_stride] : T{};
        }
      }
    }
  }

  __device__ bool has(int y, int x = 0) const {
    return line + y < job.source.outer && place + x < job.source.inner;
  }

  template <class Half>
  __device__ void store(int plane, int y, const Vector<Half, 4>& four) const {
    const long long lines = (long long)plane * job.source.outer + line + y;
    if (has(y)) *reinterpret_cast<Vector<Half, 4>*>(job.target + lines * job.pitch + place) = four;
  }
};
