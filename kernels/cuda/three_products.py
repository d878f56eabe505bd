"""float32 for small matrices and thin ones, from three TF32 products on tensor cores.

split_precision.py first rewrites both operands, which pays only if each element is used hundreds
of times. Here a warp splits each element in its registers, as high + low, and

    A·B ≈ high·high + high·low + low·high.

TF32 keeps 11 bits of each part. With u = 2⁻²⁴ that costs each term at most 10u of its size. It has
float32's exponents, so nothing needs a scale of its own. A tile with an Inf, a NaN, an input beyond
about 2⁹¹ or a sum beyond 2⁸⁰ is computed again with plain arithmetic.

Limited by memory, or by mma.sync at a third of its TF32 rate.
"""

# gpumm: op = batched
# gpumm: dtype = float32
# gpumm: layout = nn, nt, tn, tt
# gpumm: arch = sm_80

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from cupy import ndarray as Array

from pytest_gpumm.backends.base import Replay

from .passes.slices import Slices
from .planning.costs import Costs
from .planning.multistage import MultistagePlan, Tile
from .planning.operations import batches, run
from .planning.plan import spell
from .planning.problem import Problem
from .runtime.driver import Entry, Gpu

SOURCE = Path(__file__).with_name("three_products.cu")
SQUARE = Tile(64, 64, 32, 3, 32, 32, threads=128)
TILES = (Tile(64, 128, 32, 3, 32, 32), Tile(32, 128, 32, 3, 32, 32, threads=128), SQUARE)
TILES_OF_BATCHES = (SQUARE, Tile(32, 32, 16, 3, 32, 32, threads=32))
TF32_RATE = 1024  # Multiply-adds in a cycle of a multiprocessor.


class ThreeProductsPlan(MultistagePlan):
    groups = 0  # No sums go through shared memory.

    @cached_property
    def entry(self) -> Entry:
        a, b = self.problem.a, self.problem.b
        operands = (a.k_major, b.k_major, self._vector(a), self._vector(b))
        tiling = spell("Tiling", "float32", *self.tile[:4], *operands, True)
        return Entry(SOURCE, spell("three_products", tiling), macros=self.macros)

    @property
    def most_residents(self) -> int:
        return 512 // self.tile.threads

    def arithmetic(self, costs: Costs) -> float:
        return costs.mma * 3 * self.terms / TF32_RATE

    def writing(self, costs: Costs) -> float:
        return super().writing(costs) + costs.written_alone * (not self.problem.c.aligned)


def plans(gpu: Gpu, problem: Problem) -> Iterator[ThreeProductsPlan]:
    if gpu.capability < 80 or problem.dtype != "float32" or problem.groups:
        return
    turned = problem.transpose() if problem.c.by_columns else problem
    for tile in TILES_OF_BATCHES if problem.batches > 1 else TILES:
        for slices in Slices.choices(gpu, turned, tile.bk, turned.tiles(tile.bm, tile.bn)):
            yield ThreeProductsPlan(gpu, turned, slices, tile)


def batched(a: Array, b: Array, out: Array) -> Replay:
    return run(plans, batches, a, b, out)
