// Rows do not matter to a sum, so the matrices are taken as flat arrays, and each work item moves
// four values with one instruction. Limited, like a plain copy, by memory bandwidth.
// gpumm: op = add
// gpumm: dtype = float32, int32
// gpumm: block = 256
// gpumm: grid = cdiv(m * n, 4 * 256)

// float4 or int4. The second macro lets DTYPE expand before it is pasted.
#define PASTE_4(type) type##4
#define VECTOR_OF(type) PASTE_4(type)
typedef VECTOR_OF(DTYPE) Quad;

__kernel void add_vectorized(__global const DTYPE *a, __global const DTYPE *b, __global DTYPE *c,
                             int m, int n) {
    const size_t size = (size_t)m * n, first = 4 * get_global_id(0);
    const bool aligned = ((size_t)a | (size_t)b | (size_t)c) % sizeof(Quad) == 0;

    if (aligned && first + 4 <= size) {
        const Quad p = *(__global const Quad *)(a + first), q = *(__global const Quad *)(b + first);
        *(__global Quad *)(c + first) = p + q;
    } else {
        for (size_t i = first; i < first + 4 && i < size; i++) c[i] = a[i] + b[i];
    }
}
