"""Running a compiler that is a program."""

import hashlib
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ..catalog.source import read_source
from ..deadline import phase
from ..errors import CompileError
from ..files import cache_folder


def run_compiler(command: Sequence[str | Path]) -> str:
    """Its messages, or CompileError with them."""
    with phase(f"compiling with {Path(command[0]).name}"):
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
        )
    if done.returncode:
        raise CompileError(done.stdout.strip() or f"{command[0]} exited with {done.returncode}")
    return done.stdout


def located_source(path: Path) -> str:
    """The file's text, marked so that messages name the user's file and line."""
    quoted = str(path).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'#line 1 "{quoted}"\n{read_source(path)}\n'


def include_options(path: Path, options: Sequence[str]) -> list[str]:
    """The options, after one for the file's own folder, with every include path made plain.

    OpenCL drivers split options at spaces, and nvcc hands its own to a shell.
    """
    return [
        f"-I{_plain(option[2:])}" if option.startswith("-I/") else option
        for option in (f"-I{path.parent}", *options)
    ]


def _plain(folder: str) -> str:
    if re.fullmatch(r"[\w./+-]+", folder, re.ASCII):
        return folder
    link = cache_folder() / "includes" / hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
    link.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        link.symlink_to(folder)
    return str(link)


@contextmanager
def scratch_copy(path: Path, footer: str = "") -> Iterator[Path]:
    """A UTF-8 copy with a plain name, in a folder of its own that also takes the output."""
    with tempfile.TemporaryDirectory(prefix="gpumm-") as folder:
        copy = Path(folder) / f"gpumm_unit{path.suffix}"
        copy.write_text(located_source(path) + footer, encoding="utf-8", errors="replace")
        yield copy
