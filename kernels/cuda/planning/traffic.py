"""How long a plan waits for memory and for L2."""

from typing import NamedTuple

from ..runtime.driver import Gpu
from .costs import Costs, slowest
from .problem import Problem
from .schedule import GROUP, Grid, band_height

SECTORS = 4  # Of a cache line.


class Traffic(NamedTuple):
    """Bytes, as microseconds at the memory's rated speed."""

    read: float
    streamed: float
    unasked: float  # Both of those, times the share of the multiprocessors that have no block.
    written: float
    from_l2: float  # By the groups of multiprocessors: see schedule.py.
    overreach: float  # More, if all read as much as the unluckiest.
    wasted: float  # In the unused parts of cache lines, for which blocks do not share a request.
    ragged: float  # In pieces that begin within a sector.
    requested: float
    is_clustered: bool

    @classmethod
    def of(
        cls,
        gpu: Gpu,
        problem: Problem,
        grid: Grid,
        waste: tuple[float, float],
        streams: tuple[bool, bool] = (False, False),
    ) -> "Traffic":
        """`waste` is a share of A's bytes, and of B's."""
        line = problem.k * problem.itemsize / gpu.memory_rate
        rows, columns = min(grid.rows, problem.m), min(grid.columns, problem.n)
        pieces = problem.tiles(grid.rows, grid.columns)
        spans = grid.group_spans(band_height(grid))
        reads = [down * rows + across * columns for down, across in spans]
        mean, groups = sum(reads) / len(reads), pieces / grid.running * gpu.multiprocessors / GROUP
        whole = (problem.a.count * problem.m * line, problem.b.count * problem.n * line)
        streamed = streams[0] * whole[0] + streams[1] * whole[1]
        ragged = [
            side.straddling(problem.itemsize) > 1 - 1 / SECTORS for side in (problem.a, problem.b)
        ]
        return cls(
            sum(whole) - streamed,
            streamed,
            sum(whole) * (1 - grid.running * grid.blocks / gpu.multiprocessors),
            problem.batches * problem.m * problem.n * problem.itemsize / gpu.memory_rate,
            groups * mean * line,
            groups * (max(reads) - mean) * line,
            pieces * (rows * waste[0] + columns * waste[1]) * line,
            pieces * (rows * ragged[0] + columns * ragged[1]) * line,
            pieces * (rows + columns) * line,
            grid.blocks > 1,
        )

    def beside(self, costs: Costs, busy: float, share: float = 1) -> float:
        """The time of a `share` of it, while the multiprocessors are `busy` for so long."""
        reading = costs.read * self.read + costs.stream * self.streamed + costs.idle * self.unasked
        memory = reading + costs.write * self.written
        shared = costs.l2 * self.from_l2 + costs.l2_overreach * self.overreach
        unshared = costs.l2_waste * self.wasted + costs.l2_ragged * self.ragged
        shared = shared * (costs.l2_clustered if self.is_clustered else 1)
        l2 = shared * (costs.l2_streamed if self.streamed else 1) + unshared
        limit = slowest(costs.l2_overlap, costs.slowest(busy, share * memory), share * l2)
        return limit + share * costs.request * self.requested
