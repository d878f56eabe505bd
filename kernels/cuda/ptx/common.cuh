// PTX that every architecture can use; where an instruction is missing, its plain equivalent.
#pragma once
#include "elements.cuh"

__device__ inline unsigned shared_address(const void* pointer) {
  return unsigned(__cvta_generic_to_shared(pointer));
}

__device__ inline unsigned dynamic_shared_bytes() {
  unsigned bytes;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
  return bytes;
}

// A barrier for the first THREADS threads of a block, which may have others, or for any one warp.
template <int THREADS>
__device__ void sync_threads() {
  if constexpr (THREADS == 32) __syncwarp();
  else asm volatile("bar.sync 0, %0;" :: "n"(THREADS) : "memory");
}

// The same, and whether `holds` is true in all of them.
template <int THREADS>
__device__ bool all_threads(bool holds) {
  if constexpr (THREADS == 32) return __syncwarp(), __all_sync(~0u, holds);
  int all;
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %1, 0; bar.red.and.pred p, 0, %2, p;"
               "  selp.b32 %0, 1, 0, p; }" : "=r"(all) : "r"(int(holds)), "n"(THREADS) : "memory");
  return all;
}

// On sm_90 our launches may start while the stream's previous kernel still runs, which hides the
// launch latency. So every kernel calls this before it touches global memory.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// The same, but only once `ready`, which is never INT_MIN, has been worked out. The assembler
// would otherwise put the wait first, and leave that arithmetic until after it.
__device__ inline void await_previous_kernel(int ready) {
#if __CUDA_ARCH__ >= 900
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0x80000000; @p griddepcontrol.wait;"
               "  @p griddepcontrol.launch_dependents; }" :: "r"(ready) : "memory");
#endif
}

// A small number that is ready only once the whole address is.
__device__ inline int upper_half(const void* address) {
  return reinterpret_cast<long long>(address) >> 32;
}

// Weights that nobody else on the multiprocessor wants, or zeros if they are not `present`. They
// displace nothing from L1, nor from L2 if they are so many that they STREAM through it. L2 reads
// the whole cache line, since another load will ask for the rest.
template <bool STREAM, int WORDS = 4>
__device__ Vector<unsigned, WORDS> load_once(const void* source, bool present = true) {
  using Words = Vector<unsigned, WORDS>;
  static_assert(WORDS == 2 || WORDS == 4);
  unsigned w[4] = {};
#define LOAD(HOW, TARGETS)                                                                      \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global." HOW TARGETS ", [%4]; }"    \
               : "+r"(w[0]), "+r"(w[1]), "+r"(w[2]), "+r"(w[3]) : "l"(source), "r"(int(present)))
#define LOAD_WORDS(HOW)                                                \
  if constexpr (WORDS == 2) LOAD(HOW, ".L2::128B.v2.u32 {%0, %1}");    \
  else LOAD(HOW, ".L2::128B.v4.u32 {%0, %1, %2, %3}")
  if constexpr (__CUDA_ARCH__ < 750) return present ? *static_cast<const Words*>(source) : Words{};
  else if constexpr (STREAM) { LOAD_WORDS("cs"); }
  else { LOAD_WORDS("L1::no_allocate"); }
#undef LOAD_WORDS
#undef LOAD
  Words words;
  for (int i = 0; i < WORDS; ++i) words.at[i] = w[i];
  return words;
}

// Starts to copy a Vector to shared memory. If it is not `present`, zeros are written instead.
template <class V>
__device__ void copy_async(V* target, const V* source, bool present) {
#define COPY(HOW)                                                                              \
  asm volatile("{ .reg .pred absent; setp.eq.b32 absent, %2, 0;"                               \
               "  cp.async." HOW " [%0], [%1], %3, absent; }"                                  \
               :: "r"(shared_address(target)), "l"(source), "r"(int(present)), "n"(sizeof(V)))
  if constexpr (__CUDA_ARCH__ < 800 || sizeof(V) < 4) {
    __builtin_assume(__isGlobal(source));  // So that loads may overtake the stores before them.
    *target = present ? *source : V{};
  } else if constexpr (sizeof(V) == 16) {
    COPY("cg.shared.global.L2::128B");
  } else {
    COPY("ca.shared.global");
  }
#undef COPY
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
