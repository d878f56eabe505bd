"""The text of a kernel file, and the local files that it uses."""

from collections.abc import Sequence
from pathlib import Path


def read_source(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def local_files(path: Path, flags: Sequence[str] = ()) -> tuple[Path, ...]:
    return (path, *sorted(path.parent.glob("*.cuh")))
