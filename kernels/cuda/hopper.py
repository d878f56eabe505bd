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
from ._specialized import ARCH, MOST_STAGES, SpecializedPlan, Tile

SOURCE = Path(__file__).with_name("hopper.cu")
TILES = (
    Tile(128, 256, 2, 1, step=0.539, ends=1.2),
    Tile(128, 256, 1, 2, step=0.531, ends=1.1),
    Tile(128, 192, 2, 1, step=0.409, ends=0.89),
    Tile(128, 192, 1, 1, step=0.368, ends=0.87),
    Tile(128, 128, 1, 1, step=0.274, ends=0.59),
    Tile(128, 64, 1, 1, step=0.165, ends=0.34),
    Tile(64, 128, 1, 1, step=0.132, ends=0.37),
    Tile(64, 64, 2, 1, step=0.138, ends=0.13),
    Tile(64, 64, 1, 1, step=0.0912, ends=0.16),
    Tile(64, 32, 1, 1, step=0.101, ends=0.18),
    Tile(128, 16, 1, 1, step=0.114, ends=0.27),
    Tile(64, 16, 1, 1, step=0.0913, ends=0.17),
)
BOX = (64, 16)  # What a warp of DeferredWriter sends at a time.


class HopperPlan(SpecializedPlan):
    PLANES = 1

    @cached_property
    def defers(self) -> bool:
        return self.tile.bn >= BOX[0] and self.slices.parts == 1 and not self.problem.transposed

    @cached_property
    def entry(self) -> Entry:
        writer = "DeferredWriter" if self.defers else "DirectWriter"
        return Entry(SOURCE, spell("hopper", self.tiling(self.problem.dtype), writer), ARCH)

    @property
    def buffer_bytes(self) -> int:
        return 2 * self.tile.bm * BOX[0] * 2 if self.defers else 0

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
        m, n = self.problem.m, self.problem.n
        mapped = self.defers and self.problem.c_is_aligned
        self.launch(a, b, c, tensor_map(c, (n, m, 1), n, BOX) if mapped else NO_MAP, INT(mapped))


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
