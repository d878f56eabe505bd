"""--gpu-asv: files a run under HEAD in the ASV history."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from ..records import Record, Run
from ..totals import Total, Totals
from ..units import counted
from . import config, store
from .committed import head
from .nights import COULD_NOT_RUN
from .series import About, Point, benchmark_name, machine_name, total_name, total_shape

AboutTotal = Callable[[Totals, Total], About]


def record(
    run: Run, root: Path, about: Callable[[Record], About], about_total: AboutTotal
) -> list[str]:
    """Add the run to HEAD's results. Returns lines to print."""
    ran = [case for case in run.records if case.samples or case.outcome == "failed"]
    trouble = _trouble_of(run)
    points = [_point(case, about(case), trouble) for case in ran]
    if not points:
        return ["Nothing was timed, so nothing was added to the ASV history."]
    notes = [] if os.environ.get(config.RESULTS_VARIABLE) else config.find_or_write(root)[1]
    results, commit = config.recording_folder(root), head(root)
    sums = [point for totals in run.workloads for point in _sums(totals, about_total)]
    store.add(results, commit, [*points, *sums])
    cases = counted(len(points), "case") + f" and {counted(len(sums), 'total')}" * bool(sums)
    return [*notes, f"Added {cases} to the ASV history of {commit.hash[:8]} in {results}."]


def _trouble_of(run: Run) -> str:
    """What made it red besides its cases. Those carry it, until they are measured again."""
    troubles = (*run.problems, *(f"{place}: {text}" for place, text in run.mishaps))
    return f"{COULD_NOT_RUN}: {troubles[0]}" if troubles else ""


def _point(case: Record, about: About, trouble: str) -> Point:
    facts = case.facts
    names = (machine_name(facts.device_name), benchmark_name(facts), facts.shape)
    return Point(*names, case.median, about, (case.message or trouble).partition("\n")[0])


def _sums(totals: Totals, about: AboutTotal) -> Iterator[Point]:
    """A wrong kernel leaves a gap. A total that only lacks a case leaves nothing."""
    for total in totals.totals:
        if total.seconds or total.is_wrong:
            names = (machine_name(totals.facts.device_name), total_name(totals, total))
            fault = f"no total: {total.why_not}." * total.is_wrong
            yield Point(*names, total_shape(totals), total.seconds, about(totals, total), fault)
