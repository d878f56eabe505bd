"""Plans for the kernels that are built on multistage.cuh."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import gcd
from typing import NamedTuple, Self

from ._driver import Gpu, launch
from ._plan import Plan, spell
from ._problem import ALIGNMENT, Problem, cdiv
from ._slices import Slices

THREADS = 256
MOST_WAVES = 16  # Then blocks take several tiles each, so a launch that is called off ends soon.


class Tile(NamedTuple):
    bm: int
    bn: int
    bk: int
    stages: int
    tm: int  # What one thread sums, or with tensor cores one warp.
    tn: int
    step_ns: float = 500  # For bk terms, on a multiprocessor that is kept busy.


@dataclass(frozen=True)
class MultistagePlan(Plan):
    tile: Tile

    @classmethod
    def over(cls, gpu: Gpu, problem: Problem, tiles: Iterable[Tile]) -> Iterator[Self]:
        tall = problem if problem.m >= problem.n else problem.transpose()
        for tile in tiles:
            turned = problem if tile.bm == tile.bn else tall
            count = cdiv(turned.m, tile.bm) * cdiv(turned.n, tile.bn)
            for slices in Slices.choices(gpu, turned, tile.bk, count):
                plan = cls(gpu, turned, slices, tile)
                if tile.bn * problem.itemsize >= ALIGNMENT and plan.shared <= gpu.shared_bytes:
                    yield plan

    @property
    @abstractmethod
    def groups(self) -> int:
        """How many groups of a block's threads take turns along k."""

    def instance(self, kernel: str) -> str:
        problem, tile = self.problem, self.tile
        majors = (problem.a.k_major, problem.b.k_major)
        tiling = spell("Tiling", problem.dtype, *tile[:4], *majors, *self.vectors)
        return spell(kernel, tiling, tile.tm, tile.tn)

    @cached_property
    def vectors(self) -> tuple[int, int]:
        """How many elements of A, and of B, one instruction copies."""
        a, b, size = self.problem.a, self.problem.b, self.problem.itemsize
        return gcd(a.vector_bytes // size, a.inner), gcd(b.vector_bytes // size, b.inner)

    @cached_property
    def shared(self) -> int:
        problem, tile = self.problem, self.tile
        stage = (tile.bm + tile.bn) * tile.bk * problem.itemsize
        return max(tile.stages * stage, self.groups * tile.bm * (tile.bn + 1) * 4)

    @cached_property
    def tiles(self) -> int:
        problem, tile = self.problem, self.tile
        return cdiv(problem.m, tile.bm) * cdiv(problem.n, tile.bn) * self.slices.parts

    @property
    def microseconds(self) -> float:
        waves = cdiv(self.tiles, self.gpu.multiprocessors)
        return (
            2 + waves * (1 + self.slices.steps * self.tile.step_ns / 1e3) + self.slices.microseconds
        )

    def launch(self, a: int, b: int, c: int, *more: bytes) -> None:
        blocks = min(self.tiles, MOST_WAVES * self.gpu.multiprocessors)
        operands = (self.problem.a.packed(a), self.problem.b.packed(b))
        with self.slices.summed(self.gpu, c) as output:
            arguments = (*operands, *output, *more)
            launch(self.gpu, self.entry, blocks, (THREADS, 1), *arguments, shared=self.shared)
