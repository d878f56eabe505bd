"""Few rows, as in decoding a batch: the weights go from memory straight into mma.sync.

A block takes a strip of the weights along all of k, and its warps share k out. Each asks for its
next terms all at once, into the registers in which the tensor cores want them. No stage is set up,
and nothing meets in shared memory but the warps' sums at the end. That saves about a microsecond
beside hopper.py. float32 is three TF32 products, as in three_products.py.

The few rows must run along k, and the lines of both operands must begin and end at multiples of 16
bytes. Limited by reading the weights, and with more rows by every block reading all of those. Like
_dot_products.py it is only for `cuda/auto` to choose.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from pathlib import Path

from .planning.costs import Costs, slowest
from .planning.plan import Launches, spell
from .planning.problem import ALIGNMENT, Problem, cdiv, round_up
from .planning.schedule import streaming
from .runtime.driver import Entry, Gpu, Launch

SOURCE = Path(__file__).with_name("_few_rows.cu")
MOST_ROWS = 256  # With more than about 16, it pays only for small weights.
FEWEST_BYTES = 512  # Of a row. With less, most warps would have no terms.
# By the size of an element, and whether the weights run along k.
TILES = {
    (2, True): ((8, 4), (8, 8), (8, 16), (16, 8), (16, 16)),
    (2, False): ((32, 8), (32, 16)),
    (4, True): ((16, 8), (16, 16), (16, 32), (32, 16)),
    (4, False): ((16, 8), (16, 16), (32, 8), (32, 16), (32, 32)),
}
WARPS, AHEAD = (4, 8, 16), (1, 2, 4)
MOST_REGISTERS, ALL_REGISTERS = 128, 65536  # Of a thread, and of a multiprocessor.
STATIC_SHARED_BYTES = 48 << 10


@dataclass(frozen=True, eq=False)
class FewRows(Launches):
    gpu: Gpu
    problem: Problem  # Its `a` is the weights.
    bm: int
    bn: int
    warps: int
    ahead: int  # Chunks of k, that a warp has in flight.
    workspace = 0

    @cached_property
    def entry(self) -> Entry:
        problem, (streams, _) = self.problem, streaming(self.gpu, self.problem)
        sizes = (self.bm, self.bn, self.warps, self.ahead)
        is_once = streams and self.grid[0] == 1
        name = spell("few_rows", problem.dtype, problem.a.k_major, *sizes, is_once)
        return Entry(SOURCE, name, macros=problem.macros)

    @property
    def name(self) -> str:
        words = f"few_rows {self.bm}x{self.bn} {self.warps} warps {self.ahead} ahead"
        return words + " swapped" * self.problem.transposed

    @property
    def grid(self) -> tuple[int, int]:
        """Blocks that read the same weights are neighbours, and so run at the same time."""
        return cdiv(self.problem.n, self.bn), cdiv(self.problem.m, self.bm)

    @property
    def quads(self) -> int:
        """As in _few_rows.cu. Each has 64 bytes of a chunk."""
        return 2 if self.problem.a.k_major and self.problem.itemsize == 2 else 1

    @property
    def registers(self) -> int:
        """About so many in a thread. Besides its loads and sums, ptxas takes 24 to 48."""
        loads = self.ahead * (self.bm + self.bn) * self.quads // 2
        sums = self.bm * self.bn * self.quads**2 // 32
        return round_up(loads + sums + 12 * self.problem.itemsize + 4 * (self.quads - 1), 8)

    @property
    def fits(self) -> bool:
        shared = self.warps * self.bn * (self.bm + 4) * 4
        is_busy = self.ahead * self.quads * self.bm >= 32  # A lane has 64 bytes in flight.
        is_one_mma = self.bn * self.quads == 8
        is_filled = is_one_mma or self.bn < 2 * self.problem.n
        has_room = self.registers <= MOST_REGISTERS and shared <= STATIC_SHARED_BYTES
        return has_room and is_busy and is_filled and self.grid[1] < 2**16

    @property
    def pays(self) -> bool:
        """Not for a layer with 9 to 16 rows and 16-bit weights that run across k. hopper.py is
        about level there, and a quarter quicker in a warm call, which the costs do not know of."""
        problem = self.problem
        return problem.a.k_major or problem.itemsize == 4 or self.bn == 8 or problem.n > 16

    def estimate(self, costs: Costs) -> float:
        gpu, problem = self.gpu, self.problem
        nbytes, chunk = problem.k * problem.itemsize, 64 * self.quads
        blocks = cdiv(prod(self.grid), gpu.multiprocessors)
        waves = cdiv(blocks, ALL_REGISTERS // (32 * self.warps * self.registers))
        turns = cdiv(nbytes, self.warps * self.ahead * chunk)
        if problem.a.k_major:
            weights = costs.few_along * self.bm / chunk
        else:
            weights = costs.few_across / problem.itemsize
        busy = (
            nbytes * (weights + costs.few_inputs * min(self.bn, problem.n) / chunk)
            + costs.few_tf32 * self.bm * self.bn * problem.k * (problem.itemsize == 4)
            + costs.few_sum * self.bm * self.bn * self.warps
        )
        cycles = slowest(
            costs.few_overlap,
            costs.few_read * problem.m * nbytes / gpu.memory_rate * gpu.megahertz,
            waves * (turns * costs.few_queued + costs.few_wait * busy),
            blocks * busy,
        )
        cycles = cycles + costs.few_code * self.ahead * (self.bm + self.bn) * self.quads
        return costs.few_launch + costs.few_waves * (waves > 1) + cycles / gpu.megahertz

    def launches(self, addresses: tuple[int, ...], workspace: int) -> list[Launch]:
        return [Launch(self.entry, self.grid, *self.problem.packed(addresses))]


def plans(gpu: Gpu, problem: Problem) -> Iterator[FewRows]:
    size = problem.itemsize
    is_aligned = all(x.vector(size) * size == ALIGNMENT for x in (problem.a, problem.b))
    is_long = problem.k * size >= FEWEST_BYTES
    has_cores = gpu.has_quick_tf32 if size == 4 else gpu.capability >= 80
    if problem.is_stacked or not (has_cores and is_aligned and is_long):
        return
    for turned in (problem.transpose(), problem):
        if turned.b.k_major and turned.n <= min(turned.m, MOST_ROWS):
            for tile, warps, ahead in product(TILES[size, turned.a.k_major], WARPS, AHEAD):
                if (plan := FewRows(gpu, turned, *tile, warps, ahead)).fits and plan.pays:
                    yield plan
