// A tutorial kernel as it is usually written. It needs no header.
//     pytest --gpu-bench --gpu-kernel=examples/plain.cu
__global__ void sgemm(int M, int N, int K, float alpha, const float *A, const float *B,
                      float beta, float *C) {
    const int column = blockIdx.x * blockDim.x + threadIdx.x;
    const int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= M || column >= N) return;
    float sum = 0;
    for (int l = 0; l < K; l++) sum += A[row * K + l] * B[l * N + column];
    C[row * N + column] = alpha * sum + beta * C[row * N + column];
}
