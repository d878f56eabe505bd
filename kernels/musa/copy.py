"""The driver's copy: the most bytes per second that a transpose, an add or an init can hope for."""

# gpumm: op = copy
# gpumm: dtype = float32, int32, float16, bfloat16, float64
# gpumm: layout = nn, col

from pytest_gpumm.backends.musa import MusaArray, queue_copy


def copy(a: MusaArray, out: MusaArray) -> None:
    queue_copy(out.address, a.address, a.nbytes)
