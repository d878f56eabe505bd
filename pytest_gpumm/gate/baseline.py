"""Reading pytest-benchmark's JSON as a baseline."""

import json
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import BadInput
from .verdict import Timing


@dataclass(frozen=True)
class Baseline:
    name: str
    timings: Mapping[str, Timing]  # By case id.

    def check_overlap(self, ids: Collection[str], models: Collection[str]) -> None:
        """A baseline that gates nothing would pass everything."""
        if any(id in self.timings for id in ids):
            return
        stored = {str(timing.info.get("device_name", "")) for timing in self.timings.values()} - {
            ""
        }
        if stored and stored.isdisjoint(models):
            why = f"it is from {', '.join(sorted(stored))}, and this is {', '.join(sorted(models))}"
        elif self.timings and ids:
            why = f"it has, for one, {next(iter(self.timings))} and the run has {min(ids)}"
        else:
            why = "the run has none to gate" if self.timings else "it has none"
        raise BadInput(f"the baseline {self.name} shares no case with this run: {why}.")


def read_baseline(path: Path, name: str) -> Baseline:
    try:
        entries = json.loads(path.read_bytes())["benchmarks"]
        if not isinstance(entries, list):
            raise TypeError
        return Baseline(name, {str(entry["fullname"]): _timing(entry) for entry in entries})
    except OSError as error:
        raise BadInput(f"the baseline {name} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"the baseline {name} is damaged, or is not JSON: {error}.") from None
    except (KeyError, TypeError, AttributeError):
        raise BadInput(
            f"the baseline {name} is not pytest-benchmark's. Make one with --benchmark-json=FILE."
        ) from None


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
