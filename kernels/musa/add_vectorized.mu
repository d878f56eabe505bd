// Four values per instruction. Limited by memory bandwidth.
// gpumm: op = add
// gpumm: dtype = float32, int32
// gpumm: block = 256
// gpumm: grid = cdiv(m * n, 4 * 256)

#include "../cuda/add_vectorized.cu"
