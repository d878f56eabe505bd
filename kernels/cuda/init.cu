// Each thread finds its row and column from its place in the grid, and writes their sum.
// Limited by the rate at which such small blocks can be started.
// gpumm: op = init
// gpumm: dtype = float32, int32
// gpumm: block = 8, 8
// gpumm: grid = cdiv(n, 8), cdiv(m, 8)

extern "C" __global__ void init(DTYPE *c, int m, int n) {
    const size_t row = blockIdx.y * blockDim.y + threadIdx.y;
    const size_t col = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < m && col < n) c[row * n + col] = row + col;
}
