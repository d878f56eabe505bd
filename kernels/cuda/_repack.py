"""16-bit copies of operands, in lines that TMA can address. See repack.cuh."""

import struct
from pathlib import Path
from typing import NamedTuple

from ._driver import Entry
from ._problem import ALIGNMENT, MATRIX, Matrix, cdiv, round_up

ALIGN_LINES = Entry(Path(__file__).with_name("_repack.cu"), "align_lines")
PATCH_THREADS, PATCH_LINES, PATCH_WIDTH = (256, 1), 64, 128
REPACK = struct.Struct(f"{MATRIX.size}sPqi4x")
SHORTEST_LINE = 16


class Repack(NamedTuple):
    source: Matrix  # Walked in the orientation of the copy.
    target: Matrix
    planes: int  # Zero if the operand is used where it lies.

    @classmethod
    def of(cls, source: Matrix, itemsize: int, planes: int) -> "Repack":
        k_major, outer, inner, outer_stride, inner_stride, _ = source
        if inner < min(SHORTEST_LINE, outer):  # Padding would multiply its size, so turn it.
            source = Matrix(not k_major, inner, outer, inner_stride, outer_stride, itemsize)
        pitch = round_up(source.inner, 64 if source.inner > 512 else 8)  # Cache lines, if cheap.
        target = source._replace(outer_stride=pitch, inner_stride=1, vector_bytes=ALIGNMENT)
        return cls(source, target, planes)

    @classmethod
    def if_unaligned(cls, source: Matrix) -> "Repack":
        fit = source.vector_bytes == ALIGNMENT and source.outer_stride >= source.inner
        return cls(source, source, planes=0) if fit else cls.of(source, itemsize=2, planes=1)

    @property
    def nbytes(self) -> int:
        return round_up(2 * self.planes * self.target.outer * self.target.outer_stride, 256)

    @property
    def patches(self) -> int:
        down, across = cdiv(self.source.outer, PATCH_LINES), cdiv(self.source.inner, PATCH_WIDTH)
        return down * across if self.planes else 0

    def packed(self, source: int, target: int) -> bytes:
        matrix = self.source.packed(source)
        return REPACK.pack(matrix, target, self.target.outer_stride, self.patches)
