"""A product as the planners see it: sizes, strides and alignment, with no data and no address."""

import struct
from collections.abc import Sequence
from functools import cache
from math import gcd
from typing import NamedTuple

import cupy
import numpy as np

ALIGNMENT = 16  # Bytes: the widest load, and what TMA asks of addresses and strides.
CACHE_LINE = 128
LONGEST_SIDE = 2**31 - 2**16  # Kernels count rows in 32 bits, and overshoot by a few tiles.
ITEMSIZES = {"float32": 4, "float16": 2, "bfloat16": 2}

MATRIX = struct.Struct("Pqqiii4x")  # See problem.cuh.
POINTER, INT, LONG = (struct.Struct(code).pack for code in "Piq")


def cdiv(x: int, y: int) -> int:
    return -(-x // y)


def round_up(x: int, y: int) -> int:
    return cdiv(x, y) * y


class Matrix(NamedTuple):
    """An operand as it lies in memory: `outer` lines of `inner` elements. Strides count those."""

    k_major: bool  # The lines run along k.
    outer: int
    inner: int
    outer_stride: int
    inner_stride: int
    vector_bytes: int  # The widest load that every line allows.

    @classmethod
    def of(
        cls, shape: Sequence[int], strides: Sequence[int], itemsize: int, address: int
    ) -> "Matrix":
        """From a rows × k view, with strides in bytes."""
        rows, k = shape
        k_major = rows == 1 or (k > 1 and abs(strides[1]) <= abs(strides[0]))
        (outer, inner), (outer_bytes, inner_bytes) = (
            (shape, strides) if k_major else (shape[::-1], strides[::-1])
        )
        # The stride of a side of length 1 is arbitrary, so choose a convenient one.
        inner_bytes = inner_bytes if inner > 1 else itemsize
        outer_bytes = outer_bytes if outer > 1 else round_up(inner * itemsize, ALIGNMENT)
        vector = gcd(address, outer_bytes, ALIGNMENT) if inner_bytes == itemsize else itemsize
        return cls(k_major, outer, inner, outer_bytes // itemsize, inner_bytes // itemsize, vector)

    @property
    def rows(self) -> int:
        return self.outer if self.k_major else self.inner

    def straddles(self, itemsize: int) -> bool:
        """True if the pieces that a tile takes from the lines mostly lie across two cache lines."""
        return self.inner * itemsize > CACHE_LINE and self.outer_stride * itemsize % CACHE_LINE != 0

    def packed(self, address: int) -> bytes:
        return MATRIX.pack(
            address, self.outer_stride, self.inner_stride, self.outer, self.inner, self.vector_bytes
        )


class Problem(NamedTuple):
    """C = A·Bᵀ, so that both operands are rows × k."""

    dtype: str
    m: int
    n: int
    k: int
    a: Matrix
    b: Matrix
    c_is_aligned: bool
    transposed: bool = False  # The caller's A is `b` here, and C lies column by column.

    @classmethod
    def of(cls, a: cupy.ndarray, b: cupy.ndarray, out: cupy.ndarray) -> "Problem":
        _validate(a, b, out)
        (m, k), n, itemsize = a.shape, b.shape[1], a.itemsize
        return cls(
            _name(a.dtype), m, n, k,
            Matrix.of((m, k), a.strides, itemsize, a.data.ptr),
            Matrix.of((n, k), b.strides[::-1], itemsize, b.data.ptr),
            gcd(out.data.ptr, n * itemsize) % ALIGNMENT == 0,
        )  # fmt: skip

    def transpose(self) -> "Problem":
        """The same work with the operands swapped: a tall tile then serves a wide C too."""
        swapped = self._replace(m=self.n, n=self.m, a=self.b, b=self.a)
        return swapped._replace(transposed=not self.transposed)

    @property
    def itemsize(self) -> int:
        return ITEMSIZES[self.dtype]

    @property
    def operand_bytes(self) -> int:
        return (self.m * self.k + self.n * self.k + self.m * self.n) * self.itemsize

    @property
    def workspace_limit(self) -> int:
        return max(2 * self.operand_bytes, 64 << 20)


def _validate(a: cupy.ndarray, b: cupy.ndarray, out: cupy.ndarray) -> None:
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        raise ValueError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
    if not a.dtype == b.dtype == out.dtype or _name(a.dtype) not in ITEMSIZES:
        raise TypeError(
            f"a, b and out must share one of {', '.join(ITEMSIZES)}, "
            f"and are {a.dtype}, {b.dtype} and {out.dtype}"
        )
    if out.shape != (a.shape[0], b.shape[1]) or not out.flags.c_contiguous:
        raise ValueError(f"out must be contiguous, row-major and {a.shape[0]} × {b.shape[1]}")
    if min(sizes := (*a.shape, b.shape[1])) < 1 or max(sizes) > LONGEST_SIDE:
        raise ValueError(f"m, k and n must be from 1 to {LONGEST_SIDE}, and are {sizes}")


@cache
def _name(dtype: np.dtype) -> str:
    return dtype.name  # NumPy takes microseconds to work it out.
