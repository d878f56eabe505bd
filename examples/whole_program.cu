// A program with its own main, which is left alone: only the kernel is run. It needs nvcc.
// One size means square problems, so other shapes skip.
//     pytest --gpu-bench --gpu-kernel=examples/whole_program.cu
#include <stdio.h>

__global__ void MatrixMul(float *M, float *N, float *P, int width) {
    const int column = blockIdx.x * blockDim.x + threadIdx.x;
    const int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= width || column >= width) return;
    float sum = 0;
    for (int l = 0; l < width; l++) sum += M[row * width + l] * N[l * width + column];
    P[row * width + column] = sum;
}

int main() {
    float *matrices;
    cudaMalloc(&matrices, 3 * 256 * sizeof(float));
    MatrixMul<<<1, dim3(16, 16)>>>(matrices, matrices + 256, matrices + 512, 16);
    printf("%s\n", cudaGetErrorString(cudaDeviceSynchronize()));
}
