"""The driver's copy: the most bytes per second that a transpose, an add or an init can hope for."""

# gpumm: op = copy
# gpumm: dtype = float32, int32, float16, bfloat16, float64
# gpumm: layout = nn, col

import pyopencl as cl
from pyopencl.array import Array


def copy(a: Array, out: Array) -> None:
    assert out.queue
    cl.enqueue_copy(out.queue, out.base_data, a.base_data, byte_count=a.nbytes)
