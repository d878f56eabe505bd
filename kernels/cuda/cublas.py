"""NVIDIA's library, at exactly the precision of the case and with the workspace that it asks for.

It is called directly, so neither CUPY_TF32 nor an allocation gets between it and the clock.
"""

# gpumm: dtype = float32, float16, bfloat16, float64
# gpumm: layout = nn, nt, tn, tt, col

import ctypes
from ctypes import c_size_t, c_void_p
from functools import cache

import cupy
import numpy as np
from cuda import pathfinder

from pytest_gpumm.backends.blas import column_major
from pytest_gpumm.errors import CannotRun, LaunchError

# From library_types.h and cublas_api.h.
TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}
COMPUTE_16F, COMPUTE_32F, COMPUTE_64F, COMPUTE_32F_FAST_TF32 = 64, 68, 70, 77
DISALLOW_REDUCED_PRECISION_REDUCTION = 16
DEFAULT_ALGORITHM = -1
NOT_SUPPORTED = 15
WORKSPACE_BYTES = 32 << 20  # What its manual recommends for Hopper, and more than for the others.


def matmul(a: cupy.ndarray, b: cupy.ndarray, out: cupy.ndarray, *, precision: str = "full") -> None:
    stream = cupy.cuda.get_current_stream().ptr
    handle, _ = _handle(cupy.cuda.runtime.getDevice(), stream)
    compute, scalars = _arithmetic(a.dtype, out.dtype, precision)
    gemm = column_major(a, b, out)
    left, right, result = (
        (c_void_p(array.data.ptr), _type(array.dtype), leading_dimension)
        for array, _, leading_dimension in (gemm.a, gemm.b, gemm.c)
    )
    alpha, beta = c_void_p(scalars.ctypes.data), c_void_p(scalars.ctypes.data + scalars.itemsize)
    status = _library().cublasGemmEx(
        handle, gemm.a.transposed, gemm.b.transposed, gemm.m, gemm.n, gemm.k,
        alpha, *left, *right, beta, *result, compute, DEFAULT_ALGORITHM,
    )  # fmt: skip
    if status == NOT_SUPPORTED:
        raise CannotRun(f"cuBLAS has no product of {a.dtype} into {out.dtype} on this GPU")
    _check(status)


@cache
def _type(dtype: np.dtype) -> int:
    if dtype.name not in TYPES:
        raise CannotRun(f"cuBLAS has no {dtype}")
    return TYPES[dtype.name]


@cache
def _arithmetic(dtype: np.dtype, out_dtype: np.dtype, precision: str) -> tuple[int, np.ndarray]:
    """The compute type, and alpha and beta in the type that goes with it."""
    if dtype == np.float64:
        return COMPUTE_64F, np.array([1, 0], np.float64)
    if precision == "float16" and dtype == out_dtype == np.float16:
        return COMPUTE_16F, np.array([1, 0], np.float16)
    rounds_inputs = precision == "tf32" and dtype == np.float32
    return COMPUTE_32F_FAST_TF32 if rounds_inputs else COMPUTE_32F, np.array([1, 0], np.float32)


@cache
def _handle(device: int, stream: int) -> tuple[c_void_p, cupy.ndarray]:
    library, handle, workspace = _library(), c_void_p(), cupy.empty(WORKSPACE_BYTES, np.uint8)
    _check(library.cublasCreate_v2(ctypes.byref(handle)))
    _check(library.cublasSetStream_v2(handle, c_void_p(stream)))
    address = c_void_p(workspace.data.ptr)
    _check(library.cublasSetWorkspace_v2(handle, address, c_size_t(WORKSPACE_BYTES)))
    # Otherwise it may round the partial sums of a split k to the output's type.
    _check(library.cublasSetMathMode(handle, DISALLOW_REDUCED_PRECISION_REDUCTION))
    return handle, workspace


@cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("cublas").abs_path)
    except pathfinder.DynamicLibNotFoundError:
        raise CannotRun("no cuBLAS: install pytest-gpumm's extra cuda13 or cuda12") from None


def _check(status: int) -> None:
    if status:
        raise LaunchError(f"cuBLAS returned status {status}")
