"""Cutting a product into numbered pieces of work, for tiles/schedule.cuh.

L2 sends a group of multiprocessors (a GPC) a line only once if several of its members ask at the
same time, and what a group can take in limits many products. So the pieces that land in one group
should be a near square of C. seating.py knows which those are.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..runtime.driver import Gpu
from ..runtime.structs import WORK, divisor
from .problem import Matrix, Problem, cdiv
from .seating import GROUP, GROUPS, Landings, lone_landings, seats

HEIGHTS = (1, 2, 3, 4, 5, 6, 7, 8, 16, 32)  # Of a band, in pieces.
MEMORY_WEIGHT = 2  # How much more a byte from memory costs than one from L2.
FEW_ROWS = 512  # All the tiles along such a side run at once.
L2_KEEPS = 0.8  # Of its size.
L2_SPARES = 0.55  # With more that is meant to stay, a line that streams leaves before it is used.
FEWEST_STEPS = 16  # With less to read, starting idle clusters costs more than it saves.


class Edge(NamedTuple):
    """How TMA keeps inside an operand, as in tiles/schedule.cuh. By default it does not."""

    last: int = 2**31 - 1
    spare: int = 0


class Order(NamedTuple):
    """In which the pieces are taken."""

    height: int  # Of a band.
    lines: float  # Of A and B together, that a full-sized group reads in the mean.
    most_lines: float  # That the unluckiest group reads, for which all have to wait.
    seats: bytes = b""  # The piece of each cluster, if that is not its own number.


class Grid(NamedTuple):
    """The pieces that cover one C."""

    rows: int  # Of a piece, but no more than C has.
    columns: int
    down: int
    across: int
    blocks: int  # That work on a piece, as one cluster.
    running: int  # Pieces at once.

    @classmethod
    def of(
        cls, gpu: Gpu, problem: Problem, piece: tuple[int, int], blocks: int, cuts: int
    ) -> "Grid":
        """With k in `cuts` slices."""
        running = min(problem.tiles(*piece) * cuts, gpu.multiprocessors // blocks)
        counts = (cdiv(problem.m, piece[0]), cdiv(problem.n, piece[1]))
        return cls(min(piece[0], problem.m), min(piece[1], problem.n), *counts, blocks, running)

    @property
    def heights(self) -> list[int]:
        """Those worth trying, from the highest."""
        return sorted({min(height, self.down) for height in HEIGHTS}, reverse=True)

    def span(self, height: int) -> tuple[float, float]:
        """About how many rows and columns of pieces are being worked on at once."""
        columns = min(max(self.running / height, 1), self.across)
        return min(max(min(height, self.running), self.running / self.across), self.down), columns

    def lines(self, down: float, across: float) -> float:
        return down * self.rows + across * self.columns


@lru_cache(maxsize=4096)
def banded(grid: Grid) -> Order:
    """In the bands with which the groups and the whole GPU read least."""

    def reads(order: Order) -> float:
        by_groups = GROUPS * _mean_lines(order)
        if grid.running >= grid.down * grid.across:
            return by_groups
        return MEMORY_WEIGHT * grid.lines(*grid.span(order.height)) + by_groups * (grid.blocks == 1)

    if grid.blocks == 1:
        return min(_counted(grid, lone_landings(grid.running)), key=reads)
    return min((_dealt_out(grid, height) for height in grid.heights), key=reads)


def seated(gpu: Gpu, grid: Grid, count: int, steps: int) -> Order:
    """For `count` clusters that run at once. Idle ones among them even out the groups."""
    room = min(gpu.clusters[grid.blocks - 1], GROUPS * GROUP // grid.blocks)
    pieces, landings = seats(grid.blocks, count, max(room * (steps >= FEWEST_STEPS), count))
    return min(_counted(grid, landings), key=_mean_lines)._replace(seats=pieces)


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
    problem: Problem,
    grid: Grid,
    order: Order,
    edges: tuple[Edge, Edge],
    steps: tuple[int, int],
    slices: int,
    listed: int,
) -> bytes:
    """`steps` are those of k and of one slice. The tiles of groups are `listed` at an address."""
    down, across, height = grid.down, grid.across, order.height
    sizes = (problem.m, problem.n, *steps, grid.rows, grid.columns)
    divisors = (down * across, height * across, height, down % height or height)
    counts = (down * across * slices * problem.batches, down // height)
    rest = (*edges[0], *edges[1], listed, across - 1)
    return WORK.pack(*sizes, *counts, *map(divisor, divisors), *rest)


def _mean_lines(order: Order) -> float:
    return (order.lines + 2 * order.most_lines) / 3


def _counted(grid: Grid, landings: Landings) -> list[Order]:
    """With each height of a band."""
    heights = tuple(grid.heights)
    lines = _spans(grid.down, grid.across, heights, landings) @ (grid.rows, grid.columns)
    return [*map(Order, heights, lines.mean((1, 2)).tolist(), lines.max(2).mean(1).tolist())]


@lru_cache(maxsize=4096)
def _spans(down: int, across: int, heights: tuple[int, ...], landings: Landings) -> np.ndarray:
    """For each height, landing and run: in how many rows and columns its pieces lie."""
    height, runs = np.array(heights)[:, None], np.array(landings)
    product, within = np.divmod(np.arange(runs.max()), down * across)  # Slices, or of a batch.
    band, place = np.divmod(within, height * across)
    column, row = np.divmod(place, np.minimum(height, down - band * height))
    column = np.where(band % 2, across - 1 - column, column)
    lines = np.stack([product * down + band * height + row, product * across + column], -1)
    # A run that is shorter than the longest repeats its last piece.
    first, end = runs[..., :1], runs[..., 1:]
    taken = np.sort(lines[:, np.minimum(first + np.arange((end - first).max()), end - 1)], 3)
    return (np.diff(taken, axis=3) > 0).sum(3) + (end > first)


def _dealt_out(grid: Grid, height: int) -> Order:
    """Clusters without seats: a group's pieces lie anywhere among those that are running."""
    together = cdiv(grid.running, GROUPS)
    products = max(together / (grid.down * grid.across), 1)
    lines = products * grid.lines(*(_distinct(count, together) for count in grid.span(height)))
    return Order(height, lines, lines)


def _distinct(choices: float, draws: float) -> float:
    """How many different ones to expect."""
    return choices * (1 - (1 - 1 / choices) ** draws) if choices > 1 else 1
