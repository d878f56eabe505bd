"""float32 for a layer with up to a few hundred rows, from three TF32 products on tensor cores.

Plain arithmetic is too slow for more than a dozen rows, and split_precision.py would rewrite all
the weights to use each of them a few times. Here each element is high + low, as in
three_products.py and with the same error, and only the thin operand is split beforehand.

wgmma can take its first operand from registers, so the product is turned round: the kernel's A is
the weights. They come through hopper.py's ring of stages as they are, and each warpgroup splits its
64 rows of A in registers. A tile with an Inf, a NaN or huge values is computed again plainly.

Limited by reading the weights up to about 100 rows, and then by the tensor cores at a third of
their TF32 rate.
"""

# gpumm: dtype = float32
# gpumm: layout = nn, nt, tn, tt
# gpumm: arch = sm_90a
# gpumm: requires = n % 4 == 0 and k % 4 == 0

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import cupy

from . import hopper
from .passes.parts import SPLIT_INTO_PARTS, Parts
from .passes.repack import Repack
from .passes.slices import Slices
from .planning.costs import Costs
from .planning.plan import multiply
from .planning.problem import Problem
from .planning.specialized import ARCH, SpecializedPlan
from .runtime.driver import Entry, Gpu, Launch

SOURCE = Path(__file__).with_name("three_products_hopper.cu")
WIDTHS = {128: range(16, 129, 16)}  # By height. Wider tiles would lack the registers.
TERMS = 32  # Of a step.


class PartsPlan(SpecializedPlan):
    """Its `a` is split in registers, and its `b` beforehand."""

    PLANES, ITEMSIZE = 2, 4
    TILING = "PartsTiling"
    planes_of_a = 1

    @cached_property
    def entry(self) -> Entry:
        a, b = self.problem.a, self.problem.b
        name = self.instance(SOURCE.stem, "float32", b.k_major, a.vector(4), b.vector(4))
        return Entry(SOURCE, name, ARCH, self.problem.macros)

    @property
    def entries(self) -> list[Entry]:
        return [*super().entries, SPLIT_INTO_PARTS]

    @property
    def scratch_bytes(self) -> int:
        return Parts(self.problem.b).nbytes

    def estimate(self, costs: Costs) -> float:
        splitting = costs.parts_launch + costs.parts * self.scratch_bytes / self.gpu.memory_rate
        return splitting + super().estimate(costs)

    def _multiplying(self, costs: Costs, sharers: int) -> tuple[float, ...]:
        alone = costs.tf32_step + costs.tf32_column * self.tile.bn
        return costs.tf32 * self.math, alone + costs.tf32_across * (not self.problem.a.k_major)

    def product(self, a: int, b: int, output: bytes, work: bytes, scratch: int) -> list[Launch]:
        whole = (self.problem.a.packed(a), self.problem.b.packed(b))
        split = Parts(self.problem.b).launch(b, scratch)
        return [split, self.launch(a, scratch, output, work, *whole)]


def plans(gpu: Gpu, problem: Problem) -> Iterator[PartsPlan]:
    if gpu.capability != 90 or problem.dtype != "float32" or problem.is_stacked:
        return
    for turned in (problem, problem.transpose()):
        a, b = Repack.if_unaligned(turned.a), Repack(turned.b, Parts(turned.b).plane, planes=2)
        if a.planes:  # TMA cannot read it where it lies, and a copy would cost too much.
            continue
        for tile in hopper.tiles(turned, WIDTHS):
            if tile.team <= 2:
                for slices in Slices.choices(gpu, turned, TERMS, tile.teams(turned) * tile.team):
                    yield PartsPlan(gpu, turned, slices, tile, a, b)


def plans_or_refusal(gpu: Gpu, problem: Problem) -> Iterator[PartsPlan]:
    if all(Repack.if_unaligned(matrix).planes for matrix in (problem.a, problem.b)):
        raise ValueError("the lines of a, or those of b, must start at multiples of 16 bytes")
    return plans(gpu, problem)


def matmul(a: cupy.ndarray, b: cupy.ndarray, out: cupy.ndarray) -> None:
    multiply(plans_or_refusal, a, b, out)
