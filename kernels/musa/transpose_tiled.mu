// Tiles are turned round in shared memory. Limited by memory bandwidth.
// gpumm: op = transpose
// gpumm: dtype = float32, int32
// gpumm: define = TILE=32
// gpumm: define = ROWS=4
// gpumm: block = TILE, ROWS
// gpumm: grid = cdiv(m, TILE), cdiv(n, TILE)

#include "../cuda/transpose_tiled.cu"
