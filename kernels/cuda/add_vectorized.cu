// Rows do not matter to a sum, so the matrices are taken as flat arrays, and each thread moves
// four values with one instruction. Limited, like a plain copy, by memory bandwidth.
// gpumm: op = add
// gpumm: dtype = float32, int32
// gpumm: block = 256
// gpumm: grid = cdiv(m * n, 4 * 256)

struct alignas(4 * sizeof(DTYPE)) Quad {
    DTYPE x, y, z, w;
};

extern "C" __global__ void add_vectorized(const DTYPE *a, const DTYPE *b, DTYPE *c, int m, int n) {
    const size_t size = (size_t)m * n;
    const size_t first = 4 * ((size_t)blockIdx.x * blockDim.x + threadIdx.x);
    const bool aligned = ((size_t)a | (size_t)b | (size_t)c) % sizeof(Quad) == 0;

    if (aligned && first + 4 <= size) {
        const Quad p = *(const Quad *)(a + first), q = *(const Quad *)(b + first);
        *(Quad *)(c + first) = {p.x + q.x, p.y + q.y, p.z + q.z, p.w + q.w};
    } else {
        for (size_t i = first; i < first + 4 && i < size; i++) c[i] = a[i] + b[i];
    }
}
