"""Where the blocks of a launch land, and which piece of C each cluster takes for that reason.

Multiprocessors come in groups (NVIDIA's GPCs). Lone blocks fill one group after another. Clusters
are dealt out to the groups in turn, so neighbouring pieces would share no reads (see schedule.py).
If all of them run at once, they are therefore sorted by the group that they will land in, and take
the pieces in that order. Where L2 is the limit, that saves up to a third of the time.

Any group may come first, depending on earlier launches. A landing says which pieces each group gets
in one of those cases. CUDA promises nothing of this. The rules are what %smid shows on an H100, and
where they are wrong only time is lost.
"""

from bisect import bisect_left
from functools import lru_cache
from itertools import accumulate, pairwise

Run = tuple[int, int]  # The number of a group's first piece, and of the first after them.
Landings = tuple[tuple[Run, ...], ...]  # Without the small group, which is never the slowest.

PAIRS = (4, 8, 8, 8, 8, 8, 9, 9)  # Of multiprocessors, in each group.
LOOSE_PAIRS = 4  # Others, that belong to none and take the first blocks.
GROUPS, GROUP, SMALL_GROUP = len(PAIRS), 2 * PAIRS[1], 2 * PAIRS[0]
IDLE = 255  # The piece of a cluster that only keeps a place empty.


@lru_cache(maxsize=256)
def lone_landings(count: int) -> Landings:
    """A group's blocks have consecutive numbers. How many it gets is as if the groups took turns
    to claim one, first for each pair of multiprocessors and then for its other half."""
    turns = [g for turn in range(max(PAIRS)) for g, pairs in enumerate(PAIRS) if turn < pairs]
    loose = min(2 * LOOSE_PAIRS, count)
    sizes = [(2 * turns)[: count - loose].count(group) for group in range(GROUPS)]
    landings = []
    for first in range(GROUPS):
        runs = [*pairwise(accumulate(sizes[first:] + sizes[:first], initial=loose))]
        del runs[-first % GROUPS]
        landings.append(tuple(runs))
    return tuple(landings)


@lru_cache(maxsize=4096)
def seats(blocks: int, count: int, launched: int) -> tuple[bytes, Landings]:
    """The piece of each cluster that is `launched`. Only `count` of them have one."""
    places = sorted((_half(cluster, blocks), cluster) for cluster in range(launched))
    taken = [places[(2 * piece + 1) * launched // (2 * count)] for piece in range(count)]
    pieces = {cluster: piece for piece, (_, cluster) in enumerate(taken)}
    starts = [bisect_left(taken, (half, 0)) for half in range(2 * GROUPS)]
    runs = [*zip(starts, starts[2:], strict=False)]
    landings = ((*runs[: 2 * small : 2], *runs[2 * small + 1 :: 2]) for small in range(GROUPS))
    return bytes(pieces.get(cluster, IDLE) for cluster in range(launched)), tuple(landings)


def _half(cluster: int, blocks: int) -> int:
    """Which half of a group it lands in, from 0 to 15.

    The early rounds visit all groups, and their g-th cluster gets half 2g. The late ones skip the
    small group, and their g-th gets 2g + 1. So a group before the small one is 2g with 2g + 1, and
    one after it is 2g with 2g - 1.
    """
    cluster -= LOOSE_PAIRS * (blocks == 2)
    early = SMALL_GROUP // blocks * GROUPS
    if cluster < 0:
        return 2 * GROUPS - 1
    return 2 * (cluster % GROUPS) if cluster < early else 2 * ((cluster - early) % (GROUPS - 1)) + 1
