"""Which piece of C each cluster takes, if all of them run at once.

The GPU deals clusters out to its groups of multiprocessors in turn, so neighbouring pieces would
share no reads (see schedule.py). Here the clusters are sorted by the group that they will land in,
and take the pieces in that order. Where L2 is the limit, that saves up to a third of the time.

CUDA promises nothing about where a block lands. The rule in `_half` is what %smid shows on an H100,
and where it is wrong only time is lost.
"""

from bisect import bisect_left
from functools import lru_cache

from ..runtime.driver import Gpu
from .problem import cdiv
from .schedule import GROUP, Grid, Order, Run, spans

GROUPS = 8  # Of GROUP multiprocessors, or up to two more.
SMALL_GROUP = GROUP // 2  # One group offers clusters only so many multiprocessors,
LOOSE_PAIRS = 4  # and the rest of its own as pairs, which take the first clusters of two.
IDLE = 255  # The piece of a cluster that only keeps a place empty.
FEWEST_STEPS = 16  # With less to read, starting such clusters costs more than it saves.


def seated(gpu: Gpu, grid: Grid, count: int, steps: int) -> Order:
    """For `count` clusters of so many steps each. Idle ones among them even out the groups."""
    room = min(gpu.clusters[grid.blocks - 1], GROUPS * GROUP // grid.blocks)
    seats, runs = _seats(grid.blocks, count, max(room, count) if steps >= FEWEST_STEPS else count)

    def reads(order: Order) -> float:
        lines = [*map(grid.lines, order.spans)]
        return max(lines) + sum(lines) / len(lines)

    heights = range(1, min(grid.down, cdiv(count, GROUPS) + 1) + 1)
    return min(
        (Order(h, spans(grid.down, grid.across, h, runs), seats) for h in heights), key=reads
    )


@lru_cache(maxsize=4096)
def _seats(blocks: int, count: int, launched: int) -> tuple[bytes, tuple[Run, ...]]:
    """The piece of each cluster, and the pieces of each two neighbouring halves."""
    places = sorted((_half(cluster, blocks), cluster) for cluster in range(launched))
    taken = [places[(2 * piece + 1) * launched // (2 * count)] for piece in range(count)]
    pieces = {cluster: piece for piece, (_, cluster) in enumerate(taken)}
    starts = [bisect_left(taken, (half, 0)) for half in range(2 * GROUPS + 1)]
    seats = bytes(pieces.get(cluster, IDLE) for cluster in range(launched))
    return seats, tuple(zip(starts, starts[2:], strict=False))


def _half(cluster: int, blocks: int) -> int:
    """Which half of a group it lands in, from 0 to 15.

    The early rounds visit all groups, and their g-th cluster gets half 2g. The late ones skip the
    small group, and their g-th gets 2g + 1. Where that group stands in the round varies, so a
    group is 2g with either 2g + 1 or 2g - 1: any two neighbouring halves may be one.
    """
    cluster -= LOOSE_PAIRS * (blocks == 2)
    early = SMALL_GROUP // blocks * GROUPS
    if cluster < 0:
        return 2 * GROUPS - 1
    return 2 * (cluster % GROUPS) if cluster < early else 2 * ((cluster - early) % (GROUPS - 1)) + 1
