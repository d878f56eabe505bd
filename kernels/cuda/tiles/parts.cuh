// A float32 as a sum of narrower numbers that have its exponents, and so need no scale.
#pragma once

constexpr float LIFT = 0x1p24f;  // Makes every part of even the least float32 a normal number.

// `high` is x rounded to TF32's 11 bits, in Veltkamp's way, and `low` is the rest. Both are lifted.
__device__ inline void split_tf32(float x, float& high, float& low) {
  high = fmaf(x, -8192 * LIFT, __fmul_rn(x, 8193 * LIFT));
  low = fmaf(x, LIFT, -high);
}

// Undoes the lift of both factors. False if a sum is not finite: the parts of an Inf are NaN, and
// lifted sums overflow from 2^80 on.
template <int COUNT>
__device__ bool lower(float (&sums)[COUNT]) {
  float zero = 0;  // Only a finite number times 0 leaves it so.
#pragma unroll
  for (float& sum : sums) zero = fmaf(sum, 0, zero), sum *= 1 / (LIFT * LIFT);
  return zero == 0;
}
