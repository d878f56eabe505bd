"""Writing files whole or not at all, and where the cache lives."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import BadInput


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Puts the file's name into errors. That of a full disk comes with none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def write_whole(path: Path, content: str | bytes) -> None:
    """Replace the file in one step, so that an interrupted write leaves the old one."""
    with writing(path):
        _replace(path, content.encode(errors="replace") if isinstance(content, str) else content)


def _replace(path: Path, data: bytes) -> None:
    if path.exists() and not path.is_file():  # /dev/stdout must not be replaced.
        path.write_bytes(data)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_folder(folder: Path, contents: str) -> None:
    """Refuse a folder that can neither be written to nor made."""
    nearest = next(filter(os.path.lexists, (folder, *folder.parents)))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        fault = "is read-only" if nearest.is_dir() else "is not a folder"
        raise BadInput(f"cannot keep {contents} in {folder}, since {nearest} {fault}.")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pytest-gpumm"
