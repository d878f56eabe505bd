"""How long a plan waits for memory and for L2."""

from typing import NamedTuple

from ..runtime.driver import Gpu
from .costs import Costs, slowest
from .problem import CACHE_LINE, Problem
from .schedule import Grid, Order
from .seating import GROUP

SECTOR = 32  # Bytes: the least that L2 reads or writes.


class Traffic(NamedTuple):
    """Bytes, as microseconds at the memory's rated speed."""

    read: float
    streamed: float
    unasked: float  # All that is read, times the share of the multiprocessors that have no block.
    written: float
    split: float  # Of those, in sectors that two tiles share.
    from_l2: float  # By the groups of multiprocessors: see schedule.py.
    overreach: float  # More, if all read as much as the unluckiest.
    wasted: float  # In the unused parts of cache lines, for which blocks do not share a request.
    ragged: float  # In pieces that begin within a sector.
    asked: float  # By all pieces, whether their requests meet or not.
    shared: float  # Of the operands that several pieces read.

    @classmethod
    def of(
        cls,
        gpu: Gpu,
        problem: Problem,
        grid: Grid,
        order: Order,
        waste: tuple[float, float],
        straddling: tuple[float, float],
        streams: tuple[bool, bool] = (False, False),
        split: float = 0,
    ) -> "Traffic":
        """`waste` and `straddling` are shares of A and of B as they are read, which may be from
        an aligned copy. `split` is one of C."""
        line = problem.k * problem.itemsize / gpu.memory_rate
        rows, columns = grid.rows, grid.columns
        pieces = problem.tiles(grid.rows, grid.columns)
        groups = pieces / grid.running * gpu.multiprocessors / GROUP
        whole = (problem.a.count * problem.m * line, problem.b.count * problem.n * line)
        streamed = streams[0] * whole[0] + streams[1] * whole[1]
        written = problem.batches * problem.m * problem.n * problem.itemsize / gpu.memory_rate
        ragged = [share > 1 - SECTOR / CACHE_LINE for share in straddling]
        return cls(
            sum(whole) - streamed,
            streamed,
            sum(whole) * (1 - grid.running * grid.blocks / gpu.multiprocessors),
            written,
            written * split,
            groups * order.lines * line,
            groups * (order.most_lines - order.lines) * line,
            pieces * (rows * waste[0] + columns * waste[1]) * line,
            pieces * (rows * ragged[0] + columns * ragged[1]) * line,
            pieces * (rows + columns) * line,
            whole[0] * (grid.across > 1) + whole[1] * (grid.down > 1),
        )

    def beside(
        self, costs: Costs, busy: float, share: float = 1, sharing: float = 1, drift: float = 0
    ) -> float:
        """The time of a `share` of it, while the multiprocessors are `busy` for so long.

        `sharing` is a factor for what the groups read. Over a long k blocks `drift` apart, from 0
        to 1, and fewer of their requests meet.
        """
        reading = costs.read * self.read + costs.stream * self.streamed + costs.idle * self.unasked
        memory = reading + costs.write * self.written + costs.split_write * self.split
        l2 = (
            sharing * (costs.l2 * self.from_l2 + costs.l2_overreach * self.overreach)
            + drift * (costs.l2_drift * self.from_l2 + costs.l2_asked * self.asked)
            + costs.l2_shared * self.shared
            + costs.l2_fill * (self.read + self.streamed)
            + costs.l2_waste * self.wasted
            + costs.l2_ragged * self.ragged
        )
        return slowest(costs.l2_overlap, costs.slowest(busy, share * memory), share * l2)
