"""Reading pytest-benchmark's JSON as a baseline."""

import json
import math
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ..errors import BadInput
from ..facts import Facts
from .ledger import Earlier
from .moves import Moves
from .verdict import Timing

SECTION = "gpumm"  # Our own key in the file, beside "benchmarks".


@dataclass(frozen=True)
class Remarks:
    """What a run says about itself in that section."""

    root: str = "."  # pytest's root directory, from the working directory.
    lacks: tuple[str, ...] = ()  # The ids that it was to time, and has no time for.
    retired: tuple[str, ...] = ()  # Earlier ids that are deleted, or were allowed to go.


@dataclass(frozen=True)
class Baseline:
    name: str
    document: Mapping[str, Any]  # All of the file but its entries.
    entries: Mapping[str, Mapping[str, Any]]  # By case id, as the next three.
    timings: Mapping[str, Timing]
    facts: Mapping[str, Facts]  # Of the entries that are ours.
    remarks: Remarks

    @property
    def earlier(self) -> Earlier:
        cases = {id: asdict(facts) for id, facts in self.facts.items()}
        return Earlier(self.name, _commit(self.document), cases)

    def check_overlap(self, ids: Collection[str], models: Collection[str]) -> None:
        """A baseline that gates nothing would pass everything."""
        if any(id in self.timings for id in ids):
            return
        stored = {facts.device_name for facts in self.facts.values()}
        if stored and stored.isdisjoint(models):
            why = f"it is from {', '.join(sorted(stored))}, and this is {', '.join(sorted(models))}"
        elif self.timings and ids:
            (nearest,) = get_close_matches(ours := min(ids), self.timings, n=1, cutoff=0)
            why = f"the run has, for one, {ours} and the nearest in it is {nearest}"
        else:
            why = "the run has none to gate" if self.timings else "it has none"
        raise BadInput(f"the baseline {self.name} shares no case with this run: {why}.")


def read_baseline(path: Path, name: str, moves: Moves | None = None) -> Baseline:
    """With `moves`, the cases of files that have been renamed since are under today's names."""
    try:
        document = json.loads(path.read_bytes())
        if not isinstance(stored := document.pop("benchmarks"), list):
            raise TypeError
        if moves:
            stored = [_followed(entry, moves, _commit(document)) for entry in stored]
        entries = {str(entry["fullname"]): entry for entry in stored}
        timings = {id: _timing(entry) for id, entry in entries.items()}
        facts = {id: Facts.of(t.info) for id, t in timings.items() if Facts.are_in(t.info)}
        said = document.pop(SECTION, {})
        lists = (tuple(map(str, said.get(key, ()))) for key in ("lacks", "retired"))
        remarks = Remarks(str(said.get("root", ".")), *lists)
        return Baseline(name, document, entries, timings, facts, remarks)
    except BadInput:
        raise
    except OSError as error:
        raise BadInput(f"the baseline {name} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"the baseline {name} is damaged, or is not JSON: {error}.") from None
    except (KeyError, TypeError, AttributeError):
        raise BadInput(
            f"the baseline {name} is not pytest-benchmark's. Make one with --benchmark-json=FILE."
        ) from None


def _commit(document: Mapping[str, Any]) -> str:
    return str((document.get("commit_info") or {}).get("id", ""))


def _followed(entry: dict[str, Any], moves: Moves, commit: str) -> dict[str, Any]:
    if not Facts.are_in(info := entry.get("extra_info") or {}):
        return entry
    id, facts = moves.follow(str(entry["fullname"]), Facts.of(info), commit)
    return entry | {"fullname": id, "extra_info": info | asdict(facts)}


def _timing(entry: Mapping[str, Any]) -> Timing:
    stats, info = entry["stats"], dict(entry.get("extra_info") or {})
    median = float(stats["median"])
    first, third = float(stats.get("q1", median)), float(stats.get("q3", median))
    if not all(0 < time < math.inf for time in (first, median, third)):
        raise ValueError(f"{entry['fullname']} has a median of {median}, from {first} to {third}")
    # The median is what counts, also in a file in which somebody has edited only that.
    width = abs(third - first) / max(first, third)
    if not first <= median <= third:
        first, third = median * (1 - width / 2), median * (1 + width / 2)
    return Timing(median, (first, third), info)
