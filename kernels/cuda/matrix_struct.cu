// The naive kernel, with each matrix passed by value as a struct that knows its own size.
// Limited, like it, by the cache: two loads for each multiply-add.
// gpumm: dtype = float32
// gpumm: block = 16, 16
// gpumm: grid = cdiv(n, 16), cdiv(m, 16)

struct Matrix {
    int width, height;
    float *elements;
};

__device__ float &at(Matrix matrix, size_t row, size_t col) {
    return matrix.elements[row * matrix.width + col];
}

extern "C" __global__ void matrix_struct(Matrix a, Matrix b, Matrix c) {
    const size_t row = blockIdx.y * blockDim.y + threadIdx.y;
    const size_t col = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= c.height || col >= c.width) return;

    float sum = 0;
    for (int i = 0; i < a.width; i++) sum += at(a, row, i) * at(b, i, col);
    at(c, row, col) = sum;
}
