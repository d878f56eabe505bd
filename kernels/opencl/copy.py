"""The driver's copy: the most bytes per second that a transpose, an add or an init can hope for."""

# gpumm: op = copy
# gpumm: dtype = float32, int32, float16, bfloat16, float64
# gpumm: layout = nn, col

from typing import cast

import pyopencl as cl
from pyopencl.array import Array


def copy(a: Array, out: Array) -> None:
    assert out.queue
    target, source = cast(cl.Buffer, out.data), cast(cl.Buffer, a.data)
    cl.enqueue_copy(out.queue, target, source, byte_count=a.nbytes)
