// 8 x 8 elements of C in each thread's registers. Limited by the wait for each tile.
// gpumm: dtype = float32
// gpumm: block = 16, 16
// gpumm: grid = cdiv(n, 128), cdiv(m, 128)

#include "../cuda/register_tiled.cu"
