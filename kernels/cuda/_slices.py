"""Cutting k into slices, so that a product with few tiles still fills the GPU.

Each slice writes its own float32 copy of C, and a second kernel adds them in a fixed order.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import cupy

from . import _costs
from ._driver import Entry, Gpu, launch
from ._problem import INT, LONG, POINTER, Problem, cdiv, round_up

SOURCE = Path(__file__).with_name("_slices.cu")
THREADS = 256
OUTPUT, WORK = struct.Struct("PPqii"), struct.Struct("5i")  # See problem.cuh.


class Slices(NamedTuple):
    problem: Problem
    parts: int
    steps: int  # Of BK terms, in each part but the last.

    @classmethod
    def cut(cls, problem: Problem, bk: int, at_most: int) -> "Slices":
        steps = cdiv(cdiv(problem.k, bk), at_most)
        return cls(problem, cdiv(problem.k, bk * steps), steps)

    @classmethod
    def choices(cls, gpu: Gpu, problem: Problem, bk: int, tiles: int) -> list["Slices"]:
        """No cut, a few small ones, and those that just fill a whole number of waves."""
        counts = {1, *(waves * gpu.multiprocessors // tiles for waves in (1, 2, 3, 4))}
        counts |= {count for count in (2, 4, 8) if count * tiles < gpu.multiprocessors}
        return sorted({cls.cut(problem, bk, count) for count in counts if count})

    @property
    def stride(self) -> int:
        return round_up(self.problem.m * self.problem.n, 4)

    @property
    def workspace(self) -> int:
        return 4 * self.stride * self.parts if self.parts > 1 else 0

    @property
    def microseconds(self) -> float:
        return _costs.SLICES_LAUNCH + self.workspace / _costs.SLICES_RATE if self.parts > 1 else 0

    @property
    def entry(self) -> Entry:
        return Entry(SOURCE, f"add_slices<{self.problem.dtype}>")

    @contextmanager
    def summed(self, gpu: Gpu, c: int) -> Iterator[tuple[bytes, bytes]]:
        """The `Output` and `Work` arguments for a launch. Afterwards, adds its slices into C."""
        problem = self.problem
        strides = (1, problem.m) if problem.transposed else (problem.n, 1)
        work = WORK.pack(problem.m, problem.n, problem.k, self.parts, self.steps)
        if self.parts == 1:
            yield OUTPUT.pack(c, 0, 0, *strides), work
            return
        partials = cupy.cuda.alloc(self.workspace)
        yield OUTPUT.pack(c, partials.ptr, self.stride, *strides), work
        sharers = min(1 << (cdiv(self.parts, 4) - 1).bit_length(), 32)  # Four slices each.
        width = THREADS // sharers
        launch(
            gpu, self.entry, cdiv(self.stride, 4 * width), (width, sharers),
            POINTER(c), POINTER(partials.ptr), LONG(self.stride), INT(problem.m * problem.n),
            INT(self.parts),
        )  # fmt: skip
