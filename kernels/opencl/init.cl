// Each work item finds its row and column from its place in the range, and writes their sum.
// Limited by the rate at which such small work groups can be started.
// gpumm: op = init
// gpumm: dtype = float32, int32
// gpumm: block = 8, 8
// gpumm: grid = cdiv(n, 8), cdiv(m, 8)

__kernel void init(__global DTYPE *c, int m, int n) {
    const size_t row = get_global_id(1), col = get_global_id(0);
    if (row < m && col < n) c[row * n + col] = row + col;
}
