// One thread per element. Limited by its scattered writes.
// gpumm: op = transpose
// gpumm: dtype = float32, int32
// gpumm: block = 16, 16
// gpumm: grid = cdiv(n, 16), cdiv(m, 16)

#include "../cuda/transpose_naive.cu"
