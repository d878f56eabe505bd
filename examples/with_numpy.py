"""pytest --gpu-bench --gpu-kernel=examples/with_numpy.py"""

import numpy as np


def matmul(a, b):
    return np.einsum("ik,kj->ij", a, b)
