// The arguments that _problem.py packs, and the order in which blocks take the tiles of C.
#pragma once
#include "elements.cuh"

__device__ constexpr int cdiv(int x, int y) { return (x + y - 1) / y; }

// An operand as it lies in memory: `outer` lines of `inner` elements. It is "k-major" if the
// lines run along k. Kernels see B as n x k, so that both operands are rows by k.
template <class T>
struct Matrix {
  const T* data;
  long long outer_stride, inner_stride;
  int outer, inner;
  int vector_bytes;  // The widest load that every line allows.

  __device__ const T* at(int line, int place) const {
    return data + line * outer_stride + place * inner_stride;
  }
};

// C, or with k cut into slices, one float32 copy of C for each slice.
template <class T>
struct Output {
  T* c;
  float* partials;  // Null if there is one slice.
  long long slice_stride;
  int row_stride, column_stride;

  __device__ long long offset(int row, int column) const {
    return (long long)row * row_stride + (long long)column * column_stride;
  }

  __device__ Output<float> slice(int index) const {
    return {partials + index * slice_stride, nullptr, 0, row_stride, column_stride};
  }
};

struct Tile {
  int row, column;
  int slice, first_step, steps;  // A step is BK terms of the sum.
};

struct Work {
  int m, n, k;
  int slices, steps_per_slice;
};

// Tiles are numbered down the columns of one band of rows after another. So the blocks that run
// together cover a near square of C, whose operands stay in L2.
template <int BM, int BN, int BK>
struct Schedule {
  static constexpr unsigned BAND = 2048 / BM;
  const Work work;
  const unsigned down = cdiv(work.m, BM), across = cdiv(work.n, BN);
  const unsigned count = down * across * work.slices;

  __device__ Tile operator[](unsigned index) const {
    const unsigned slice = index / (down * across), in_slice = index % (down * across);
    const unsigned band = in_slice / (BAND * across), in_band = in_slice % (BAND * across);
    const unsigned height = min(BAND, down - band * BAND);
    const int row = band * BAND + in_band % height, column = in_band / height;
    const int first_step = slice * work.steps_per_slice;
    const int steps = min(work.steps_per_slice, cdiv(work.k, BK) - first_step);
    return {row * BM, column * BN, int(slice), first_step, steps};
  }
};
