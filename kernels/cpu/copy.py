"""A plain copy: the most bytes per second that a transpose, an add or an init can hope for."""

# gpumm: op = copy
# gpumm: dtype = float32, int32, float16, bfloat16, float64
# gpumm: layout = nn, col

import numpy as np


def copy(a: np.ndarray, out: np.ndarray) -> None:
    np.copyto(out, a)
