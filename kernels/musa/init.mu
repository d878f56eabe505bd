// One thread per element, in 8 x 8 blocks. Limited by the rate at which blocks start.
// gpumm: op = init
// gpumm: dtype = float32, int32
// gpumm: block = 8, 8
// gpumm: grid = cdiv(n, 8), cdiv(m, 8)

#include "../cuda/init.cu"
