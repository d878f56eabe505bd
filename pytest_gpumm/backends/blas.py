"""How a product of strided arrays reads in the column-major terms of BLAS."""

from typing import Any, NamedTuple


class Operand(NamedTuple):
    array: Any
    transposed: bool
    leading_dimension: int


class Gemm(NamedTuple):
    m: int
    n: int
    k: int
    a: Operand
    b: Operand
    c: Operand


def column_major(a: Any, b: Any, out: Any) -> Gemm:
    """A row-major C is a column-major Cᵀ, and Cᵀ = Bᵀ·Aᵀ, so no data needs to move."""
    (m, k), n = a.shape, b.shape[1]
    if _by_rows(out):
        return Gemm(n, m, k, _operand(b, True), _operand(a, True), _operand(out, True))
    return Gemm(m, n, k, _operand(a, False), _operand(b, False), _operand(out, False))


def _by_rows(array: Any) -> bool:
    return array.strides == (array.shape[1] * array.dtype.itemsize, array.dtype.itemsize)


def _operand(array: Any, flipped: bool) -> Operand:
    by_rows = _by_rows(array)
    return Operand(array, by_rows != flipped, array.shape[1 if by_rows else 0])
