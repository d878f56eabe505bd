"""pytest --gpu-bench --gpu-kernel=examples/with_cupy.py"""

# gpumm: dtype = float32, float64

import cupy


def matmul(a, b, out):
    cupy.matmul(a, b, out=out)
