"""The two baselines of a nightly run, and the only ways in which they move."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import BadInput
from ..files import write_whole

Entries = dict[str, Any]  # pytest-benchmark's entries, by case id.


@dataclass(frozen=True)
class Baselines:
    folder: Path

    @property
    def last_green(self) -> Path:
        return self.folder / "last-green.json"

    @property
    def pinned(self) -> Path:
        return self.folder / "pinned.json"

    def copy_to(self, folder: Path) -> list[Path]:
        return [Path(shutil.copy(path, folder)) for path in (self.last_green, self.pinned)]

    def advance(self, tonight: Path) -> None:
        """After a green night. Cases that it did not run, such as another shard's, stay."""
        measured = entries(tonight)
        clear = {
            case: entry
            for case, entry in measured.items()
            if entry["extra_info"].get("verdict") != "noisy"
        }
        _write(self.last_green, tonight, measured | entries(self.last_green) | clear)
        _write(self.pinned, tonight, measured | entries(self.pinned))  # A new case is pinned.

    def accept(self, tonight: Path) -> None:
        """At the user's word, tonight's times replace those in both baselines."""
        for path in (self.last_green, self.pinned):
            _write(path, tonight, entries(path) | entries(tonight))


def entries(path: Path) -> Entries:
    if not path.exists():
        return {}
    try:
        return {entry["fullname"]: entry for entry in json.loads(path.read_bytes())["benchmarks"]}
    except (ValueError, LookupError, TypeError) as error:
        raise BadInput(f"{path.name} is not pytest-benchmark's JSON ({error}).") from None


def _write(path: Path, tonight: Path, new: Entries) -> None:
    if new != entries(path):
        document = json.loads(tonight.read_bytes()) | {"benchmarks": list(new.values())}
        write_whole(path, json.dumps(document))
