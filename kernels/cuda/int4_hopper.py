"""4-bit weights for many rows of A, on hopper.py's ring of stages.

wgmma can take its first operand from registers. So the product is turned round: the packed weights
come through the ring as they are, and each warpgroup widens and scales its 64 columns of them while
the step before is being multiplied. That is done once for up to 256 rows of A, which wgmma reads
from shared memory. Limited by widening the weights up to about 64 rows, and then by the tensor
cores.
"""

# gpumm: op = int4
# gpumm: pack = pack
# gpumm: dtype = float16, bfloat16
# gpumm: layout = nn, nt
# gpumm: arch = sm_90a

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from struct import Struct

from cupy import ndarray as Array

from pytest_gpumm.backends.base import Replay

from . import hopper
from .passes.nibbles import SLAB, pack, pose, slab_bytes, slabs
from .passes.repack import Repack
from .planning.costs import Costs
from .planning.operations import run
from .planning.panel import BK
from .planning.problem import Problem, cdiv, round_up
from .planning.schedule import Edge
from .planning.specialized import ARCH, WGMMA_RATE
from .runtime.driver import Entry, Gpu, Launch

__all__ = ["pack"]

SOURCE = Path(__file__).with_name("int4_hopper.cu")
SLABS = Struct("Pii")
WIDTHS = {64: range(16, 257, 16), 128: range(16, 257, 16), 192: range(16, 161, 16)}


class Int4Plan(hopper.HopperPlan):
    """Its `problem` is turned round, so its `a` is the weights."""

    TILING = "Int4Tiling"
    takes_map_of_c = True

    @cached_property
    def entry(self) -> Entry:
        name = self.instance("int4_hopper", self.problem.dtype, self.stays)
        return Entry(SOURCE, name, ARCH, self.problem.macros)

    @cached_property
    def edges(self) -> tuple[Edge, Edge]:
        """Slabs come whole."""
        return Edge(), super().edges[1]

    @cached_property
    def stage_bytes(self) -> int:
        return round_up(self.tile.bm // SLAB * slab_bytes(2), 1024) + self.tile.bn * BK * 2

    @cached_property
    def share(self) -> int:
        return 16 * cdiv(self.tile.bn, 16 * self.parts)

    @property
    def buffer_bytes(self) -> int:
        return self.tile.bm // 64 * cdiv(self.share, 64) * hopper.BOX_BYTES

    @cached_property
    def fewest_stages(self) -> int:
        return cdiv((self.parts - 1) * self.tile.bm * self.share * 4, self.stage_bytes)

    @property
    def hides_writing(self) -> bool:
        return False

    def _wave(self, costs: Costs, clusters: int) -> float:
        (bm, bn, *_), gpu, problem = self.tile, self.gpu, self.problem
        sharers = cdiv(clusters, gpu.clusters[self.cluster - 1])
        step = costs.slowest(
            costs.wgmma * sharers * bm * bn * BK / WGMMA_RATE,
            costs.widening * sharers * bm,
            costs.widening_step + costs.widening_wait * bn,
        )
        moved = problem.m * problem.k / 2 + problem.n * (problem.k + problem.m) * problem.itemsize
        memory = costs.read * moved / gpu.memory_rate * clusters / self.jobs
        asked = clusters * self.parts * self.steps * bn * BK * 2 / gpu.memory_rate
        busy = self.steps * step / gpu.megahertz
        return costs.slowest(busy, memory, costs.widening_l2 * asked)

    def launches(self, addresses: tuple[int, ...], workspace: int) -> list[Launch]:
        a, packed, _, out = addresses
        return super().launches((a, packed, out), workspace)

    def map_of_a(self, address: int) -> bytes:
        return SLABS.pack(address, *slabs(self.problem.m, self.problem.k))


def plans(gpu: Gpu, problem: Problem) -> Iterator[Int4Plan]:
    turned = problem.transpose()
    weights, rows = Repack(turned.a, turned.a, planes=0), Repack.if_unaligned(turned.b)
    if gpu.capability != 90 or problem.itemsize != 2 or rows.planes or not turned.b.k_major:
        return
    for tile in hopper.tiles(turned, WIDTHS):
        for slices, parts in hopper.cuts(gpu, turned, tile):
            plan = Int4Plan(gpu, turned, slices, tile, weights, rows, parts)
            if tile.across == 1 and tile.down <= 2 and slices.count == 1 and plan.fits:
                yield plan


def int4(a: Array, b: Array, scale_b: Array, out: Array) -> Replay:
    return run(plans, pose, a, b, scale_b, out)
