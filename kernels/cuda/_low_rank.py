"""A very short k, as in the second half of a low-rank adapter: nearly all the work is writing C.

There is no loop over k that stages could overlap with, and TMA is slow on lines of a few bytes. So
each warp loads its operands straight into registers, multiplies them with mma.sync and stores the
result, with no shared memory and no barrier. A and C must be row-major, and all lines must begin
and end at multiples of 16 bytes.

Limited by one wait for memory, and then by writing C. Like _dot_products.py it is only for
`cuda/auto` to choose.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod
from pathlib import Path

from .planning.costs import Costs
from .planning.plan import Launches, spell
from .planning.problem import ALIGNMENT, Problem, cdiv
from .runtime.driver import Entry, Gpu, Launch
from .runtime.structs import INT

SOURCE = Path(__file__).with_name("_low_rank.cu")
BN = 256  # The columns of a block.
MOST_TERMS = 32  # Four lanes take eight each, and the kernel has no loop over k.
RESIDENTS = 4  # As in the launch bounds.


@dataclass(frozen=True, eq=False)
class LowRank(Launches):
    gpu: Gpu
    problem: Problem
    strips: int  # Of 16 rows, in a block.
    workspace = 0

    @cached_property
    def entry(self) -> Entry:
        problem = self.problem
        return Entry(SOURCE, spell("low_rank", problem.dtype, problem.b.k_major))

    @property
    def name(self) -> str:
        return f"low_rank {16 * self.strips}x{BN}"

    @property
    def grid(self) -> tuple[int, int]:
        return cdiv(self.problem.n, BN), cdiv(self.problem.m, 16 * self.strips)

    def estimate(self, costs: Costs) -> float:
        gpu, problem = self.gpu, self.problem
        blocks = cdiv(prod(self.grid), gpu.multiprocessors)
        waiting = cdiv(blocks, RESIDENTS) * (costs.rank_queued + costs.rank_strip * self.strips)
        written = blocks * gpu.multiprocessors * 16 * self.strips * min(BN, problem.n) * 2
        busy = (waiting + costs.rank_term * blocks * problem.k) / gpu.megahertz
        return costs.rank_launch + costs.slowest(busy, costs.rank_write * written / gpu.memory_rate)

    def launches(self, addresses: tuple[int, ...], workspace: int) -> list[Launch]:
        return [Launch(self.entry, self.grid, *self.problem.packed(addresses), INT(self.strips))]


def plans(gpu: Gpu, problem: Problem) -> Iterator[LowRank]:
    a, b, c = problem.a, problem.b, problem.c
    aligned = c.aligned and a.vector(2) == b.vector(2) == ALIGNMENT // 2
    is_plain = not (problem.epilogue or problem.is_stacked or c.by_columns) and a.k_major
    is_short = problem.k <= MOST_TERMS and problem.itemsize == 2
    if gpu.capability >= 80 and is_short and aligned and is_plain:
        offered = (LowRank(gpu, problem, strips) for strips in (1, 2, 4, 8))
        yield from (plan for plan in offered if plan.grid[1] < 2**16)
