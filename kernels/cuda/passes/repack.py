"""16-bit copies of operands, in lines that TMA can address."""

from pathlib import Path
from typing import NamedTuple

from ..planning.problem import ALIGNMENT, Matrix, cdiv, round_up
from ..runtime.driver import Entry, Launch
from ..runtime.structs import INT, REPACK

ALIGN_LINES = Entry(Path(__file__).with_name("repack.cu"), "align_lines")
PATCH_LINES, PATCH_WIDTH = 64, 128
SHORTEST_LINE = 16


class Repack(NamedTuple):
    source: Matrix  # Walked in the orientation of the copy.
    target: Matrix
    planes: int  # Zero if the operand is used where it lies.

    @classmethod
    def of(cls, source: Matrix, itemsize: int, planes: int) -> "Repack":
        if source.inner < min(SHORTEST_LINE, source.outer):  # Padding would multiply its size.
            source = source.turned(itemsize)
        pitch = round_up(source.inner, 64 if source.inner > 512 else 8)  # Cache lines, if cheap.
        target = source._replace(outer_stride=pitch, inner_stride=1, vector_bytes=ALIGNMENT)
        return cls(source, target._replace(stack_stride=0), planes)

    @classmethod
    def if_unaligned(cls, source: Matrix) -> "Repack":
        fit = source.vector_bytes == ALIGNMENT and source.outer_stride >= source.inner
        return cls(source, source, planes=0) if fit else cls.of(source, itemsize=2, planes=1)

    @property
    def nbytes(self) -> int:
        lines = self.target.count * self.planes * self.target.outer
        return round_up(2 * lines * self.target.outer_stride, 256)

    @property
    def patches(self) -> int:
        down, across = cdiv(self.source.outer, PATCH_LINES), cdiv(self.source.inner, PATCH_WIDTH)
        return down * across if self.planes else 0

    def packed(self, source: int, target: int) -> bytes:
        return REPACK.pack(self.source.packed(source), target, self.target.outer_stride)


def align_lines(a: Repack, b: Repack, sources: tuple[int, int], copies: tuple[int, int]) -> Launch:
    jobs = (a.packed(sources[0], copies[0]), b.packed(sources[1], copies[1]))
    return Launch(ALIGN_LINES, (a.patches + b.patches, 1), *jobs, INT(a.patches))
