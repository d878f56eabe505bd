"""Moore Threads' library, called directly, on the default stream and at full precision."""

# gpumm: dtype = float32, float16, float64
# gpumm: layout = nn, nt, tn, tt, col

import ctypes
from ctypes import byref, c_double, c_float, c_void_p
from functools import cache
from typing import Any

from pytest_gpumm.backends.blas import Operand, column_major
from pytest_gpumm.backends.musa import MusaArray
from pytest_gpumm.backends.musa_driver import load_library
from pytest_gpumm.errors import CannotRun, LaunchError

OP_N, OP_T = 111, 112  # Not cuBLAS's 0 and 1.
TYPES = {"float32": 0, "float16": 2}
COMPUTE_32F, DEFAULT_ALGORITHM = 68, 0

# By the types of the inputs and of the output: the routine, and the type of alpha and beta.
ROUTINES: dict[tuple[str, str], tuple[str, Any]] = {
    ("float32", "float32"): ("mublasSgemm", c_float),
    ("float64", "float64"): ("mublasDgemm", c_double),
    ("float16", "float16"): ("mublasGemmEx", c_float),
    ("float16", "float32"): ("mublasGemmEx", c_float),
}


def matmul(a: MusaArray, b: MusaArray, out: MusaArray, *, precision: str = "full") -> None:
    handle, types = _handle(), (a.dtype.name, out.dtype.name)
    if types not in ROUTINES or precision != "full":
        raise CannotRun(f"musa/mublas has no {precision} product of {a.dtype} into {out.dtype}")
    name, scalar = ROUTINES[types]
    typed = name == "mublasGemmEx"
    gemm = column_major(a, b, out)
    left, right, result = (_arguments(operand, typed) for operand in (gemm.a, gemm.b, gemm.c))
    status = _routine(name)(
        handle, _op(gemm.a), _op(gemm.b), gemm.m, gemm.n, gemm.k,
        byref(scalar(1)), *left, *right, byref(scalar(0)), *result,
        *((COMPUTE_32F, DEFAULT_ALGORITHM) if typed else ()),
    )  # fmt: skip
    if status and name != "mublasSgemm":  # Only float32 is there on every card.
        raise CannotRun(f"muBLAS refuses {a.dtype} on this GPU: {name} returned status {status}")
    _check(name, status)


def _op(operand: Operand) -> int:
    return OP_T if operand.transposed else OP_N


def _arguments(operand: Operand, typed: bool) -> tuple[Any, ...]:
    array, _, leading_dimension = operand
    element = [TYPES[array.dtype.name]] if typed else []
    return c_void_p(array.address), *element, leading_dimension


@cache
def _handle() -> c_void_p:
    handle = c_void_p()
    _check("mublasCreate", _routine("mublasCreate")(byref(handle)))
    return handle


def _routine(name: str) -> Any:
    if not hasattr(library := _library(), name):
        raise CannotRun(f"{library._name} lacks {name}")
    return getattr(library, name)


@cache
def _library() -> ctypes.CDLL:
    return load_library("libmublas")


def _check(name: str, status: int) -> None:
    if status:
        raise LaunchError(f"{name} returned status {status}")
