"""A product as the planners see it: sizes, strides and alignment, with no data and no address."""

from collections.abc import Sequence
from math import erfc, gcd, sqrt
from typing import NamedTuple

import cupy
import numpy as np

from ..runtime.structs import MATRIX, OUTPUT, VECTORS

ALIGNMENT = 16  # Bytes: the widest load, and what TMA asks of addresses and strides.
CACHE_LINE = 128
LONGEST_SIDE = 2**31 - 2**16  # Kernels count rows in 32 bits, and overshoot by a few tiles.
ITEMSIZES = {"float32": 4, "float16": 2, "bfloat16": 2}

# An array's shape, strides and type, and how many bytes past an aligned address it starts.
Outline = tuple[tuple[int, ...], tuple[int, ...], np.dtype, int]


def outline(array: cupy.ndarray) -> Outline:
    return array.shape, array.strides, array.dtype, array.data.ptr % ALIGNMENT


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
    count: int = 1  # type: ignore[assignment]  # It may be a stack of such matrices.
    stack_stride: int = 0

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

    def turned(self, itemsize: int) -> "Matrix":
        """The same elements, walked across its lines."""
        k_major, outer, inner, outer_stride, inner_stride, _, *stack = self
        return Matrix(not k_major, inner, outer, inner_stride, outer_stride, itemsize, *stack)

    def straddling(self, itemsize: int) -> float:
        """Of the pieces that a tile takes from the lines, the share that cross a cache line."""
        if self.inner * itemsize <= CACHE_LINE:
            return 0
        return 1 - gcd(self.outer_stride * itemsize, CACHE_LINE) / CACHE_LINE

    def vector(self, itemsize: int) -> int:
        """How many elements one instruction can copy, anywhere in a line."""
        return gcd(self.vector_bytes // itemsize, self.inner)

    def packed(self, address: int) -> bytes:
        strides = (self.outer_stride, self.inner_stride, self.stack_stride)
        return MATRIX.pack(address, *strides, self.outer, self.inner, self.vector_bytes)


class Output(NamedTuple):
    """C as it lies in memory: `lines` of `width` neighbouring elements, `pitch` apart."""

    by_columns: bool
    lines: int
    width: int
    pitch: int
    aligned: bool  # Every line begins and ends at a multiple of 16 bytes.
    stack_stride: int = 0

    @classmethod
    def of(
        cls, shape: Sequence[int], strides: Sequence[int], itemsize: int, address: int
    ) -> "Output":
        by_columns = shape[1] > 1 and strides[1] != itemsize
        (lines, width), (down, along) = (
            (shape[::-1], strides[::-1]) if by_columns else (shape, strides)
        )
        pitch = down // itemsize if lines > 1 else width
        if (width > 1 and along != itemsize) or not width <= pitch <= LONGEST_SIDE:
            raise ValueError("the rows of out, or its columns, must be contiguous and in order")
        aligned = gcd(address, pitch * itemsize, width * itemsize) % ALIGNMENT == 0
        return cls(by_columns, lines, width, pitch, aligned)

    def packed(self, address: int, slice_stride: int = 0, vectors: bytes = b"") -> bytes:
        layout = (self.pitch, self.by_columns, self.aligned, self.stack_stride)
        return OUTPUT.pack(address, slice_stride, *layout, vectors)


class Problem(NamedTuple):
    """C = A·Bᵀ, so that both operands are rows × k."""

    dtype: str
    m: int
    n: int
    k: int
    a: Matrix
    b: Matrix
    c: Output
    transposed: bool = False  # The caller's A is `b` here.
    epilogue: str = ""  # One of tiles/epilogue.cuh.
    batches: int = 1
    groups: int = 0  # Of the caller's rows, each with its own B.

    @classmethod
    def of(cls, a: Outline, b: Outline, out: Outline) -> "Problem":
        """Of arrays that `sizes` accepts, with no size of zero."""
        (m, k), a_strides, dtype, a_offset = a
        (_, n), b_strides, _, b_offset = b
        return cls(
            dtype.name, m, n, k,
            Matrix.of((m, k), a_strides, dtype.itemsize, a_offset),
            Matrix.of((n, k), b_strides[::-1], dtype.itemsize, b_offset),
            Output.of((m, n), out[1], dtype.itemsize, out[3]),
        )  # fmt: skip

    def transpose(self) -> "Problem":
        """The same work with the operands swapped: a tall tile then serves a wide C too."""
        c = self.c._replace(by_columns=not self.c.by_columns)
        swapped = self._replace(m=self.n, n=self.m, a=self.b, b=self.a, c=c)
        return swapped._replace(transposed=not self.transposed)

    def tall(self) -> "Problem":
        """The way round in which `a` has at least as many rows as `b`."""
        return self if self.m >= self.n else self.transpose()

    @property
    def is_stacked(self) -> bool:
        return self.batches > 1 or self.groups > 0

    @property
    def macros(self) -> tuple[str, ...]:
        """What the kernels are compiled with, for more than one plain product."""
        wanted = {
            f"-DEPILOGUE={self.epilogue}": self.epilogue,
            "-DSTACK=BATCHES": self.batches > 1,
            "-DSTACK=GROUPS": self.groups,
            "-DSWAPPED": self.transposed and (self.epilogue or self.groups),
        }
        return tuple(macro for macro, is_wanted in wanted.items() if is_wanted)

    def tiles(self, rows: int, columns: int) -> int:
        """How many of this size cover C. For groups, as expected if rows are routed at random."""
        if not self.groups:
            return self.batches * cdiv(self.m, rows) * cdiv(self.n, columns)
        if self.transposed:
            return self.transpose().tiles(columns, rows)
        mean = self.m / self.groups
        spread = sqrt(2 * mean * (1 - 1 / self.groups)) + 1e-9
        certain = max(int(mean - 3 * spread) // rows, 1)
        empty = (1 - 1 / self.groups) ** self.m
        starts = range(certain * rows, int(mean + 3 * spread) + 1, rows)
        each = certain - empty + sum(erfc((start + 0.5 - mean) / spread) / 2 for start in starts)
        return max(round(each * self.groups), 1) * cdiv(self.n, columns)

    def output(self, c: int, vectors: Sequence[int]) -> bytes:
        """From the addresses of C and of the epilogue's operands, that for the columns last."""
        both = (0, 0, *vectors)[-2:][:: -1 if self.transposed else 1]
        return self.c.packed(c, vectors=VECTORS.pack(*both, self.m, self.n))

    def packed(self, addresses: Sequence[int]) -> tuple[bytes, bytes, bytes]:
        """`a`, `b` and `c` for a kernel, from the caller's A, B, epilogue's operands and C."""
        a, b, *vectors, c = addresses
        a, b = (b, a) if self.transposed else (a, b)
        return self.a.packed(a), self.b.packed(b), self.output(c, vectors)

    @property
    def itemsize(self) -> int:
        return ITEMSIZES.get(self.dtype, 1)  # Or fp8, which scaled.py poses.

    @property
    def operand_bytes(self) -> int:
        rows = self.a.count * self.m + self.b.count * self.n
        return (rows * self.k + self.batches * self.m * self.n) * self.itemsize

    @property
    def workspace_limit(self) -> int:
        return max(2 * self.operand_bytes, 64 << 20)


def sizes(a: Outline, b: Outline, out: Outline) -> tuple[int, int, int]:
    """m, n and k. Raises for arrays that make no product."""
    shapes, dtypes = (a[0], b[0], out[0]), (a[2], b[2], out[2])
    if len(shapes[0]) != 2 or len(shapes[1]) != 2 or shapes[0][1] != shapes[1][0]:
        raise ValueError(f"cannot multiply matrices of shapes {shapes[0]} and {shapes[1]}")
    if len(set(dtypes)) > 1 or dtypes[0].name not in ITEMSIZES:
        raise TypeError(
            f"a, b and out must share one of {', '.join(ITEMSIZES)}, "
            "and are {}, {} and {}".format(*dtypes)
        )
    (m, k), n = shapes[0], shapes[1][1]
    if shapes[2] != (m, n):
        raise ValueError(f"out must be {m} × {n}, and has the shape {shapes[2]}")
    if max(m, n, k) > LONGEST_SIDE:
        raise ValueError(f"m, n and k must be at most {LONGEST_SIDE}, and are {m}, {n} and {k}")
    return m, n, k
