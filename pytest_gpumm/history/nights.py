"""The journal of nights: one JSON file for each run of the nightly script, kept for good."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from ..errors import BadInput
from ..files import write_whole

SHARD_SECONDS = 12 * 3600  # A shard that ends later than this after the first starts a new night.
ERROR, COULD_NOT_RUN = "error", "could not run"  # The kinds of fault that are no case's.
RUN = "The run"  # The key and the label of one that could not run.

Mode = Literal["gate", "init", "accept", "record"]  # The last is --gpu-asv, with no script.


class Fault(NamedTuple):
    key: str  # A case's, as `series.key` gives it. Else the test's id, or the shard's.
    kind: str  # "slower", "wrong result" and so on.
    label: str
    message: str
    id: str = ""  # The case's.
    is_drift: bool = False  # It is slower than the pinned baseline, but not than the last green.
    change: float = 0  # From its baseline, as a fraction.

    @property
    def is_of_a_case(self) -> bool:
        return self.kind not in (ERROR, COULD_NOT_RUN)


@dataclass(frozen=True)
class Part:
    """One run of the script: a whole night, or one of its shards."""

    mode: Mode
    commit: str
    time: float
    is_green: bool
    is_complete: bool = True  # Every case that it chose has an outcome.
    shard: int = 1
    shards: int = 1
    arguments: Sequence[str] | None = None  # Those that went to pytest, where they are known.
    models: Sequence[str] = ()
    passed: Sequence[str] = ()  # Keys.
    noisy: Mapping[str, float] = field(default_factory=dict)  # Of those too noisy, the changes.
    faults: Sequence[Fault] = ()
    gone: Sequence[str] = ()  # The ids or keys of cases that were deleted, or allowed to go.


@dataclass
class Night:
    name: str  # Of the baselines.
    number: int
    parts: list[Part] = field(default_factory=list)

    @property
    def commit(self) -> str:
        return self.parts[0].commit

    @property
    def time(self) -> float:
        return max(part.time for part in self.parts)

    @property
    def mode(self) -> Mode:
        return "init" if any(part.mode == "init" for part in self.parts) else self.parts[0].mode

    @property
    def missing_shards(self) -> list[int]:
        return sorted({*range(1, self.parts[0].shards + 1)} - {part.shard for part in self.parts})

    @property
    def is_complete(self) -> bool:
        return not self.missing_shards and all(part.is_complete for part in self.parts)

    @cached_property
    def faults(self) -> list[Fault]:
        return list({fault.key: fault for part in self.parts for fault in part.faults}.values())

    @cached_property
    def passed(self) -> set[str]:
        """Without the cases of an acceptance that failed, which were not held against anything."""
        counted = (part for part in self.parts if part.is_green or part.mode != "accept")
        return {key for part in counted for key in part.passed} - {f.key for f in self.faults}

    @cached_property
    def noisy(self) -> dict[str, float]:
        return {key: change for part in self.parts for key, change in part.noisy.items()}

    def report_of(self, part: Part) -> str:
        shard = f".{part.shard}" if part.shards > 1 else ""
        return f"{self.name}.{self.number}{shard}.html"

    def takes(self, part: Part) -> bool:
        """Whether that is a shard for which this night still waits."""
        first = self.parts[0]
        return (
            (part.commit, part.shards) == (first.commit, first.shards)
            and (part.mode == "gate") == (first.mode == "gate")
            and part.shard in self.missing_shards
            and abs(part.time - first.time) < SHARD_SECONDS
        )


def read_all(folder: Path) -> dict[str, list[Night]]:
    """By name, each with its oldest night first."""
    names = sorted({path.parent.name for path in folder.glob("*/*.json")})
    return {name: read(folder, name) for name in names}


def read(folder: Path, name: str) -> list[Night]:
    nights: dict[int, Night] = {}
    for path in sorted((folder / name).glob("*.json")):
        try:
            number, part = int(path.stem.partition("-")[0]), Part(**json.loads(path.read_bytes()))
            part = replace(part, faults=[Fault(*fault) for fault in part.faults])
        except (ValueError, TypeError) as error:
            where = path.relative_to(folder.parent)
            raise BadInput(f"{where} is not a night ({error}). Restore or remove it.") from None
        nights.setdefault(number, Night(name, number)).parts.append(part)
    return list(nights.values())


def add(folder: Path, name: str, nights: list[Night], part: Part) -> Night:
    """Writes the part, and puts it among `nights`. Gives the night that it belongs to."""
    at = next((at for at in reversed(range(len(nights))) if nights[at].takes(part)), None)
    if at is None:
        nights.append(night := Night(name, nights[-1].number + 1 if nights else 1, [part]))
    else:
        parts = sorted([*nights[at].parts, part], key=lambda part: part.shard)
        nights[at] = night = replace(nights[at], parts=parts)
    path = folder / name / f"{night.number:06}-{part.shard:03}.json"
    write_whole(path, json.dumps(asdict(part), indent=0))
    return night
