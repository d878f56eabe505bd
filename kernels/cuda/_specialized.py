"""Plans for the kernels that are built on specialized.cuh."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

from ._driver import Gpu, launch, tensor_map
from ._plan import Plan, spell
from ._problem import INT, Matrix, Problem, cdiv
from ._repack import Repack
from ._slices import Slices

ARCH = "sm_90a"
BK = 64
MOST_STAGES = 16
BARRIER_BYTES = 1024  # With the padding that aligns the stages.


class Tile(NamedTuple):
    bm: int
    bn: int
    cm: int = 1  # A cluster is cm × cn tiles.
    cn: int = 1
    step_ns: float = 500  # For BK terms.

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

    @cached_property
    def blocks(self) -> int:
        cluster = self.tile.cm * self.tile.cn
        return min(self.tiles, self.gpu.multiprocessors // cluster * cluster)

    @property
    def buffer_bytes(self) -> int:
        """The shared memory that the kernel uses beyond its stages."""
        return 0

    @property
    def stage_bytes(self) -> int:
        return self.PLANES * (self.tile.bm + self.tile.bn) * BK * 2

    @cached_property
    def stages(self) -> int:
        room = self.gpu.shared_bytes - BARRIER_BYTES - self.buffer_bytes
        return min(room // self.stage_bytes, MOST_STAGES)

    @property
    def microseconds(self) -> float:
        waves = cdiv(self.tiles, self.gpu.multiprocessors)
        return (
            2 + waves * (1 + self.slices.steps * self.tile.step_ns / 1e3) + self.slices.microseconds
        )

    def launch(self, a: int, b: int, c: int, *more: bytes) -> None:
        """`a` and `b` are the addresses of what TMA reads."""
        tile, cluster = self.tile, self.tile.cm * self.tile.cn
        blocks = self.blocks
        maps = (
            self._map(a, self.a.target, tile.bm, sharers=tile.cn),
            self._map(b, self.b.target, tile.bn, sharers=tile.cm),
        )
        with self.slices.summed(self.gpu, c) as output:
            launch(
                self.gpu, self.entry, blocks, (2 * tile.bm + 128, 1),
                *maps, *output, INT(self.stages), *more,
                shared=self.stages * self.stage_bytes + self.buffer_bytes, cluster=cluster,
            )  # fmt: skip

    def _map(self, address: int, matrix: Matrix, rows: int, sharers: int) -> bytes:
        width, lines = (BK, rows) if matrix.k_major else (min(rows, 64), BK)
        sizes = (matrix.inner, matrix.outer, self.PLANES)
        return tensor_map(address, sizes, matrix.outer_stride, (width, lines // sharers))
