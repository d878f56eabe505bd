"""The CPU's vendor: NumPy, which multiplies floats with the BLAS that it was built with."""

# gpumm: op = matmul, transpose, add, init
# gpumm: dtype = float32, float64, int32
# gpumm: layout = nn, nt, tn, tt, col

import numpy as np


def matmul(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    np.matmul(a, b, out=out)


def transpose(a: np.ndarray, out: np.ndarray) -> None:
    np.copyto(out, a.T)


def add(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    np.add(a, b, out=out)


def init(out: np.ndarray) -> None:
    rows, columns = (np.arange(size, dtype=out.dtype) for size in out.shape)
    np.add.outer(rows, columns, out=out)
