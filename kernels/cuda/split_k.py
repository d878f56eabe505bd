"""Few tiles and a long k: cut k as well, so that every multiprocessor has work.

A product with one row, or 65 × 65 sums of 8192 terms, has too few tiles to fill a GPU. Here tiles
go down to 16 × 4, the threads of a block take turns along k, and k is cut into slices for
different blocks. Partial sums are added in a fixed order and never by atomics, so every run gives
the same bits. The arithmetic is plain float32, on any GPU.

Thin shapes are limited by memory bandwidth, small ones by latency, the rest by the FMA units.
"""

# gpumm: dtype = float32, float16, bfloat16
# gpumm: layout = nn, nt, tn, tt

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import cupy

from ._driver import Entry, Gpu
from ._multistage import THREADS, MultistagePlan, Tile
from ._plan import multiply
from ._problem import POINTER, Problem

SOURCE = Path(__file__).with_name("split_k.cu")
TILES = (
    Tile(128, 128, 16, 4, 8, 8, step=1.43, ends=0.64),
    Tile(128, 64, 32, 3, 8, 8, step=1.4, ends=0.73),
    Tile(128, 32, 32, 4, 8, 4, step=0.774, ends=0.41),
    Tile(64, 32, 64, 3, 8, 4, step=0.77, ends=0.53),
    Tile(32, 32, 64, 4, 4, 4, step=0.441, ends=0.41),
    Tile(128, 16, 32, 4, 8, 4, step=0.426, ends=0.58),
    Tile(64, 16, 64, 4, 8, 4, step=0.413, ends=0.62),
    Tile(32, 16, 128, 3, 4, 4, step=0.426, ends=0.48),
    Tile(16, 16, 128, 4, 4, 4, step=0.225, ends=0.45),
    Tile(64, 8, 64, 4, 4, 4, step=0.246, ends=0.46),
    Tile(64, 4, 64, 4, 4, 4, step=0.164, ends=0.4),
    Tile(32, 4, 128, 4, 4, 4, step=0.155, ends=0.47),
    Tile(16, 4, 256, 4, 4, 4, step=0.216, ends=0.47),
)


class SplitKPlan(MultistagePlan):
    @cached_property
    def entry(self) -> Entry:
        return Entry(SOURCE, self.instance("split_k"))

    @property
    def groups(self) -> int:
        return THREADS * self.tile.tm * self.tile.tn // (self.tile.bm * self.tile.bn)

    def run(self, a: int, b: int, c: int) -> None:
        self.launch(a, b, c, POINTER(0))

    def run_if(self, flag: int, a: int, b: int, c: int) -> None:
        """Do nothing if the int at this address is zero. With few blocks that is soon over."""
        self.launch(a, b, c, POINTER(flag), waves=2)


def plans(gpu: Gpu, problem: Problem) -> Iterator[SplitKPlan]:
    return SplitKPlan.over(gpu, problem, TILES)


def matmul(a: cupy.ndarray, b: cupy.ndarray, out: cupy.ndarray) -> None:
    multiply(plans, a, b, out)
