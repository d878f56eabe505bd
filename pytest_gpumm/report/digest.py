"""What the page and the step summary both say about a run, as plain text."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..model import Record, Run, Verdict

URGENCY = ("slower", "noisy", "faster", "same", "new")


class Headline(NamedTuple):
    is_green: bool
    text: str


class Change(NamedTuple):
    record: Record
    verdict: Verdict


def headline(run: Run) -> Headline:
    counts = tally(run)
    ran = counts["passed"] + counts["slower"] + counts["failed"]
    bad = [f"{counts[kind]:,} {kind}" for kind in ("failed", "slower") if counts[kind]]
    if bad:
        return Headline(False, f"{' and '.join(bad)} of {counted(ran, 'case')}")
    if not ran:
        return Headline(False, "No case ran")
    if run.problems:
        return Headline(False, "The run failed")
    return Headline(True, f"{counted(ran, 'case')} passed")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def status(record: Record) -> str:
    """The outcome, with cases that are right but slower told apart from the other failures."""
    is_slower = record.outcome == "failed" and record.message.startswith("slower:")
    return "slower" if is_slower else record.outcome


def tally(run: Run) -> Counter[str]:
    return Counter(map(status, run.records))


def failures(run: Run) -> list[Record]:
    """Wrong and broken cases, then slower ones from the worst down."""

    def rank(record: Record) -> tuple[bool, float]:
        return status(record) == "slower", -max((v.change for v in record.verdicts), default=0)

    return sorted((record for record in run.records if record.outcome == "failed"), key=rank)


def changes(run: Run) -> dict[str, list[Change]]:
    """The comparisons with each baseline, the most urgent first."""
    found: dict[str, list[Change]] = {}
    for record in run.records:
        for verdict in record.verdicts:
            found.setdefault(verdict.against, []).append(Change(record, verdict))
    return {
        against: sorted(rows, key=lambda row: urgency(row.verdict))
        for against, rows in found.items()
    }


def urgency(verdict: Verdict) -> tuple[int, float]:
    return URGENCY.index(verdict.status), -abs(verdict.change)


def worst(record: Record) -> Verdict | None:
    return min(record.verdicts, key=urgency, default=None)


def percent(fraction: float) -> str:
    return f"{fraction * 100:+z.1f} %".replace("-", "−")


def interval(verdict: Verdict) -> str:
    return f"{percent(verdict.low).removesuffix(' %')} to {percent(verdict.high)}"


def kernel_label(info: Mapping[str, Any]) -> str:
    """A kernel of reduced precision is never shown without it."""
    precision = "" if info["precision"] == "full" else f" ({info['precision']} precision)"
    test = f" in {info['test']}" if info["test"] else ""
    return f"{info['kernel']}{precision}{test}"


def problem_label(info: Mapping[str, Any]) -> str:
    """The operation and the types, then whatever else is not the default."""
    types = " → ".join(dict.fromkeys((info["dtype"], info["out_dtype"])))
    layout = [] if info["layout"] == "nn" else [f"layout {info['layout']}"]
    cache = [] if info["cache"] == "warm" else [f"{info['cache']} cache"]
    return ", ".join([f"{info['op']} {types}", *layout, *cache])


def case_label(info: Mapping[str, Any]) -> str:
    return " · ".join((kernel_label(info), info["shape"], problem_label(info), info["device"]))
