// One thread per element of C, in 32 x 32 blocks. Limited by the cache.
// gpumm: dtype = float32, float64, int32
// gpumm: block = 32, 32
// gpumm: grid = cdiv(n, 32), cdiv(m, 32)

#include "../cuda/naive.cu"
