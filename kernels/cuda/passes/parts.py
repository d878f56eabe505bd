"""A float32 operand as two k-major planes, of its high and its low TF32 parts."""

from pathlib import Path
from typing import NamedTuple

from ..planning.problem import ALIGNMENT, Matrix, cdiv, round_up
from ..runtime.driver import Entry, Launch
from ..runtime.structs import INT, POINTER, divisor

SPLIT_INTO_PARTS = Entry(Path(__file__).with_name("parts.cu"), "split_into_parts")
ROWS, TERMS = 16, 64  # Of a block, as in parts.cu.
PADDED = 2**22  # Elements. With more, padding could take the workspace over its limit.


class Parts(NamedTuple):
    source: Matrix

    @property
    def by_rows(self) -> Matrix:
        """The source, walked along k."""
        return self.source if self.source.k_major else self.source.turned(itemsize=4)

    @property
    def plane(self) -> Matrix:
        _, rows, k, *_ = self.by_rows
        pitch = round_up(k, 32 if 256 < k < PADDED / rows else 4)  # Cache lines, if cheap.
        return Matrix(True, rows, k, pitch, 1, ALIGNMENT)

    @property
    def nbytes(self) -> int:
        return 2 * 4 * self.plane.outer * self.plane.outer_stride

    def launch(self, source: int, planes: int) -> Launch:
        _, rows, k, pitch, *_ = self.plane
        across = cdiv(k, TERMS)
        arguments = (self.by_rows.packed(source), POINTER(planes), INT(pitch), divisor(across))
        return Launch(SPLIT_INTO_PARTS, (cdiv(rows, ROWS) * across, 1), *arguments)
