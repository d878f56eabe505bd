// The little of MUSA's runtime that the tests use, in terms of CUDA's.
#pragma once

#define musaError_t cudaError_t
#define musaStream_t cudaStream_t
#define musaSuccess cudaSuccess
#define musaGetLastError cudaGetLastError
#define musaGetErrorString cudaGetErrorString
