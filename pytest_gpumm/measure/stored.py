"""An operand in device memory, between two guard bands."""

import copy
import math
from types import ModuleType
from typing import NamedTuple

import numpy as np

from ..backends.base import Array, Backend, Span, View, swapped
from ..errors import StrayWrite
from ..operations.blocks import blocks, is_any
from .formats import format_of

GUARD_ROWS = 128  # A tile of this height that overhangs the matrix still lands in the band.
GUARD_BYTES = (64 << 10, 8 << 20)
LONG_BAND = 512 << 10  # From so many bytes on, it takes longer to fetch than to check in place.
PAGE = 4096
UNWRITTEN = 0  # The marker in an output before the call.


class Form(NamedTuple):
    dtype: str
    extent: tuple[int, ...]
    transposed: bool = False
    padding: int = 0


class Stored:
    def __init__(
        self,
        backend: Backend,
        xp: ModuleType,
        name: str,
        form: Form,
        marker: int | None,
        least: int = 0,
    ) -> None:
        """Each operand has its own `marker`, so a kernel that copies one band into another still
        changes it. With None it has no bands. `least` makes them at least so many bytes.
        """
        self._backend, self._xp, self.name = backend, xp, name
        self._label = name.upper() if len(name) == 1 else name
        self.format, self._transposed = format_of(form.dtype, xp), form.transposed
        self._guard = self.format.marker(marker or 1)
        self.writes = 0
        *outer, self._row = swapped(form.extent, form.transposed)
        self._stored = (*outer, leading := self._row + form.padding)
        size = self.format.type.size
        nbytes, guard = math.prod(self._stored) * size, 0
        if marker is not None:
            rows = GUARD_ROWS if outer else 1
            guard = _in_pages(max(int(np.clip(rows * leading * size, *GUARD_BYTES)), least))
        self._lie_at(Span(backend.allocate(guard + nbytes + guard), guard, nbytes), guard)
        self.view = View.of(self.span, form.extent, np.dtype(form.dtype), form.transposed, leading)
        for band in self._bands.values():
            self._backend.write(band, self._band_xp.full(guard // size, self._guard))

    def copies(self, count: int) -> list["Stored"]:
        """In one buffer. They share out the length of its bands, down to a page each.

        A stray read beyond those still finds memory.
        """
        margin, nbytes = self.span.offset, self.span.nbytes
        guard = _in_pages(margin // count)
        pitch = guard + _in_pages(nbytes) + guard
        buffer = self._backend.allocate(margin + count * pitch + margin)
        twins = [copy.copy(self) for _ in range(count)]
        for index, twin in enumerate(twins):
            twin._lie_at(Span(buffer, margin + index * pitch + guard, nbytes), guard)
            twin.view = self.view._replace(span=twin.span)
            self._backend.copy(_widened(twin.span, guard), _widened(self.span, guard))
        return twins

    def write(self, bits: Array) -> None:
        self.writes += 1
        rows = bits.swapaxes(-1, -2) if self._transposed else bits
        if self._row < self._stored[-1]:
            return self._fill(rows)
        return self._backend.write(self.span, self._xp.ascontiguousarray(rows))

    def read(self, span: Span | None = None) -> Array:
        """The bits as they are indexed, of this operand or of a copy of it."""
        rows = self._read_stored(span or self.span)[..., : self._row]
        return rows.swapaxes(-1, -2) if self._transposed else rows

    def poison(self) -> None:
        self._fill(self.format.marker(UNWRITTEN))

    def clear(self) -> None:
        self._fill(self.format.bits(0))

    def check_bands(self) -> None:
        if self._row < self._stored[-1]:
            gaps = self._read_stored(self.span)[..., self._row :]
            if is_any(changed := gaps != self._guard):
                raise StrayWrite(
                    f"{int(changed.sum())} of the {gaps.size} elements between the rows of "
                    f"{self._label} were overwritten."
                )
        for side, band in self._bands.items():
            bits = self._backend.read(band, self._band_xp).view(self.format.bits)
            changed = bits != self._guard
            if is_any(changed):
                where = self._band_xp.flatnonzero(changed)
                distance = int(where[0]) + 1 if side == "beyond" else len(bits) - int(where[-1])
                noun, verb = ("element", "was") if len(where) == 1 else ("elements", "were")
                raise StrayWrite(
                    f"{len(where)} {noun} {side} {self._label} {verb} overwritten, the "
                    f"nearest {distance} from its edge.",
                    "Are both the row and the column checked before the store?",
                )

    def check_unchanged(self, bits: Array) -> None:
        now = self.read()
        if any(is_any(now[rows] != bits[rows]) for rows in blocks(*bits.shape)):
            raise StrayWrite(
                f"the input {self._label} was changed, in {int((now != bits).sum())} of "
                f"{bits.size} elements.",
                "Inputs are read-only: work on a copy.",
            )

    def _lie_at(self, span: Span, guard: int) -> None:
        self.span = span
        starts = {"before": span.offset - guard, "beyond": span.offset + span.nbytes}
        self._bands = {side: Span(span.buffer, at, guard) for side, at in starts.items() if guard}
        self._band_xp = self._backend.xp if guard >= LONG_BAND else self._xp

    def _read_stored(self, span: Span) -> Array:
        return self._backend.read(span, self._xp).view(self.format.bits).reshape(self._stored)

    def _fill(self, rows: Array) -> None:
        stored = self._xp.empty(self._stored, self.format.bits)
        stored[..., : self._row], stored[..., self._row :] = rows, self._guard
        self._backend.write(self.span, stored)


def _in_pages(nbytes: int) -> int:
    return -(-nbytes // PAGE) * PAGE


def _widened(span: Span, by: int) -> Span:
    return Span(span.buffer, span.offset - by, span.nbytes + 2 * by)
