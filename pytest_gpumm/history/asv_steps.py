"""An ASV plugin that adds the slowdowns which ASV takes for noise.

ASV's model of noise lets a series wander, so one jump can pass for wandering: it mostly misses a
last commit that is 10 % slower than twenty within 1 %, and at times a slowdown of 40 times.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from statistics import fmean, median
from typing import Any, NamedTuple

from asv.graph import Graph

FEWEST, MOST = 4, 10  # How many earlier times show the noise.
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


def rises(times: Sequence[float]) -> Iterator[int]:
    """Where the times climb for good above those just before, by more than these differ."""
    least_from = list(accumulate(reversed(times), min))[::-1]
    for at in range(FEWEST, len(times)):
        before = times[max(0, at - MOST) : at]
        if least_from[at] / max(before) > max(before) / min(before):
            yield at


def _get_steps(graph: Graph) -> Any:
    if graph.scalar_series:  # Ours have a series for each shape.
        return _found_by_asv(graph)
    rows = graph.get_data()
    steps = []
    for column, levels in enumerate(_found_by_asv(graph)):
        times = {revision: row[column] for revision, row, _ in rows if row[column] is not None}
        steps.append([part for level in levels for part in _cut(Level(*level), times)])
    return steps


def _cut(level: Level, series: Mapping[int, float]) -> Iterator[Level]:
    revisions = [revision for revision in series if level.start <= revision < level.stop]
    times = [series[revision] for revision in revisions]
    cuts = rises(times) if level.least > 0 else ()  # A team's other benchmarks may not be times.
    for first, end in pairwise([0, *cuts, len(times)]):
        part = times[first:end]
        middle = median(part)
        deviation = fmean(abs(time - middle) for time in part)
        yield Level(revisions[first], revisions[end - 1] + 1, middle, min(part), deviation)
