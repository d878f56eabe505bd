"""Tensor cores through mma.sync: a warp multiplies 16 × 16 by 16 × 8 in one instruction.

cp.async fills several stages of shared memory ahead of the arithmetic. ldmatrix hands each lane
its share of an operand and can transpose on the way, so every layout costs the same. Sums are
float32 and are rounded once. Operands are read where they lie, whatever their alignment.

Every operand passes through registers, so large products are limited by shared-memory bandwidth
and instruction issue. On sm_90 only wgmma reaches the peak: see hopper.py.
"""

# gpumm: dtype = float16, bfloat16
# gpumm: layout = nn, nt, tn, tt
# gpumm: arch = sm_80

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import cupy

from ._driver import Entry, Gpu
from ._multistage import THREADS, MultistagePlan, Tile
from ._plan import multiply
from ._problem import Problem

SOURCE = Path(__file__).with_name("tensor_core.cu")
TILES = (
    Tile(256, 128, 64, 3, 64, 64, step=1.04, ends=3.7),
    Tile(128, 128, 64, 3, 64, 32, step=0.57, ends=1.7),
    Tile(128, 64, 64, 4, 32, 32, step=0.39, ends=0.89),
    Tile(64, 64, 64, 4, 32, 32, step=0.219, ends=0.83),
    Tile(64, 32, 128, 4, 32, 32, step=0.266, ends=0.86),
    Tile(32, 32, 128, 4, 16, 32, step=0.178, ends=0.48),
    Tile(64, 16, 128, 4, 32, 16, step=0.191, ends=0.52),
    Tile(32, 16, 256, 4, 32, 16, step=0.226, ends=0.48),
    Tile(16, 16, 256, 4, 16, 16, step=0.141, ends=0.32),
    Tile(64, 8, 128, 4, 32, 8, step=0.177, ends=0.31),
    Tile(32, 8, 256, 4, 32, 8, step=0.164, ends=0.37),
    Tile(16, 8, 256, 4, 16, 8, step=0.125, ends=0.24),
)


class TensorCorePlan(MultistagePlan):
    @cached_property
    def entry(self) -> Entry:
        return Entry(SOURCE, self.instance("tensor_core"))

    @property
    def groups(self) -> int:
        return THREADS // 32 * self.tile.tm * self.tile.tn // (self.tile.bm * self.tile.bn)

    def run(self, a: int, b: int, c: int) -> None:
        self.launch(a, b, c)


def plans(gpu: Gpu, problem: Problem) -> Iterator[TensorCorePlan]:
    if gpu.capability >= 80 and problem.itemsize == 2:
        yield from TensorCorePlan.over(gpu, problem, TILES)


def matmul(a: cupy.ndarray, b: cupy.ndarray, out: cupy.ndarray) -> None:
    multiply(plans, a, b, out)
