// PTX of sm_90a for warpgroups: four warps that issue matrix instructions together.
#pragma once
#include "elements.cuh"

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
#define NAMES_24 NAMES_16 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define NAMES_32 NAMES_24 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_40 NAMES_32 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define NAMES_48 NAMES_40 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define NAMES_56 NAMES_48 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define NAMES_64 NAMES_56 ", %56, %57, %58, %59, %60, %61, %62, %63"
#define NAMES_72 NAMES_64 ", %64, %65, %66, %67, %68, %69, %70, %71"
#define NAMES_80 NAMES_72 ", %72, %73, %74, %75, %76, %77, %78, %79"
#define NAMES_88 NAMES_80 ", %80, %81, %82, %83, %84, %85, %86, %87"
#define NAMES_96 NAMES_88 ", %88, %89, %90, %91, %92, %93, %94, %95"
#define NAMES_104 NAMES_96 ", %96, %97, %98, %99, %100, %101, %102, %103"
#define NAMES_112 NAMES_104 ", %104, %105, %106, %107, %108, %109, %110, %111"
#define NAMES_120 NAMES_112 ", %112, %113, %114, %115, %116, %117, %118, %119"
#define NAMES_128 NAMES_120 ", %120, %121, %122, %123, %124, %125, %126, %127"
#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SUMS_8 SUMS_4(0), SUMS_4(4)
#define SUMS_16 SUMS_8, SUMS_4(8), SUMS_4(12)
#define SUMS_24 SUMS_16, SUMS_4(16), SUMS_4(20)
#define SUMS_32 SUMS_24, SUMS_4(24), SUMS_4(28)
#define SUMS_40 SUMS_32, SUMS_4(32), SUMS_4(36)
#define SUMS_48 SUMS_40, SUMS_4(40), SUMS_4(44)
#define SUMS_56 SUMS_48, SUMS_4(48), SUMS_4(52)
#define SUMS_64 SUMS_56, SUMS_4(56), SUMS_4(60)
#define SUMS_72 SUMS_64, SUMS_4(64), SUMS_4(68)
#define SUMS_80 SUMS_72, SUMS_4(72), SUMS_4(76)
#define SUMS_88 SUMS_80, SUMS_4(80), SUMS_4(84)
#define SUMS_96 SUMS_88, SUMS_4(88), SUMS_4(92)
#define SUMS_104 SUMS_96, SUMS_4(96), SUMS_4(100)
#define SUMS_112 SUMS_104, SUMS_4(104), SUMS_4(108)
#define SUMS_120 SUMS_112, SUMS_4(112), SUMS_4(116)
#define SUMS_128 SUMS_120, SUMS_4(120), SUMS_4(124)
#define WGMMA_OF(TYPE, N, COUNT, A, B, ADD, FLIP_A, FLIP_B)                                     \
  asm volatile("{ .reg .pred add; setp.ne.b32 add, %" #ADD ", 0;"                               \
               "  wgmma.mma_async.sync.aligned.m64n" #N "k16.f32." TYPE "." TYPE                \
               "  {" NAMES_##COUNT "}, %" #A ", %" #B ", add, 1, 1, %" #FLIP_A ", %" #FLIP_B "; }" \
               : SUMS_##COUNT                                                                   \
               : "l"(a), "l"(b), "r"(int(add)), "n"(int(!A_K_MAJOR)), "n"(int(!B_K_MAJOR)))
