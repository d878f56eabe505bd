// PTX of sm_90a: transaction barriers, the tensor memory accelerator (TMA) and warpgroup MMA.
// Shared memory is named by its 32-bit address throughout.
#pragma once
#include "ptx.cuh"

// True in one lane of the warp, always the same. Unlike with `lane == 0` the compiler knows that,
// and issues TMA instructions without a loop over the lanes.
__device__ inline bool elected() {
  unsigned chosen;
  asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.b32 %0, 1, 0, p; }" : "=r"(chosen));
  return chosen;
}

// Barriers. A phase ends when enough threads have arrived and all the expected bytes have landed.

__device__ inline void barrier_init(unsigned barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(barrier), "r"(arrivals) : "memory");
}

__device__ inline void barrier_expect(unsigned barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               :: "r"(barrier), "r"(bytes) : "memory");
}

__device__ inline void barrier_arrive(unsigned barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(barrier) : "memory");
}

// Arrives at the barrier of the same address in block `rank` of the cluster.
__device__ inline void barrier_arrive(unsigned barrier, unsigned rank) {
  asm volatile("{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
               "  mbarrier.arrive.shared::cluster.b64 _, [remote]; }"
               :: "r"(barrier), "r"(rank) : "memory");
}

__device__ inline void barrier_wait(unsigned barrier, unsigned parity) {
  asm volatile("{ .reg .pred done; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
               "  @!done bra AGAIN; }"
               :: "r"(barrier), "r"(parity) : "memory");
}

// Makes newly initialized barriers visible to TMA and to every thread of the cluster.
template <int CLUSTER>
__device__ void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  __syncthreads();
  if constexpr (CLUSTER > 1) {
    asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;"
                 ::: "memory");
  }
}

// TMA. It copies one box of a tensor, reads zeros outside the tensor and writes nothing there.

struct alignas(64) TensorMap {
  char opaque[128];
};

__device__ inline void prefetch(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" :: "l"(&map) : "memory");
}

__device__ inline void prefetch(const void* global) {
  asm volatile("prefetch.global.L1 [%0];" :: "l"(global));
}

// With SHARERS > 1 the box lands, and counts on the barrier, in every block of the cluster.
template <int SHARERS>
__device__ void load_box(unsigned target, unsigned barrier, const TensorMap& map, int place,
                         int line, int plane) {
#define LOAD_BOX "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
  if constexpr (SHARERS > 1) {
    asm volatile(LOAD_BOX ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;"
                 :: "r"(target), "l"(&map), "r"(place), "r"(line), "r"(plane), "r"(barrier),
                    "h"((unsigned short)((1 << SHARERS) - 1)) : "memory");
  } else {
    asm volatile(LOAD_BOX " [%0], [%1, {%2, %3, %4}], [%5];"
                 :: "r"(target), "l"(&map), "r"(place), "r"(line), "r"(plane), "r"(barrier)
                 : "memory");
  }
#undef LOAD_BOX
}

__device__ inline void store_box(const TensorMap& map, unsigned source, int place, int line) {
  asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%2, %3, %4}], [%1];"
               "cp.async.bulk.commit_group;"
               :: "l"(&map), "r"(source), "r"(place), "r"(line), "r"(0) : "memory");
}

// Waits until this thread's stores, but for the newest PENDING, have left shared memory.
template <int PENDING>
__device__ void await_stored_boxes() {
  asm volatile("cp.async.bulk.wait_group.read %0;" :: "n"(PENDING) : "memory");
}

__device__ inline void publish_to_tma() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Writes four 8 x 8 blocks of 16-bit elements. Lane 8i + j gives the address of block i's row j.
__device__ inline void store_blocks(unsigned address, const unsigned* blocks) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
               :: "r"(address), "r"(blocks[0]), "r"(blocks[1]), "r"(blocks[2]), "r"(blocks[3])
               : "memory");
}

__device__ inline unsigned load_shared(unsigned address) {
  unsigned word;
  asm volatile("ld.shared.b32 %0, [%1];" : "=r"(word) : "r"(address) : "memory");
  return word;
}

// Warpgroups: four warps that issue matrix instructions together.

