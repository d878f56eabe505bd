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
#define NAMES_4 "%0, %1, %2, %3"
#define NAMES_8 NAMES_4 ", %4, %5, %6, %7"
#define NAMES_12 NAMES_8 ", %8, %9, %10, %11"
#define NAMES_16 NAMES_12 ", %12, %13, %14, %15"
#define NAMES_20 NAMES_16 ", %16, %17, %18, %19"
#define NAMES_24 NAMES_20 ", %20, %21, %22, %23"
#define NAMES_28 NAMES_24 ", %24, %25, %26, %27"
#define NAMES_32 NAMES_28 ", %28, %29, %30, %31"
#define NAMES_36 NAMES_32 ", %32, %33, %34, %35"
#define NAMES_40 NAMES_36 ", %36, %37, %38, %39"
#define NAMES_44 NAMES_40 ", %40, %41, %42, %43"
#define NAMES_48 NAMES_44 ", %44, %45, %46, %47"
#define NAMES_52 NAMES_48 ", %48, %49, %50, %51"
#define NAMES_56 NAMES_52 ", %52, %53, %54, %55"
#define NAMES_60 NAMES_56 ", %56, %57, %58, %59"
#define NAMES_64 NAMES_60 ", %60, %61, %62, %63"
#define NAMES_68 NAMES_64 ", %64, %65, %66, %67"
#define NAMES_72 NAMES_68 ", %68, %69, %70, %71"
#define NAMES_76 NAMES_72 ", %72, %73, %74, %75"
#define NAMES_80 NAMES_76 ", %76, %77, %78, %79"
#define NAMES_84 NAMES_80 ", %80, %81, %82, %83"
#define NAMES_88 NAMES_84 ", %84, %85, %86, %87"
#define NAMES_92 NAMES_88 ", %88, %89, %90, %91"
#define NAMES_96 NAMES_92 ", %92, %93, %94, %95"
#define NAMES_100 NAMES_96 ", %96, %97, %98, %99"
#define NAMES_104 NAMES_100 ", %100, %101, %102, %103"
#define NAMES_108 NAMES_104 ", %104, %105, %106, %107"
#define NAMES_112 NAMES_108 ", %108, %109, %110, %111"
#define NAMES_116 NAMES_112 ", %112, %113, %114, %115"
#define NAMES_120 NAMES_116 ", %116, %117, %118, %119"
#define NAMES_124 NAMES_120 ", %120, %121, %122, %123"
#define NAMES_128 NAMES_124 ", %124, %125, %126, %127"
#define FOUR(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SUMS_4 FOUR(0)
#define SUMS_8 SUMS_4, FOUR(4)
#define SUMS_12 SUMS_8, FOUR(8)
#define SUMS_16 SUMS_12, FOUR(12)
#define SUMS_20 SUMS_16, FOUR(16)
#define SUMS_24 SUMS_20, FOUR(20)
#define SUMS_28 SUMS_24, FOUR(24)
#define SUMS_32 SUMS_28, FOUR(28)
#define SUMS_36 SUMS_32, FOUR(32)
#define SUMS_40 SUMS_36, FOUR(36)
#define SUMS_44 SUMS_40, FOUR(40)
#define SUMS_48 SUMS_44, FOUR(44)
#define SUMS_52 SUMS_48, FOUR(48)
#define SUMS_56 SUMS_52, FOUR(52)
#define SUMS_60 SUMS_56, FOUR(56)
#define SUMS_64 SUMS_60, FOUR(60)
#define SUMS_68 SUMS_64, FOUR(64)
#define SUMS_72 SUMS_68, FOUR(68)
#define SUMS_76 SUMS_72, FOUR(72)
#define SUMS_80 SUMS_76, FOUR(76)
#define SUMS_84 SUMS_80, FOUR(80)
#define SUMS_88 SUMS_84, FOUR(84)
#define SUMS_92 SUMS_88, FOUR(88)
#define SUMS_96 SUMS_92, FOUR(92)
#define SUMS_100 SUMS_96, FOUR(96)
#define SUMS_104 SUMS_100, FOUR(100)
#define SUMS_108 SUMS_104, FOUR(104)
#define SUMS_112 SUMS_108, FOUR(108)
#define SUMS_116 SUMS_112, FOUR(112)
#define SUMS_120 SUMS_116, FOUR(116)
#define SUMS_124 SUMS_120, FOUR(120)
#define SUMS_128 SUMS_124, FOUR(124)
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
WGMMA(24, 12, 12, 13, 14, 15, 16)
WGMMA(32, 16, 16, 17, 18, 19, 20)
WGMMA(40, 20, 20, 21, 22, 23, 24)
WGMMA(48, 24, 24, 25, 26, 27, 28)
WGMMA(56, 28, 28, 29, 30, 31, 32)
WGMMA(64, 32, 32, 33, 34, 35, 36)
WGMMA(72, 36, 36, 37, 38, 39, 40)
WGMMA(80, 40, 40, 41, 42, 43, 44)
WGMMA(88, 44, 44, 45, 46, 47, 48)
WGMMA(96, 48, 48, 49, 50, 51, 52)
WGMMA(104, 52, 52, 53, 54, 55, 56)
WGMMA(112, 56, 56, 57, 58, 59, 60)
WGMMA(120, 60, 60, 61, 62, 63, 64)
WGMMA(128, 64, 64, 65, 66, 67, 68)
WGMMA(136, 68, 68, 69, 70, 71, 72)
WGMMA(144, 72, 72, 73, 74, 75, 76)
WGMMA(152, 76, 76, 77, 78, 79, 80)
WGMMA(160, 80, 80, 81, 82, 83, 84)
WGMMA(168, 84, 84, 85, 86, 87, 88)
WGMMA(176, 88, 88, 89, 90, 91, 92)
WGMMA(184, 92, 92, 93, 94, 95, 96)
WGMMA(192, 96, 96, 97, 98, 99, 100)
WGMMA(200, 100, 100, 101, 102, 103, 104)
WGMMA(208, 104, 104, 105, 106, 107, 108)
WGMMA(216, 108, 108, 109, 110, 111, 112)
WGMMA(224, 112, 112, 113, 114, 115, 116)
WGMMA(232, 116, 116, 117, 118, 119, 120)
WGMMA(240, 120, 120, 121, 122, 123, 124)
WGMMA(248, 124, 124, 125, 126, 127, 128)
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