#define WGMMA_OF_BYTES(TYPE, N, COUNT, A, B, ADD, ...)                                          \
  asm volatile("{ .reg .pred add; setp.ne.b32 add, %" #ADD ", 0;"                               \
               "  wgmma.mma_async.sync.aligned.m64n" #N "k32.f32." TYPE "." TYPE                \
               "  {" NAMES_##COUNT "}, %" #A ", %" #B ", add, 1, 1; }"                          \
               : SUMS_##COUNT : "l"(a), "l"(b), "r"(int(add)))
#define WGMMA_OF_REGISTERS(TYPE, N, COUNT, A0, A1, A2, A3, B)                                   \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #N "k16.f32." TYPE "." TYPE                  \
               "  {" NAMES_##COUNT "}, {%" #A0 ", %" #A1 ", %" #A2 ", %" #A3 "}, %" #B          \
               ", 1, 1, 1, 0;"                                                                  \
               : SUMS_##COUNT : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
#define TERM(i) "r"(__float_as_uint(a[i]))
#define WGMMA_OF_TF32(N, COUNT, A0, A1, A2, A3, B, ADD)                                         \
  __device__ inline void wgmma_tf32(float (&sums)[COUNT], const float (&a)[4], Descriptor b,    \
                                    bool add) {                                                 \
    asm volatile("{ .reg .pred add; setp.ne.b32 add, %" #ADD ", 0;"                             \
                 "  wgmma.mma_async.sync.aligned.m64n" #N "k8.f32.tf32.tf32 {" NAMES_##COUNT    \
                 "}, {%" #A0 ", %" #A1 ", %" #A2 ", %" #A3 "}, %" #B ", add, 1, 1; }"           \
                 : SUMS_##COUNT : TERM(0), TERM(1), TERM(2), TERM(3), "l"(b), "r"(int(add)));   \
  }
#define WGMMA(N, COUNT, ...)                                                                    \
  template <class T, bool A_K_MAJOR, bool B_K_MAJOR>                                            \
  __device__ void wgmma(float (&sums)[COUNT], Descriptor a, Descriptor b, bool add) {           \
    if constexpr (IS_BFLOAT<T>) WGMMA_OF("bf16", N, COUNT, __VA_ARGS__);                        \
    else if constexpr (sizeof(T) == 2) WGMMA_OF("f16", N, COUNT, __VA_ARGS__);                  \
    else if constexpr (IS_E4M3<T>) WGMMA_OF_BYTES("e4m3", N, COUNT, __VA_ARGS__);               \
    else WGMMA_OF_BYTES("e5m2", N, COUNT, __VA_ARGS__);                                         \
  }                                                                                             \
  template <class T>                                                                            \
  __device__ void wgmma(float (&sums)[COUNT], const unsigned (&a)[4], Descriptor b) {           \
    if constexpr (IS_BFLOAT<T>) WGMMA_OF_REGISTERS("bf16", N, COUNT, __VA_ARGS__);              \
    else WGMMA_OF_REGISTERS("f16", N, COUNT, __VA_ARGS__);                                      \
  }

using Descriptor = unsigned long long;  // Where an operand lies in shared memory, and how.

// sums (64 x N) = a (64 x 16) * b (16 x N), plus the old sums if `add`. A warp has 16 rows. In
// them, sums[4j + e] is at row lane / 4 + 8 (e / 2) and column 8j + 2 (lane % 4) + e % 2.
// In fp8 it takes 32 terms, and both operands must be k-major. The second form always adds, and
// takes a from registers, as mma.sync does, and a k-major b.
WGMMA(16, 8, 8, 9, 10, 11, 12)
WGMMA(32, 16, 16, 17, 18, 19, 20)
WGMMA(48, 24, 24, 25, 26, 27, 28)
WGMMA(64, 32, 32, 33, 34, 35, 36)
WGMMA(80, 40, 40, 41, 42, 43, 44)
WGMMA(96, 48, 48, 49, 50, 51, 52)
WGMMA(112, 56, 56, 57, 58, 59, 60)
WGMMA(128, 64, 64, 65, 66, 67, 68)
WGMMA(144, 72, 72, 73, 74, 75, 76)
WGMMA(160, 80, 80, 81, 82, 83, 84)
WGMMA(176, 88, 88, 89, 90, 91, 92)
WGMMA(192, 96, 96, 97, 98, 99, 100)
WGMMA(208, 104, 104, 105, 106, 107, 108)
WGMMA(224, 112, 112, 113, 114, 115, 116)
WGMMA(240, 120, 120, 121, 122, 123, 124)
WGMMA(256, 128, 128, 129, 130, 131, 132)

// The same with 8 terms of TF32, a from registers and a k-major b.
WGMMA_OF_TF32(16, 8, 8, 9, 10, 11, 12, 13)
WGMMA_OF_TF32(32, 16, 16, 17, 18, 19, 20, 21)
WGMMA_OF_TF32(48, 24, 24, 25, 26, 27, 28, 29)
WGMMA_OF_TF32(64, 32, 32, 33, 34, 35, 36, 37)
WGMMA_OF_TF32(80, 40, 40, 41, 42, 43, 44, 45)
WGMMA_OF_TF32(96, 48, 48, 49, 50, 51, 52, 53)
WGMMA_OF_TF32(112, 56, 56, 57, 58, 59, 60, 61)
WGMMA_OF_TF32(128, 64, 64, 65, 66, 67, 68, 69)
