// A float32 as a sum of narrower numbers that have its exponents, and so need no scale.
#pragma once

constexpr float LIFT = 0x1p24f;  // Makes every part of even the least float32 a normal number.

// Into two lifted TF32 numbers, by Veltkamp's way to round to 11 bits.
__device__ inline void split_tf32(float x, float& high, float& low) {
  high = fmaf(x, -8192 * LIFT, __fmul_rn(x, 8193 * LIFT));
  low = fmaf(x, LIFT, -high);
}

// Undoes the lift of both factors. False if a sum is not finite: the parts of an Inf are NaN, and
// lifted sums overflow early.
template <int COUNT>
__device__ bool lower(float (&sums)[COUNT]) {
  float zero = 0;
#pragma unroll
  for (float& sum : sums) zero = fmaf(sum, 0, zero), sum *= 1 / (LIFT * LIFT);
  return zero == 0;
}
