"""Transpose B, then let one work item for each row of C take products of two contiguous rows.

That is the cure for the triple loop on a CPU. A GPU is left nearly idle by only m work items.
"""

# gpumm: dtype = float32
# gpumm: layout = nn

from pathlib import Path

import numpy as np
from pyopencl.array import Array

from pytest_gpumm.backends.opencl_launch import function, workspace

SOURCE = Path(__file__).with_name("transposed.cl")
ELEMENTS_PER_GROUP = 256
ROWS_PER_GROUP = 4  # Small groups spread the few work items over every compute unit.


def matmul(a: Array, b: Array, out: Array) -> None:
    (m, k), n, queue = a.shape, b.shape[1], out.queue
    assert queue is not None
    bt = workspace(queue, b.nbytes)
    transpose = function(queue, SOURCE, "transpose")
    multiply_rows = function(queue, SOURCE, "multiply_rows")

    groups = -(-b.size // ELEMENTS_PER_GROUP)
    transpose((groups,), (ELEMENTS_PER_GROUP,), b.data, bt, *map(np.int32, (k, n)))
    groups = -(-m // ROWS_PER_GROUP)
    multiply_rows((groups,), (ROWS_PER_GROUP,), a.data, bt, out.data, *map(np.int32, (m, n, k)))
