"""Nights for those who have no nightly run: each commit in ASV's results stands for one."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import Slower
from ..units import seconds
from . import series
from .nights import COULD_NOT_RUN, RUN, Fault, Night, Part
from .store import Sheet

Step = tuple[str, str]  # The commit from which a case is slower, and what to say of it.
DOUBT = "On a busy CPU the machine may be the cause. --gpu-against measures both commits again."


def nights_of(sheets: Sequence[Sheet], steps: Mapping[str, Step], project: Path) -> list[Night]:
    """`sheets` are one machine's, the oldest first."""
    position = {sheet.commit.hash: at for at, sheet in enumerate(sheets)}
    abouts = {name: about for sheet in sheets for name, about in sheet.about.items()}
    deleted = {name for name, about in abouts.items() if not (project / about.file).exists()}
    added = {name for name, about in abouts.items() if about.is_added}
    nights: list[Night] = []
    gone: set[str] = set()
    for at, sheet in enumerate(sheets):
        passed, faults = [], []
        troubles: set[str] = set()
        for name, shape, cell in sheet.cells():
            key = series.key(sheet.machine, name, shape)
            label = abouts[name].label(shape) if name in abouts else f"{name} {shape}"
            start, step = steps.get(key, ("", ""))
            kind, _, why = (message := cell.fault or "failed: it has no time.").partition(":")
            if kind == COULD_NOT_RUN:
                troubles.add(why.strip())
            if (cell.fault and kind != COULD_NOT_RUN) or not cell.seconds:
                faults.append(Fault(key, kind, label, message))
            elif name not in added and position.get(start, len(sheets)) <= at:
                faults.append(Fault(key, Slower.prefix, label, step))
            else:
                passed.append(key)
            if name in deleted:
                gone.add(key)
        if troubles:
            faults.insert(0, Fault(RUN, COULD_NOT_RUN, RUN, "\n".join(sorted(troubles))))
        time = max((cell.measured_at for *_, cell in sheet.cells()), default=sheet.commit.date)
        part = Part("record", sheet.commit.hash, time / 1000, not faults, not troubles)
        part = replace(part, passed=passed, faults=faults, gone=[*gone] * (sheet is sheets[-1]))
        nights.append(Night(sheet.machine, at + 1, [part]))
    return nights


def steps_in(site: Path) -> dict[str, Step]:
    """By key, the slowdowns that ASV lists: those that still hold."""
    return dict(_steps(site)) if (site / "index.json").exists() else {}


def _steps(site: Path) -> Iterator[tuple[str, Step]]:
    index = json.loads((site / "index.json").read_bytes())
    found = json.loads((site / "regressions.json").read_bytes())["regressions"]
    for entry, _, params, column, now, best, jumps in found:
        benchmark = index["benchmarks"][entry.partition("(")[0]]
        if benchmark.get("version") == series.VERSION:
            machine = params.get("machine", index["params"]["machine"][0])
            key = series.key(machine, benchmark["name"], benchmark["params"][0][column].strip("'"))
            message = f"{Slower.prefix}: its time steps from {seconds(best)} to {seconds(now)}."
            message += "" if series.is_on_gpu(benchmark["name"]) else f" {DOUBT}"
            yield key, (index["revision_to_hash"][str(jumps[0][1])], message)
