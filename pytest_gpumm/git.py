"""Running git."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from .errors import BadInput


def git(folder: Path, *args: str, env: Mapping[str, str] | None = None) -> str:
    """git's output, without the last newline. `env` adds to the environment."""
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), *args],
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
        )
    except FileNotFoundError:
        raise BadInput("git is not installed.") from None
    if done.returncode:
        raise BadInput(f"git {args[0]} failed in {folder}: {done.stderr.strip()}")
    return done.stdout.removesuffix("\n")


def toplevel(folder: Path) -> Path:
    """The root of the working tree that holds `folder`."""
    return Path(git(folder, "rev-parse", "--show-toplevel")).resolve()
