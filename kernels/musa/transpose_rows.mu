// One thread per row. Limited by having only m threads.
// gpumm: op = transpose
// gpumm: dtype = float32, int32
// gpumm: block = 32
// gpumm: grid = cdiv(m, 32)

#include "../cuda/transpose_rows.cu"
