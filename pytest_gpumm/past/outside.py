"""Files beyond the repository that may have been made from its code, as by `cmake -B ../build`."""

import re
from collections.abc import Iterable
from pathlib import Path

from ..git import git
from ..installs import is_code
from ..tree import is_installed
from .checkout import HEADERS

_COMPILED = (*HEADERS, ".c", ".cc", ".cpp", ".cxx", ".cu", ".mu", ".cmake", "Lists.txt", "Makefile")
_HASH = re.compile(r"[0-9a-f]{16}|[A-Za-z0-9]{32}")  # In a cache that goes by content.


def may_be_made_here(file: Path) -> bool:
    """Not if it is installed, or its name tells what it was made from."""
    return not any(map(_HASH.search, file.parts[-4:])) and file.is_file() and not is_installed(file)


def changed_since(commit: str, top: Path) -> list[Path]:
    names = git(top, "diff", "--name-only", "-z", commit, "--")
    return list(filter(Path.is_file, (top / name for name in names.split("\0"))))


def built_into(file: Path, changed: Iterable[Path]) -> list[Path]:
    """Those of the changed files that a build reads, if `file` is code and no older than they."""
    read = (source for source in changed if source.name.endswith(_COMPILED) and is_code(file))
    return [source for source in read if source.stat().st_mtime <= file.stat().st_mtime]
