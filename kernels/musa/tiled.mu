// Square tiles of A and B in shared memory. Limited by shared-memory bandwidth.
// gpumm: dtype = float32
// gpumm: define = TILE=32
// gpumm: block = TILE, TILE
// gpumm: grid = cdiv(n, TILE), cdiv(m, TILE)

#include "../cuda/tiled.cu"
