"""Plans for the kernels that are built on multistage.cuh."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import gcd
from typing import NamedTuple, Self

from . import _costs
from ._driver import Gpu, launch
from ._plan import Plan, spell
from ._problem import ALIGNMENT, CACHE_LINE, Matrix, Problem, cdiv
from ._slices import Slices

THREADS = 256


class Tile(NamedTuple):
    bm: int
    bn: int
    bk: int
    stages: int
    tm: int  # What one thread sums, or with tensor cores one warp.
    tn: int
    step: float  # Microseconds for bk terms,
    ends: float  # and to start and finish the tile.

    def stage_bytes(self, itemsize: int) -> int:
        return (self.bm + self.bn) * self.bk * itemsize


@dataclass(frozen=True)
class MultistagePlan(Plan):
    tile: Tile

    @classmethod
    def over(cls, gpu: Gpu, problem: Problem, tiles: Iterable[Tile]) -> Iterator[Self]:
        tall = problem if problem.m >= problem.n else problem.transpose()
        for tile in tiles:
            room = gpu.shared_bytes // tile.stage_bytes(problem.itemsize)
            if room < 2 or tile.bn * problem.itemsize < ALIGNMENT:
                continue
            turned = problem if tile.bm == tile.bn else tall
            count = cdiv(turned.m, tile.bm) * cdiv(turned.n, tile.bn)
            for slices in Slices.choices(gpu, turned, tile.bk, count):
                plan = cls(gpu, turned, slices, tile._replace(stages=min(tile.stages, room)))
                if plan.shared <= gpu.shared_bytes:
                    yield plan

    @property
    @abstractmethod
    def groups(self) -> int:
        """How many groups of a block's threads take turns along k."""

    def instance(self, kernel: str) -> str:
        a, b, tile = self.problem.a, self.problem.b, self.tile
        operands = (a.k_major, b.k_major, self._vector(a), self._vector(b))
        tiling = spell("Tiling", self.problem.dtype, *tile[:4], *operands)
        return spell(kernel, tiling, tile.tm, tile.tn)

    @cached_property
    def shared(self) -> int:
        tile = self.tile
        sums = self.groups * tile.bm * (tile.bn + 1) * 4
        return max(tile.stages * tile.stage_bytes(self.problem.itemsize), sums)

    @cached_property
    def tiles(self) -> int:
        problem, tile = self.problem, self.tile
        return cdiv(problem.m, tile.bm) * cdiv(problem.n, tile.bn) * self.slices.parts

    @property
    def microseconds(self) -> float:
        tile, waves = self.tile, cdiv(self.tiles, self.gpu.multiprocessors)
        step = (
            tile.step + self._delay(self.problem.a, tile.bm) + self._delay(self.problem.b, tile.bn)
        )
        busy = waves * (tile.ends + self.slices.steps * step) * (_costs.ALONE if waves == 1 else 1)
        overlapped = self.overlapped(busy, tile.bm, tile.bn)
        return _costs.MULTISTAGE_LAUNCH + overlapped + self.slices.microseconds

    def launch(self, a: int, b: int, c: int, *more: bytes, waves: int = 16) -> None:
        """With more tiles than fit in so many `waves`, each block takes several."""
        blocks = min(self.tiles, waves * self.gpu.multiprocessors)
        operands = (self.problem.a.packed(a), self.problem.b.packed(b))
        with self.slices.summed(self.gpu, c) as output:
            arguments = (*operands, *output, *more)
            launch(self.gpu, self.entry, blocks, (THREADS, 1), *arguments, shared=self.shared)

    def _vector(self, matrix: Matrix) -> int:
        """How many elements one instruction copies."""
        return gcd(matrix.vector_bytes // self.problem.itemsize, matrix.inner)

    def _delay(self, matrix: Matrix, rows: int) -> float:
        """What an operand's poor alignment adds to a step."""
        itemsize, vector = self.problem.itemsize, self._vector(matrix)
        copies = rows * self.tile.bk / THREADS / vector
        if vector * itemsize < ALIGNMENT:
            return copies * (_costs.PLAIN_COPY if vector * itemsize < 4 else _costs.NARROW_COPY)
        piece = self.tile.bk if matrix.k_major else rows
        waste = max(min(CACHE_LINE // itemsize, matrix.inner) / piece - 1, 0)
        return copies * (_costs.RAGGED_COPY * matrix.straddles(itemsize) + _costs.WASTE * waste)
