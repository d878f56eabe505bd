// One thread per element. Limited by memory latency.
// gpumm: op = add
// gpumm: dtype = float32, int32
// gpumm: block = 16, 16
// gpumm: grid = cdiv(n, 16), cdiv(m, 16)

#include "../cuda/add_naive.cu"
