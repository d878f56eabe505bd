"""CLBlast, the tuned BLAS for OpenCL. It gets its scratch buffer, so that no call allocates."""

# gpumm: dtype = float32, float64
# gpumm: layout = nn, nt, tn, tt, col

import ctypes
import ctypes.util
from ctypes import byref, c_size_t, c_void_p
from functools import cache

import numpy as np
from pyopencl.array import Array

from pytest_gpumm.backends.blas import column_major
from pytest_gpumm.backends.opencl_launch import workspace
from pytest_gpumm.errors import CannotRun, LaunchError

# From clblast_c.h.
COLUMN_MAJOR = 102
TRANSPOSE = {False: 111, True: 112}
ROUTINES = {"float32": ("S", ctypes.c_float), "float64": ("D", ctypes.c_double)}


def matmul(a: Array, b: Array, out: Array) -> None:
    if a.dtype != out.dtype:
        raise CannotRun(f"CLBlast has no product of {a.dtype} into {out.dtype}")
    assert out.queue
    letter, scalar = _routine(a.dtype)
    gemm = column_major(a, b, out)
    form = (COLUMN_MAJOR, TRANSPOSE[gemm.a.transposed], TRANSPOSE[gemm.b.transposed])
    sizes = [c_size_t(size) for size in (gemm.m, gemm.n, gemm.k)]
    left, right, result = (
        (c_void_p(array.base_data.int_ptr), c_size_t(0), c_size_t(leading_dimension))
        for array, _, leading_dimension in (gemm.a, gemm.b, gemm.c)
    )
    queue, needed = c_void_p(out.queue.int_ptr), c_size_t()
    placement = (*left[1:], *right[1:], *result[1:])
    _call(f"{letter}GemmTempBufferSize", *form, *sizes, *placement, byref(queue), byref(needed))
    scratch = c_void_p(workspace(out.queue, needed.value).int_ptr if needed.value else None)
    operands = (scalar(1), *left, *right, scalar(0), *result)
    _call(f"{letter}gemmWithTempBuffer", *form, *sizes, *operands, byref(queue), None, scratch)


@cache
def _routine(dtype: np.dtype) -> tuple[str, type]:
    if dtype.name not in ROUTINES:
        raise CannotRun(f"CLBlast is not compared in {dtype}")
    return ROUTINES[dtype.name]


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_library(), f"CLBlast{name}")(*arguments):
        raise LaunchError(f"CLBlast{name} returned status {status}")


@cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(ctypes.util.find_library("clblast") or "libclblast.so.1")
    except OSError:
        raise CannotRun("CLBlast is not installed (on Debian: apt install libclblast1)") from None