template <int COUNT>
__device__ void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(COUNT));
}

template <int COUNT>
__device__ void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(COUNT));
}

__device__ inline void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__device__ inline void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for all the committed groups but the newest PENDING.
template <int PENDING>
__device__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(PENDING) : "memory");
}

// The compiler does not know that wgmma is asynchronous. This keeps reads of `sums` below a wait.
template <int COUNT>
__device__ void pin(float (&sums)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; ++i) asm volatile("" : "+f"(sums[i]) :: "memory");
}

// wgmma names each of its sums, so its text is spelt out for every width.
#define NAMES_8 "%0, %1, %2, %3, %4, %5, %6, %7"
#define NAMES_16 NAMES_8 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define NAMES_32 NAMES_16 \
  ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_48 NAMES_32 \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define NAMES_64 NAMES_48 \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define NAMES_80 NAMES_64 \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79"
#define NAMES_96 NAMES_80 \
  ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define NAMES_112 NAMES_96 ", %96, %97, %98, %99, %100, %101, %102, %103, " \
  "%104, %105, %106, %107, %108, %109, %110, %111"
#define NAMES_128 NAMES_112 ", %112, %113, %114, %115, %116, %117, %118, %119, " \
  "%120, %121, %122, %123, %124, %125, %126, %127"
#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SUMS_8(i) SUMS_4(i), SUMS_4(i + 4)
#define SUMS_16(i) SUMS_8(i), SUMS_8(i + 8)
#define SUMS_32(i) SUMS_16(i), SUMS_16(i + 16)
#define SUMS_48(i) SUMS_32(i), SUMS_16(i + 32)
#define SUMS_64(i) SUMS_48(i), SUMS_16(i + 48)
#define SUMS_80(i) SUMS_64(i), SUMS_16(i + 64)
#define SUMS_96(i) SUMS_80(i), SUMS_16(i + 80)
#define SUMS_112(i) SUMS_96(i), SUMS_16(i + 96)
#define SUMS_128(i) SUMS_112(i), SUMS_16(i + 112)
#define WGMMA_OF(TYPE, N, COUNT, A, B, ADD, FLIP_A, FLIP_B)                                     \
  asm volatile("{ .reg .pred add; setp.ne.b32 add, %" #ADD ", 0;"                               \
               "  wgmma.mma_async.sync.aligned.m64n" #N "k16.f32." TYPE "." TYPE                \
               "  {" NAMES_##COUNT "}, %" #A ", %" #B ", add, 1, 1, %" #FLIP_A ", %" #FLIP_B "; }" \
               : SUMS_##COUNT(0)                                                                \
               : "l"(a), "l"(b), "r"(int(add)), "n"(int(!A_K_MAJOR)), "n"(int(!B_K_MAJOR)))
#define WGMMA(N, COUNT, ...)                                                                    \
  template <class T, bool A_K_MAJOR, bool B_K_MAJOR>                                            \
  __device__ void wgmma(float (&sums)[COUNT], Descriptor a, Descriptor b, bool add) {           \
    if constexpr (IS_BFLOAT<T>) WGMMA_OF("bf16", N, COUNT, __VA_ARGS__);                        \
    else WGMMA_OF("f16", N, COUNT, __VA_ARGS__);                                                \
  }

using Descriptor = unsigned long long;  // Where an operand lies in shared memory, and how.

// sums (64 x N) = a (64 x 16) * b (16 x N), plus the old sums if `add`. A warp has 16 rows. In
// them, sums[4j + e] is at row lane / 4 + 8 (e / 2) and column 8j + 2 (lane % 4) + e % 2.
WGMMA(16, 8, 8, 9, 10, 11, 12)
WGMMA(32, 16, 16, 17, 18, 19, 20)
WGMMA(64, 32, 32, 33, 34, 35, 36)
WGMMA(96, 48, 48, 49, 50, 51, 52)
WGMMA(128, 64, 64, 65, 66, 67, 68)
WGMMA(160, 80, 80, 81, 82, 83, 84)
WGMMA(192, 96, 96, 97, 98, 99, 100)
WGMMA(256, 128, 128, 129, 130, 131, 132)
