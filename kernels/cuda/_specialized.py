"""Plans for the kernels that are built on specialized.cuh."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import gcd
from typing import ClassVar, NamedTuple, Self

from . import _costs
from ._driver import Gpu, launch, tensor_map
from ._plan import Plan, spell
from ._problem import INT, Matrix, Problem, cdiv, round_up
from ._repack import Repack
from ._slices import Slices

ARCH = "sm_90a"
BK = 64
MOST_STAGES = 16
OTHER_SHARED_BYTES = 2048  # The barriers, padding, and what the driver keeps for each block.


class Tile(NamedTuple):
    bm: int
    bn: int
    cm: int  # A cluster is cm × cn tiles.
    cn: int
    step: float  # Microseconds for BK terms,
    ends: float  # and to start and finish the tile.

    def count(self, problem: Problem) -> int:
        clusters = cdiv(problem.m, self.bm * self.cm) * cdiv(problem.n, self.bn * self.cn)
        return clusters * self.cm * self.cn


@dataclass(frozen=True)
class SpecializedPlan(Plan):
    PLANES: ClassVar[int]
    tile: Tile
    a: Repack
    b: Repack

    @classmethod
    def over(
        cls, gpu: Gpu, problem: Problem, tiles: Iterable[Tile], a: Repack, b: Repack
    ) -> Iterator[Self]:
        for tile in tiles:
            if problem.m <= tile.bm * (tile.cm - 1) or problem.n <= tile.bn * (tile.cn - 1):
                continue  # Half of every cluster would lie outside C.
            for slices in Slices.choices(gpu, problem, BK, tile.count(problem)):
                yield cls(gpu, problem, slices, tile, a, b)

    def tiling(self, element: str) -> str:
        majors = (self.a.target.k_major, self.b.target.k_major)
        return spell("Tiling", element, *self.tile[:4], *majors, self.PLANES)

    @property
    def workspace(self) -> int:
        return self.a.nbytes + self.b.nbytes + self.slices.workspace

    @cached_property
    def tiles(self) -> int:
        return self.tile.count(self.problem) * self.slices.parts

    @property
    def residents(self) -> int:
        """How many blocks share a multiprocessor."""
        return 1

    @property
    def buffer_bytes(self) -> int:
        """The shared memory that the kernel uses beyond its stages."""
        return 0

    @cached_property
    def blocks(self) -> int:
        """The fewest that need no extra wave."""
        cluster = self.tile.cm * self.tile.cn
        most = self.residents * self.gpu.multiprocessors // cluster * cluster
        return round_up(cdiv(self.tiles, cdiv(self.tiles, most)), cluster)

    @cached_property
    def stage_bytes(self) -> int:
        return self.PLANES * (self.tile.bm + self.tile.bn) * BK * 2

    @cached_property
    def stages(self) -> int:
        room = self.gpu.shared_bytes // self.residents - OTHER_SHARED_BYTES - self.buffer_bytes
        return min(room // self.stage_bytes, MOST_STAGES)

    def product_microseconds(self, scatters: bool) -> float:
        """`scatters` if the consumers write C themselves."""
        tile, waves = self.tile, cdiv(self.tiles, self.gpu.multiprocessors)
        lines = _lines(self.a.target, tile.bm) / tile.cn + _lines(self.b.target, tile.bn) / tile.cm
        step = _costs.slowest(tile.step, self.PLANES * lines * _costs.TMA_LINE)
        ends = tile.ends + scatters * tile.bm * tile.bn * _costs.SCATTERED_STORE
        busy = waves * (ends + self.slices.steps * step)
        overlapped = self.overlapped(busy, tile.bm * tile.cm, tile.bn * tile.cn)
        return _costs.SPECIALIZED_LAUNCH + overlapped + self.slices.microseconds

    def pass_microseconds(self) -> float:
        """For reading or writing the copies once."""
        nbytes = self.a.nbytes + self.b.nbytes
        return nbytes / _costs.memory_rate(self.gpu, nbytes + self.problem.operand_bytes)

    def launch(self, a: int, b: int, c: int, *more: bytes) -> None:
        """`a` and `b` are the addresses of what TMA reads."""
        tile, cluster = self.tile, self.tile.cm * self.tile.cn
        maps = (
            self._map(a, self.a.target, tile.bm, sharers=tile.cn),
            self._map(b, self.b.target, tile.bn, sharers=tile.cm),
        )
        with self.slices.summed(self.gpu, c) as output:
            launch(
                self.gpu, self.entry, self.blocks, (2 * tile.bm + 128, 1),
                *maps, *output, INT(self.stages), *more,
                shared=self.stages * self.stage_bytes + self.buffer_bytes, cluster=cluster,
            )  # fmt: skip

    def _map(self, address: int, matrix: Matrix, rows: int, sharers: int) -> bytes:
        width, lines = (BK, rows) if matrix.k_major else (strip_width(rows), BK)
        sizes = (matrix.inner, matrix.outer, self.PLANES)
        return tensor_map(address, sizes, matrix.outer_stride, (width, lines // sharers))


def strip_width(size: int) -> int:
    """As in specialized.cuh."""
    return gcd(size, 64)


def _lines(matrix: Matrix, rows: int) -> int:
    """The cache lines that one panel is read from."""
    lines = rows if matrix.k_major else rows // strip_width(rows) * BK
    return lines * (1 + matrix.straddles(itemsize=2))
