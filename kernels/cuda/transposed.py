"""Transpose B, then let one thread for each row of C take products of two contiguous rows.

That is the cure for the triple loop on a CPU. A GPU is left nearly idle by only m threads.
"""

# gpumm: dtype = float32
# gpumm: layout = nn

from pathlib import Path

import cupy
import numpy as np

from pytest_gpumm.backends.cuda_launch import function

SOURCE = Path(__file__).with_name("transposed.cu")
ELEMENTS_PER_BLOCK = 256
ROWS_PER_BLOCK = 4  # Small blocks spread the few threads over every multiprocessor.


def matmul(a: cupy.ndarray, b: cupy.ndarray, out: cupy.ndarray) -> None:
    (m, k), n = a.shape, b.shape[1]
    bt = cupy.empty((n, k), b.dtype)
    function(SOURCE, "transpose")(
        (-(-b.size // ELEMENTS_PER_BLOCK),), (ELEMENTS_PER_BLOCK,), b, bt, *map(np.int32, (k, n))
    )
    function(SOURCE, "multiply_rows")(
        (-(-m // ROWS_PER_BLOCK),), (ROWS_PER_BLOCK,), a, bt, out, *map(np.int32, (m, n, k))
    )
