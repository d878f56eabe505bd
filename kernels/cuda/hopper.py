"""Hopper's own way: TMA moves the operands, wgmma reads them from shared memory, nobody waits.

One block stays on each multiprocessor and walks through the tiles. A producer thread keeps a ring
of stages full, and consumer warpgroups do nothing but multiply. Two blocks form a cluster and
share the operand that their tiles have in common, which cuts the reads from L2 by a third. A
finished tile is written while the next is being summed. Sums are float32 and are rounded once.

TMA needs lines that start at multiples of 16 bytes. Other operands are first copied into such
lines, on the clock. Large products are limited by the tensor cores and the card's power.
"""

# gpumm: dtype = float16, bfloat16
# gpumm: layout = nn, nt, tn, tt
# gpumm: arch = sm_90a

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import cupy

from . import _costs
from ._driver import NO_MAP, Entry, Gpu, launch, tensor_map
from ._plan import multiply, spell
from ._problem import INT, Problem
from ._repack import ALIGN_LINES, PATCH_THREADS, Repack
from ._specialized import ARCH, MOST_STAGES, SpecializedPlan, Tile, strip_width

SOURCE = Path(__file__).with_name("hopper.cu")
# Many widths, so that a mid-sized C can be cut into close to a whole number of waves.
TILES = (
    Tile(128, 256, 2, 1, step=0.503, ends=1.4),
    Tile(128, 256, 1, 2, step=0.503, ends=1.2),
    Tile(128, 256, 1, 1, step=0.448, ends=1.3),
    Tile(128, 192, 2, 1, step=0.381, ends=1.0),
    Tile(128, 192, 1, 1, step=0.32, ends=1.0),
    Tile(128, 160, 2, 1, step=0.336, ends=0.93),
    Tile(128, 128, 2, 1, step=0.293, ends=0.64),
    Tile(128, 128, 1, 1, step=0.231, ends=0.67),
    Tile(128, 96, 2, 1, step=0.266, ends=0.38),
    Tile(128, 96, 1, 1, step=0.2, ends=0.38),
    Tile(128, 64, 1, 2, step=0.183, ends=0.34),
    Tile(128, 64, 1, 1, step=0.126, ends=0.32),
    Tile(128, 16, 1, 1, step=0.0978, ends=0.24),
    Tile(64, 128, 1, 1, step=0.0908, ends=0.41),
    Tile(64, 64, 2, 1, step=0.13, ends=0.13),
    Tile(64, 64, 1, 2, step=0.113, ends=0.15),
    Tile(64, 64, 1, 1, step=0.0579, ends=0.14),
    Tile(64, 32, 2, 1, step=0.112, ends=0.12),
    Tile(64, 32, 1, 1, step=0.104, ends=0.13),
    Tile(64, 16, 1, 1, step=0.0932, ends=0.13),
)


class HopperPlan(SpecializedPlan):
    PLANES = 1

    @cached_property
    def defers(self) -> bool:
        return self.tile.bn >= 64 and self.slices.parts == 1 and not self.problem.transposed

    @cached_property
    def entry(self) -> Entry:
        writer = "DeferredWriter" if self.defers else "DirectWriter"
        return Entry(SOURCE, spell("hopper", self.tiling(self.problem.dtype), writer), ARCH)

    @property
    def buffer_bytes(self) -> int:
        return 2 * self.tile.bm * strip_width(self.tile.bn) * 2 if self.defers else 0

    @property
    def residents(self) -> int:
        """Two small blocks hide each other's waits, or let the next launch get ready."""
        small = self.tile.bm + self.tile.bn <= 128
        busy = self.tiles > self.gpu.multiprocessors
        return 2 if small and (busy or self.slices.steps <= MOST_STAGES) else 1

    @property
    def microseconds(self) -> float:
        product = self.product_microseconds(not (self.defers and self.problem.c_is_aligned))
        if self.a.planes or self.b.planes:
            return _costs.ALIGN_LAUNCH + _costs.ALIGN_PASSES * self.pass_microseconds() + product
        return product

    def run(self, a: int, b: int, c: int) -> None:
        if patches := self.a.patches + self.b.patches:
            copies = cupy.cuda.alloc(self.a.nbytes + self.b.nbytes)
            a_copy, b_copy = copies.ptr, copies.ptr + self.a.nbytes
            jobs = (self.a.packed(a, a_copy), self.b.packed(b, b_copy))
            launch(self.gpu, ALIGN_LINES, patches, PATCH_THREADS, *jobs)
            a, b = a_copy if self.a.planes else a, b_copy if self.b.planes else b
        if self.defers and self.problem.c_is_aligned:
            m, n, box = self.problem.m, self.problem.n, (strip_width(self.tile.bn), 16)
            self.launch(a, b, c, tensor_map(c, (n, m, 1), n, box), INT(True))
        else:
            self.launch(a, b, c, NO_MAP, INT(False))


def plans(gpu: Gpu, problem: Problem) -> Iterator[HopperPlan]:
    if gpu.capability != 90 or problem.itemsize != 2:
        return
    a, b = Repack.if_unaligned(problem.a), Repack.if_unaligned(problem.b)
    yield from HopperPlan.over(gpu, problem, _narrow_enough(problem.n), a, b)
    if problem.m < min(64, problem.n):  # A tile has at least 64 rows, but may have 16 columns.
        yield from HopperPlan.over(gpu, problem.transpose(), _narrow_enough(problem.m), b, a)


def _narrow_enough(columns: int) -> list[Tile]:
    return [tile for tile in TILES if tile.bn < 2 * max(columns, 16)]


def matmul(a: cupy.ndarray, b: cupy.ndarray, out: cupy.ndarray) -> None:
    multiply(plans, a, b, out)
