// PTX that every architecture can use; where an instruction is missing, its plain equivalent.
#pragma once
#include "elements.cuh"

__device__ inline unsigned shared_address(const void* pointer) {
  return unsigned(__cvta_generic_to_shared(pointer));
}

// On sm_90 our launches may start while the stream's previous kernel still runs, which hides the
// launch latency. So every kernel calls this before it touches global memory.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Starts to copy N elements to shared memory: the first `valid` from `source`, then zeros.
template <int N, class T>
__device__ void copy_async(T* target, const T* source, int valid) {
  constexpr int BYTES = N * sizeof(T);
  constexpr bool HAS_INSTRUCTION = __CUDA_ARCH__ >= 800 && BYTES >= 4;
  if constexpr (HAS_INSTRUCTION && BYTES == 16) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;"
                 :: "r"(shared_address(target)), "l"(source), "r"(valid * int(sizeof(T))));
  } else if constexpr (HAS_INSTRUCTION) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;"
                 :: "r"(shared_address(target)), "l"(source), "r"(valid * int(sizeof(T))),
                    "n"(BYTES));
  } else {
    __builtin_assume(__isGlobal(source));  // So that loads may overtake the stores before them.
    Vector<T, N> values;
    for (int i = 0; i < N; ++i) values.at[i] = i < valid ? source[i] : T{};
    *reinterpret_cast<Vector<T, N>*>(target) = values;
  }
}

__device__ inline void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all of this thread's committed groups of copies but the newest PENDING.
template <int PENDING>
__device__ void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" :: "n"(PENDING) : "memory");
#endif
}
