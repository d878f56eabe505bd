"""pytest --gpu-bench --gpu-kernel=examples/with_pyopencl.py"""

# gpumm: layout = nn

from functools import cache

import numpy as np
import pyopencl as cl

SOURCE = """
__kernel void matmul(__global const float *a, __global const float *b, __global float *c, int k) {
    const size_t column = get_global_id(0), row = get_global_id(1), n = get_global_size(0);
    float sum = 0;
    for (int l = 0; l < k; l++) sum += a[row * k + l] * b[l * n + column];
    c[row * n + column] = sum;
}
"""


@cache
def _kernel(context):
    return cl.Program(context, SOURCE).build().matmul


def matmul(a, b, out):
    """Work goes to the arrays' own queue, which is the one that is timed."""
    k = np.int32(a.shape[1])
    _kernel(out.context)(out.queue, out.shape[::-1], None, a.data, b.data, out.data, k)
