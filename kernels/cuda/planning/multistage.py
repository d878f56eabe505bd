"""Plans for the kernels that are built on multistage.cuh."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from ..passes.slices import Slices
from ..runtime.driver import Gpu, Launch
from .costs import Costs
from .plan import Plan, spell
from .problem import ALIGNMENT, CACHE_LINE, Matrix, Problem, cdiv, round_up
from .traffic import Traffic

THREADS = 256
MOST_WAVES = 16  # With more tiles than that, each block takes several.


class Tile(NamedTuple):
    bm: int
    bn: int
    bk: int
    stages: int
    tm: int  # What one thread sums, or with tensor cores one warp.
    tn: int
    threads: int = THREADS

    def stage_bytes(self, itemsize: int) -> int:
        return (self.bm + self.bn) * self.bk * itemsize


@dataclass(frozen=True, eq=False)
class MultistagePlan(Plan):
    tile: Tile

    @classmethod
    def over(cls, gpu: Gpu, problem: Problem, tiles: Iterable[Tile]) -> Iterator[Self]:
        tall = problem.tall()
        for tile in tiles:
            room = gpu.shared_bytes // tile.stage_bytes(problem.itemsize)
            if room < 2 or tile.bn * problem.itemsize < ALIGNMENT:
                continue
            if tile.threads < THREADS and problem.batches == 1:
                continue
            turned = problem if tile.bm == tile.bn else tall
            count = turned.tiles(tile.bm, tile.bn)
            for slices in Slices.choices(gpu, turned, tile.bk, count):
                plan = cls(gpu, turned, slices, tile._replace(stages=min(tile.stages, room)))
                if plan.shared <= gpu.shared_bytes:
                    yield plan

    @property
    @abstractmethod
    def groups(self) -> int:
        """How many groups of a block's threads take turns along k."""

    @property
    @abstractmethod
    def most_residents(self) -> int:
        """How many blocks a multiprocessor has the registers for, as in the launch bounds."""

    @abstractmethod
    def arithmetic(self, costs: Costs) -> float:
        """Cycles to multiply a stage."""

    def writing(self, costs: Costs) -> float:
        """Cycles for each element of a tile."""
        return costs.spilled * self.groups + costs.written

    @cached_property
    def terms(self) -> int:
        return self.tile.bm * self.tile.bn * self.tile.bk

    @cached_property
    def shared_reads(self) -> float:
        """Of 128 bytes each, in a step."""
        return self.terms * (1 / self.tile.tm + 1 / self.tile.tn) * self.problem.itemsize / 128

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

    @property
    def reserved(self) -> int:
        """Shared memory that keeps a multiprocessor to its share of the blocks. They may start
        while the last call's slices are added, and the first to be free would take all that fit."""
        if self.slices.count == 1 or self.gpu.capability < 90:
            return 0
        return self.gpu.shared_bytes // (cdiv(self.tiles, self.gpu.multiprocessors) + 1) + 1

    @cached_property
    def tiles(self) -> int:
        return self.problem.tiles(self.tile.bm, self.tile.bn) * self.slices.count

    @property
    def piece(self) -> tuple[int, int, int]:
        return self.tile.bm, self.tile.bn, 1

    @property
    def macros(self) -> tuple[str, ...]:
        return f"-DBLOCK_THREADS={self.tile.threads}", *self.problem.macros

    @property
    def choices(self) -> tuple[str, ...]:
        tile = self.tile
        return f"{tile.bm}x{tile.bn}", f"{tile.threads} threads" * (tile.threads < THREADS)

    @cached_property
    def traffic(self) -> Traffic:
        a, b, itemsize = self.problem.a, self.problem.b, self.problem.itemsize
        waste = (a.straddling(itemsize), b.straddling(itemsize))
        return Traffic.of(self.gpu, self.problem, self.grid, self.order, waste, waste)

    def estimate(self, costs: Costs) -> float:
        gpu, problem, tile, steps = self.gpu, self.problem, self.tile, self.slices.steps
        copying = self._copying(costs, problem.a, tile.bm) + self._copying(
            costs, problem.b, tile.bn
        )
        step = self.arithmetic(costs) + copying
        pause = costs.multistage_step + costs.copy_wait * copying
        ends = self.writing(costs) * tile.bm * tile.bn

        def wave(tiles: int) -> float:
            """The blocks of a multiprocessor share its units, but they wait at the same time."""
            waiting = costs.latency + steps * pause + costs.adding * self.groups
            busy = costs.slowest(
                cdiv(tiles, gpu.multiprocessors) * (steps * step + ends) + waiting,
                steps * costs.multistage_queued / (tile.stages - 1),
            )
            return self.traffic.beside(costs, busy / gpu.megahertz, tiles / self.tiles)

        residents = max(min(gpu.shared_bytes // self.shared, self.most_residents), 1)
        full, rest = divmod(self.tiles - 1, slots := residents * gpu.multiprocessors)
        starting = costs.block * min(self.tiles, gpu.multiprocessors) / gpu.megahertz
        product = starting + (full * wave(slots) if full else 0) + wave(rest + 1)
        return costs.multistage_launch + product + self.slices.microseconds(gpu, costs)

    def product(self, a: int, b: int, output: bytes, work: bytes, scratch: int) -> list[Launch]:
        most = MOST_WAVES * THREADS // self.tile.threads * self.gpu.multiprocessors
        tiles = min(self.tile_list.capacity if self.problem.groups else self.tiles, most)
        rows = 4 if self.tile.threads == 32 else 1  # Of threads, as in multistage.cuh.
        grid = (cdiv(tiles, rows), 1)
        shared = max(rows * round_up(self.shared, CACHE_LINE), self.reserved)
        operands = (self.problem.a.packed(a), self.problem.b.packed(b))
        return [Launch(self.entry, grid, *operands, output, work, shared=shared, rows=rows)]

    def _vector(self, matrix: Matrix) -> int:
        return matrix.vector(self.problem.itemsize)

    def _copying(self, costs: Costs, matrix: Matrix, rows: int) -> float:
        """Cycles for a step of an operand."""
        itemsize, vector = self.problem.itemsize, self._vector(matrix)
        copies = rows * self.tile.bk / 32 / vector
        if vector * itemsize < ALIGNMENT:
            return copies * (costs.plain_copy if vector * itemsize < 4 else costs.narrow_copy)
        piece = self.tile.bk if matrix.k_major else rows
        waste = max(min(CACHE_LINE // itemsize, matrix.inner) / piece - 1, 0)
        ragged = costs.ragged_copy * matrix.straddling(itemsize)
        return copies * (costs.copy + ragged + costs.wasted_copy * waste)
