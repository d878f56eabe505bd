"""All that matters of a caller's array but its address."""

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ..backends.base import Backend, Span, View, swapped

ALIGNMENT = 16  # Bytes: the widest load.


class ArrayForm(NamedTuple):
    backend: Backend
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # In bytes.
    dtype: np.dtype
    is_aligned: bool
    packed_by: object = None  # The kernel and the operation, if only its packed values are left.

    def with_rows(self, transposed: bool, gap: int = 0) -> "ArrayForm":
        """With the strides of rows, or of columns, that have `gap` unused elements after each."""
        leading = swapped(self.shape, transposed)[-1] + gap
        view = View.of(Span(None, 0, 0), self.shape, self.dtype, transposed, leading)
        return self._replace(strides=view.strides)

    def has_whole_rows(self, transposed: bool) -> bool:
        """Whether the elements of a row, or of a column, lie side by side. A vector needs not."""
        if len(self.shape) < 2 or 0 in self.shape:
            return True
        axis = -2 if transposed else -1
        return self.shape[axis] == 1 or self.strides[axis] == self.dtype.itemsize

    def gap(self, transposed: bool) -> int | None:
        """As `with_rows` takes it. None if one leading dimension does not describe the strides."""
        (*outer, row), strides = (
            swapped(sizes, transposed) for sizes in (self.shape, self.strides)
        )
        steps = [step for size, step in zip(outer, strides, strict=False) if size > 1]
        gap = max(0, steps[-1] // self.dtype.itemsize - row) if steps else 0
        axes = zip(self.shape, self.strides, self.with_rows(transposed, gap).strides, strict=True)
        return gap if all(size <= 1 or ours == theirs for size, ours, theirs in axes) else None

    def is_contiguous(self, transposed: bool) -> bool:
        return self.gap(transposed) == 0

    def overlaps(self, address: int, other: "ArrayForm", other_address: int) -> bool:
        """Whether they share an element. Neighbouring columns of one array do not."""
        return np.shares_memory(self._outline(address), other._outline(other_address))

    def view(self, address: Any, owner: object = None) -> View:
        reach = sum((size - 1) * step for size, step in zip(self.shape, self.strides, strict=True))
        span = self.backend.span_at(address, reach + self.dtype.itemsize, owner)
        return View(span, self.shape, self.strides, self.dtype)

    def _outline(self, address: int) -> np.ndarray:
        """Never to be read: the address may be a device's."""
        layout = {"data": (address, True), "shape": self.shape, "strides": self.strides}
        interface = {**layout, "typestr": f"|V{self.dtype.itemsize}", "version": 3}
        return np.asarray(SimpleNamespace(__array_interface__=interface))
