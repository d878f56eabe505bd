"""4-bit weights for few rows of A, as in decoding. Limited by reading the weights from memory.

The weights are packed off the clock in the order in which mma.sync wants them, so a lane loads 16
bytes straight into registers and turns two weights into 16-bit floats with two instructions. They
are mma's 16 × 16 operand and A is its 16 × 8 one, so a single row wastes least. A block owns a
strip of columns, and its warps share k. Each group's sum is scaled in float32.

Every 16 rows convert the weights again. For more rows, see int4_hopper.py.
"""

# gpumm: op = int4
# gpumm: pack = pack
# gpumm: dtype = float16, bfloat16
# gpumm: layout = nn, nt, tn, tt
# gpumm: arch = sm_80

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from struct import Struct
from typing import NamedTuple

from cupy import ndarray as Array

from pytest_gpumm.backends.base import Replay

from .passes.nibbles import GROUP, STRIP, pack, pose
from .planning.costs import Costs
from .planning.operations import run
from .planning.plan import Launches, spell
from .planning.problem import ALIGNMENT, Problem, cdiv
from .runtime.driver import Entry, Gpu, Launch
from .runtime.structs import POINTER

__all__ = ["pack"]

SOURCE = Path(__file__).with_name("int4_packed.cu")
SIZES = Struct("4q3i4x")
# What the registers allow. The launch bounds promise 16, and the smallest tiles need fewer.
RESIDENT_WARPS = {(8, 16): 32, (8, 32): 24, (16, 16): 16, (16, 32): 16}


class Tile(NamedTuple):
    rows: int
    columns: int
    warps: int


TILES = [Tile(*sizes) for sizes in product((8, 16), (STRIP, 2 * STRIP), (8, 16))]


@dataclass(frozen=True, eq=False)
class InRegisters(Launches):
    gpu: Gpu
    problem: Problem
    tile: Tile
    workspace = 0

    @cached_property
    def entry(self) -> Entry:
        a = self.problem.a
        aligned = a.k_major and a.vector(itemsize=2) == ALIGNMENT // 2
        return Entry(SOURCE, spell("int4_packed", self.problem.dtype, *self.tile, aligned))

    @property
    def name(self) -> str:
        return "int4_packed {}x{} {} warps".format(*self.tile)

    @property
    def blocks(self) -> int:
        return self.problem.tiles(self.tile.rows, self.tile.columns)

    def estimate(self, costs: Costs) -> float:
        (rows, columns, warps), gpu, problem = self.tile, self.gpu, self.problem
        groups, blocks = cdiv(problem.k, GROUP), cdiv(self.blocks, gpu.multiprocessors)
        converting = columns / STRIP * (costs.int4_strip + costs.int4_row * rows)
        reading = costs.int4_read * GROUP * (2 * min(rows, problem.m) + columns / 2)
        turns = cdiv(blocks, RESIDENT_WARPS[rows, columns] // warps)
        busy = costs.slowest(
            blocks * groups * converting,
            blocks * groups * reading,
            turns * cdiv(groups, warps) * costs.int4_queued,
        )
        ends = turns * costs.latency + blocks * costs.spilled * warps * rows * columns
        memory = costs.read * problem.n * problem.k / 2 / gpu.memory_rate
        return (
            costs.int4_launch + costs.slowest(busy / gpu.megahertz, memory) + ends / gpu.megahertz
        )

    def launches(self, addresses: tuple[int, ...], workspace: int) -> list[Launch]:
        (_, m, n, k, a, _, c, *_), (of_a, packed, _, out) = self.problem, addresses
        steps = (a.outer_stride, a.inner_stride)[:: 1 if a.k_major else -1]
        sizes = SIZES.pack(*steps, *(c.pitch, 1)[:: -1 if c.by_columns else 1], m, n, k)
        shared = 4 * self.tile.warps * self.tile.rows * (self.tile.columns + 4)
        pointers = map(POINTER, (of_a, packed, out))
        return [Launch(self.entry, (self.blocks, 1), *pointers, sizes, shared=shared)]


def plans(gpu: Gpu, problem: Problem) -> Iterator[InRegisters]:
    if gpu.capability >= 80 and problem.itemsize == 2:
        yield from (InRegisters(gpu, problem, tile) for tile in TILES)


def int4(a: Array, b: Array, scale_b: Array, out: Array) -> Replay:
    return run(plans, pose, a, b, scale_b, out)
