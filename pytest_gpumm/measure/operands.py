"""A, B and C in device memory, each between two guard bands."""

from types import ModuleType

import numpy as np

from ..backends.base import Array, Backend, Matrix, Span
from ..errors import StrayWrite
from ..model import Problem
from .blocks import blocks
from .formats import FORMATS

GUARD_ROWS = 128  # A tile of this height that overhangs the matrix still lands in the band.
GUARD_BYTES = (64 << 10, 8 << 20)
PAGE = 4096

# NaN payloads. A kernel that copies one band into another must still change it.
GUARD = {"a": 0x11, "b": 0x22, "c": 0x33}
UNWRITTEN = 0x2D


def guard_bytes(problem: Problem, name: str) -> int:
    row = problem.leading_dimension(name) * np.dtype(problem.dtype_of(name)).itemsize
    return -(-int(np.clip(GUARD_ROWS * row, *GUARD_BYTES)) // PAGE) * PAGE


class Operand:
    def __init__(
        self, backend: Backend, xp: ModuleType, problem: Problem, name: str, guarded: bool
    ) -> None:
        self._backend, self._xp, self.name = backend, xp, name
        self.format = FORMATS[problem.dtype_of(name)]
        nbytes, guard = problem.nbytes(name), guard_bytes(problem, name) if guarded else 0
        buffer = backend.allocate(guard + nbytes + guard)
        self.span = Span(buffer, guard, nbytes)
        self.matrix = Matrix(
            self.span, problem.extent(name), np.dtype(self.format.name), problem.is_transposed(name)
        )
        bands = {"before": Span(buffer, 0, guard), "beyond": Span(buffer, guard + nbytes, guard)}
        self._bands = bands if guarded else {}
        for band in self._bands.values():
            self._fill(band, self.format.marker(GUARD[name]))

    def write(self, bits: Array) -> None:
        stored = bits.T if self.matrix.transposed else bits
        self._backend.write(self.span, self._xp.ascontiguousarray(stored))

    def read(self, span: Span | None = None) -> Array:
        """The bits by row and column, of this operand or of a copy of it."""
        bits = self._backend.read(span or self.span, self._xp).view(self.format.bits)
        rows, columns = self.matrix.shape
        return bits.reshape(columns, rows).T if self.matrix.transposed else bits.reshape(rows, -1)

    def poison(self) -> None:
        self._fill(self.span, self.format.marker(UNWRITTEN))

    def clear(self) -> None:
        self._fill(self.span, self.format.bits(0))

    def check_bands(self) -> None:
        for side, band in self._bands.items():
            bits = self._backend.read(band, self._xp).view(self.format.bits)
            changed = bits != self.format.marker(GUARD[self.name])
            if changed.any():
                where = self._xp.flatnonzero(changed)
                distance = int(where[0]) + 1 if side == "beyond" else len(bits) - int(where[-1])
                noun, verb = ("element", "was") if len(where) == 1 else ("elements", "were")
                raise StrayWrite(
                    f"{len(where)} {noun} {side} {self.name.upper()} {verb} overwritten, the "
                    f"nearest {distance} from its edge.\n"
                    "  Are both the row and the column checked before the store?"
                )

    def check_unchanged(self, bits: Array) -> None:
        now = self.read()
        if any((now[rows] != bits[rows]).any() for rows in blocks(*bits.shape)):
            raise StrayWrite(
                f"the input {self.name.upper()} was changed, in {int((now != bits).sum())} of "
                f"{bits.size} elements.\n  Inputs are read-only: work on a copy."
            )

    def _fill(self, span: Span, bits: np.generic) -> None:
        self._backend.write(span, self._xp.full(span.nbytes // bits.itemsize, bits))
