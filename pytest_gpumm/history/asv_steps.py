"""An ASV plugin that adds the slowdowns which ASV takes for noise.

ASV's model of noise lets a series wander, so one jump can pass for wandering: it mostly misses a
last commit that is 10 % slower than twenty within 1 %, and at times a slowdown of 40 times.
It also takes a speed-up for a fluke if the next few commits lose it.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise, takewhile
from math import sqrt
from operator import ge
from statistics import fmean, median
from typing import Any, NamedTuple

from asv.graph import Graph

from .series import is_on_gpu

FEWEST, MOST = 4, 10  # How many earlier times show the noise.
DEEP = 3  # By how many times that noise a short stretch must stand out.
BUSY = 2  # Below this factor, slow times on a CPU, or those that recur, may be the machine's.
_found_by_asv = Graph.get_steps


class Level(NamedTuple):
    """What ASV calls a step: a stretch of revisions with one speed."""

    start: int
    stop: int
    median: float
    least: float
    deviation: float


def setup() -> None:
    Graph.get_steps = _get_steps


def rises(times: Sequence[float]) -> list[int]:
    """Where the times climb for good above those just before, by more than these differ."""
    least_from = _least_from(times)
    return [at for at, low, high in _ranges_before(times) if least_from[at] / high > high / low]


def dips(times: Sequence[float]) -> list[tuple[int, int]]:
    """The short stretches that are far below the times just before them and all after them."""
    least_from = _least_from(times)
    return [
        (first, end)
        for first, low, high in _ranges_before(times)
        for end in range(first + 1, min(first + FEWEST, len(times)))
        if min(low, least_from[end]) / max(times[first:end]) > (high / low) ** DEEP
    ]


def reverted(times: Sequence[float], is_gpu: bool) -> set[int]:
    """Where slow stretches were undone. Taken for noise, they would hide the next slowdown."""
    if not _are_times(times):
        return set()
    found: set[int] = set()
    for end in range(1, len(times)):
        is_quick = partial(ge, sqrt(times[end - 1] * times[end]))
        first = next((at + 1 for at in reversed(range(end)) if is_quick(times[at])), 0)
        before = times[max(0, first - MOST) : first]
        quick = [*filter(is_quick, before), *takewhile(is_quick, times[end : end + MOST])]
        if first < end and len(quick) >= FEWEST:
            noise = (max(quick) / min(quick)) ** DEEP
            machines = 1 if is_gpu and all(map(is_quick, before)) else BUSY
            if min(times[first:end]) / max(quick) > max(noise, machines):
                found.update(range(first, end))
    return found


def _are_times(values: Sequence[float]) -> bool:
    """A team's other benchmarks need not be."""
    return min(values, default=0) > 0


def _ranges_before(times: Sequence[float]) -> Iterator[tuple[int, float, float]]:
    if not _are_times(times):
        return
    for at in range(FEWEST, len(times)):
        before = times[max(0, at - MOST) : at]
        yield at, min(before), max(before)


def _least_from(times: Sequence[float]) -> list[float]:
    return list(accumulate(reversed(times), min))[::-1]


def _get_steps(graph: Graph) -> Any:
    if graph.scalar_series:  # Ours have a series for each shape.
        return _found_by_asv(graph)
    rows, is_gpu = graph.get_data(), is_on_gpu(graph.benchmark_name)
    steps = []
    for column, levels in enumerate(_found_by_asv(graph)):
        series = {revision: row[column] for revision, row, _ in rows if row[column] is not None}
        steps.append(list(_cut(map(Level._make, levels), series, is_gpu)))
    return steps


def _cut(levels: Iterable[Level], series: Mapping[int, float], is_gpu: bool) -> Iterator[Level]:
    undone = reverted(list(series.values()), is_gpu)
    revisions = [revision for at, revision in enumerate(series) if at not in undone]
    times = [series[revision] for revision in revisions]
    quick = dips(times)
    cuts = {len(times)}.union(rises(times), *quick)
    for level in levels:
        first, end = bisect_left(revisions, level.start), bisect_left(revisions, level.stop)
        cuts |= {first, *(first + at for at in rises(times[first:end]))}
    for first, end in pairwise(sorted(cuts)):
        part = times[first:end]
        middle = median(part)
        deviation = fmean(abs(time - middle) for time in part)
        # ASV passes over a level that is one revision long, so a dip starts at the one before.
        start = revisions[first - 1 if (first, end) in quick else first]
        yield Level(start, revisions[end - 1] + 1, middle, min(part), deviation)
