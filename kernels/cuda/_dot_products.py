"""One to four rows, as in decoding: each line of the weights meets them in a few dot products.

No weight is used often enough to be worth a stop in shared memory. So a thread asks for many at
once, straight into its registers, and a few warps share k. The arithmetic is plain float32, on any
GPU. The lines of both operands must run along k, and begin and end at multiples of 16 bytes.

Limited by reading the weights. It serves too few shapes to be a kernel of its own, which the
underscore prevents: `cuda/auto` chooses it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .planning.costs import Costs
from .planning.plan import Launches, spell
from .planning.problem import ALIGNMENT, Problem, cdiv
from .planning.schedule import streaming
from .runtime.driver import Entry, Gpu, Launch

SOURCE = Path(__file__).with_name("_dot_products.cu")
MOST_ROWS = 4
BLOCK_WARPS = 8
LOADS = 4  # As in _dot_products.cu.
RESIDENTS = {1: 5, 2: 3, 4: 3}  # By rows: about so many blocks have registers on a multiprocessor.


@dataclass(frozen=True, eq=False)
class DotProducts(Launches):
    gpu: Gpu
    problem: Problem  # Its `a` is the weights.
    lines: int  # Of the weights, that a thread has sums for.
    warps: int  # That share those lines.
    workspace = 0

    @cached_property
    def entry(self) -> Entry:
        problem, (streams, _) = self.problem, streaming(self.gpu, self.problem)
        sizes = (self.rows, self.lines, self.warps)
        name = spell("dot_products", problem.dtype, *sizes, streams)
        return Entry(SOURCE, name, macros=problem.macros)

    @property
    def name(self) -> str:
        return f"dot_products {self.lines} lines {self.warps} warps"

    @property
    def rows(self) -> int:
        return 1 << (self.problem.n - 1).bit_length()

    @property
    def blocks(self) -> int:
        return cdiv(self.problem.m, self.lines * BLOCK_WARPS // self.warps)

    def estimate(self, costs: Costs) -> float:
        gpu, problem = self.gpu, self.problem
        nbytes, blocks = problem.k * problem.itemsize, cdiv(self.blocks, gpu.multiprocessors)
        turns = cdiv(nbytes * self.lines, 32 * self.warps * LOADS * ALIGNMENT)
        terms = turns * LOADS * ALIGNMENT / problem.itemsize * (1 + self.rows / self.lines)
        busy = costs.slowest(
            cdiv(blocks, RESIDENTS[self.rows]) * turns * costs.dot_queued,
            blocks * (costs.dot_term * terms + costs.dot_sum * self.lines * self.rows),
        )
        memory = costs.dot_read * problem.m * nbytes / gpu.memory_rate
        return costs.dot_launch + costs.slowest(busy / gpu.megahertz, memory)

    def launches(self, addresses: tuple[int, ...], workspace: int) -> list[Launch]:
        return [Launch(self.entry, (self.blocks, 1), *self.problem.packed(addresses))]


def plans(gpu: Gpu, problem: Problem) -> Iterator[DotProducts]:
    tall = problem.tall()
    terms = ALIGNMENT // problem.itemsize
    along_k = all(x.k_major and x.vector(problem.itemsize) == terms for x in (tall.a, tall.b))
    if along_k and tall.n <= MOST_ROWS and not problem.is_stacked:
        for lines in (1, 2) if tall.n == 1 else (2, 4):
            yield from (DotProducts(gpu, tall, lines, warps) for warps in (1, 2, 4, 8))
