"""The driver's copy: the most bytes per second that a transpose, an add or an init can hope for."""

# gpumm: op = copy
# gpumm: dtype = float32, int32, float16, bfloat16, float64
# gpumm: layout = nn, col

import cupy


def copy(a: cupy.ndarray, out: cupy.ndarray) -> None:
    out.data.copy_from_device_async(a.data, a.nbytes, cupy.cuda.get_current_stream())
