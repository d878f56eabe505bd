// The element types, named as NumPy names them. They stand in for cuda_fp16.h and cuda_bf16.h,
// which take longer to compile than the kernels do.
#pragma once

using float32 = float;
struct float16 { unsigned short bits; };
struct bfloat16 { unsigned short bits; };
struct float8_e4m3fn { unsigned char bits; };
struct float8_e5m2 { unsigned char bits; };

template <class T> constexpr bool IS_BFLOAT = false;
template <> constexpr bool IS_BFLOAT<bfloat16> = true;
template <class T> constexpr bool IS_E4M3 = false;
template <> constexpr bool IS_E4M3<float8_e4m3fn> = true;

// N neighbours that move in one instruction.
template <class T, int N>
struct alignas(N * sizeof(T)) Vector {
  T at[N];
};

__device__ inline float widen(float x) { return x; }
__device__ inline float widen(bfloat16 x) { return __uint_as_float(unsigned(x.bits) << 16); }
__device__ inline float widen(float16 x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}

// Rounds to nearest, ties to even.
template <class T> __device__ T narrow(float x);

template <> __device__ inline float narrow(float x) { return x; }

template <> __device__ inline float16 narrow(float x) {
  float16 y;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y.bits) : "f"(x));
  return y;
}

template <> __device__ inline bfloat16 narrow(float x) {
  bfloat16 y;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y.bits) : "f"(x));
#else
  const unsigned bits = __float_as_uint(x);
  y.bits = x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
  return y;
}

// The pair of the first elements of two pairs, or of their `second` ones.
__device__ inline unsigned pair_of(unsigned x, unsigned y, bool second) {
  return __byte_perm(x, y, second ? 0x7632 : 0x5410);
}

// The products of two pairs of 16-bit elements, from sm_90 on.
template <class T>
__device__ unsigned multiply_pairs(unsigned x, unsigned y) {
  if constexpr (IS_BFLOAT<T>) asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(x) : "r"(y));
  else asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(x) : "r"(y));
  return x;
}

// Two 16-bit elements in one register, from sm_80 on.
template <class T>
__device__ unsigned narrow_pair(float first, float second) {
  unsigned pair;
  if constexpr (IS_BFLOAT<T>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  }
  return pair;
}
