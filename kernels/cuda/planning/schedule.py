"""Cutting a product into numbered pieces of work, for tiles/schedule.cuh.

Multiprocessors come in groups (NVIDIA's GPCs). L2 sends a group a line only once if several of its
members ask at the same time, and what a group can take in limits many products. Lone blocks fill
one group after another, so each run of so many tiles should be a near square of C. For clusters,
see seating.py.
"""

from functools import lru_cache
from math import gcd
from typing import NamedTuple

from ..runtime.driver import Gpu
from ..runtime.structs import SEATS, WORK, divisor
from .problem import Matrix, Problem, cdiv

GROUP = 16  # Multiprocessors, in most groups. Others have half as many.
HEIGHTS = (1, 2, 3, 4, 5, 6, 8, 16, 32)  # Of a band, in pieces.
MEMORY_WEIGHT = 2  # How much more a byte from memory costs than one from L2.
FEW_ROWS = 512  # All the tiles along such a side run at once.
L2_KEEPS = 0.8  # Of its size.
L2_SPARES = 0.55  # With more that is meant to stay, a line that streams leaves before it is used.

Run = tuple[int, int]  # The number of its first piece, and of the first after it.
Span = tuple[float, float]  # Rows and columns of pieces.


class Edge(NamedTuple):
    """How TMA keeps inside an operand, as in tiles/schedule.cuh. By default it does not."""

    last: int = 2**31 - 1
    spare: int = 0


class Order(NamedTuple):
    """In which the pieces are taken."""

    height: int  # Of a band.
    spans: list[Span]  # What a group works on, for each share of the work that it may get.
    seats: bytes = b""  # The piece of each cluster, if that is not its own number.


class Grid(NamedTuple):
    """The pieces that cover one C."""

    rows: int  # Of a piece.
    columns: int
    down: int
    across: int
    blocks: int  # That work on a piece, as one cluster.
    running: int  # Pieces at once.
    together: int  # Of those, in one group.

    @classmethod
    def of(
        cls, gpu: Gpu, problem: Problem, piece: tuple[int, int], blocks: int, cuts: int
    ) -> "Grid":
        """With k in `cuts` slices."""
        running = min(problem.tiles(*piece) * cuts, gpu.multiprocessors // blocks)
        counts = (cdiv(problem.m, piece[0]), cdiv(problem.n, piece[1]))
        return cls(*piece, *counts, blocks, running, cdiv(GROUP * running, gpu.multiprocessors))

    @property
    def is_one_wave(self) -> bool:
        return self.running >= self.down * self.across

    def span(self, height: int, count: int) -> Span:
        """Over how many rows and columns of pieces `count` in a row stretch, in such a band."""
        straddling = height - gcd(height, GROUP // 2)
        columns = min(max((count + straddling) / height, 1), self.across)
        return min(max(min(height, count), count / self.across), self.down), columns

    def group_span(self, height: int) -> Span:
        """About how many different rows and columns of pieces a group works on."""
        if self.blocks > 1:
            down, across = self.span(height, self.running)
            return _distinct(down, self.together), _distinct(across, self.together)
        # In one wave the slowest group counts, and that may be one in the last, lower band.
        last = self.down % height if self.is_one_wave else 0
        return max((self.span(h, self.together) for h in (height, last or height)), key=self.lines)

    def group_spans(self, height: int) -> list[Span]:
        """The same, counted for each place at which a group's run of lone blocks may begin."""
        if self.blocks > 1:
            down, across = self.group_span(height)
            products = max(self.together / (self.down * self.across), 1)  # Slices, or of a batch.
            return [(products * down, products * across)]
        # Groups begin at multiples of half their size, if they are equally full.
        starts = range(0, self.running - self.together + 1, GROUP // 2 - (self.running % GROUP > 0))
        return spans(self.down, self.across, height, tuple((i, i + self.together) for i in starts))

    def lines(self, span: Span) -> float:
        """Of A and B together."""
        return span[0] * self.rows + span[1] * self.columns


@lru_cache(maxsize=16384)
def spans(down: int, across: int, height: int, runs: tuple[Run, ...]) -> list[Span]:
    """Of each run, among so many pieces in bands of this height."""
    rows, columns = [], []
    for index in range(runs[-1][1]):
        product, within = divmod(index, down * across)
        band, place = divmod(within, height * across)
        column, row = divmod(place, min(height, down - band * height))
        rows.append((product, band, row))
        columns.append((product, column))
    return [(len({*rows[first:end]}), len({*columns[first:end]})) for first, end in runs]


@lru_cache(maxsize=4096)
def banded(grid: Grid) -> Order:
    """In the bands with which the groups and the whole GPU read least."""

    def reads(height: int) -> float:
        by_groups = grid.lines(grid.group_span(height)) * grid.running / grid.together
        if grid.is_one_wave:
            return by_groups
        by_all = grid.lines(grid.span(height, grid.running))
        return MEMORY_WEIGHT * by_all + by_groups * (grid.blocks == 1)

    height = min((min(height, grid.down) for height in reversed(HEIGHTS)), key=reads)
    return Order(height, grid.group_spans(height))


def streaming(gpu: Gpu, problem: Problem) -> tuple[bool, bool]:
    """Whether A, and B, is read once and could not stay in L2, where it would only displace all
    else, which could. Such are the weights of a layer with few tokens."""

    def streams(matrix: Matrix, other: Matrix) -> bool:
        nbytes = matrix.count * matrix.rows * problem.k * problem.itemsize
        met = other.rows * problem.batches / matrix.count  # Groups share out their rows.
        fits = problem.operand_bytes - nbytes <= L2_SPARES * gpu.l2_bytes
        return nbytes > L2_KEEPS * gpu.l2_bytes and fits and met <= FEW_ROWS

    return streams(problem.a, problem.b), streams(problem.b, problem.a)


def work(
    gpu: Gpu,
    problem: Problem,
    grid: Grid,
    order: Order,
    edges: tuple[Edge, Edge],
    steps: tuple[int, int],
    slices: int,
    listed: int,
    meets_first: bool,
) -> bytes:
    """`steps` are those of k and of one slice. The tiles of groups are `listed` at an address."""
    down, across, height = grid.down, grid.across, order.height
    sizes = (problem.m, problem.n, *steps, grid.rows, grid.columns)
    divisors = (down * across, height * across, height, down % height or height)
    counts = (down * across * slices * problem.batches, down // height)
    seats = order.seats or bytes(range(SEATS))
    rest = (*edges[0], *edges[1], listed, *streaming(gpu, problem), meets_first, seats)
    return WORK.pack(*sizes, *counts, *map(divisor, divisors), *rest)


def _distinct(choices: float, draws: float) -> float:
    """How many different ones to expect."""
    return choices * (1 - (1 - 1 / choices) ** draws) if choices > 1 else 1
