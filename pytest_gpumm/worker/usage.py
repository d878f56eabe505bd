"""Watching which files a process uses: the modules imported, files opened and libraries mapped."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..installs import installed_from_folders
from ..tree import is_installed

_WRITING = os.O_WRONLY | os.O_RDWR
_NO_CODE = ("/proc/", "/sys/", "/dev/")


class Usage:
    """One for a whole process, since Python never takes an audit hook back."""

    def __init__(self) -> None:
        self._read: set[str] = set()
        self._written: set[str] = set()
        self._places: dict[str, Path | None] = {}
        self._from_folders = installed_from_folders()
        sys.addaudithook(self._audit)

    def files(self) -> set[Path]:
        """All so far but installed ones, with those that it asked for and that do not exist."""
        return self._placed({*self._read, *_modules(), *_libraries()} - self._written)

    def written(self) -> set[Path]:
        return self._placed(self._written)

    def _placed(self, names: set[str]) -> set[Path]:
        for name in names - self._places.keys():
            self._places[name] = self._place(name)
        return {place for name in names if (place := self._places[name])}

    def _place(self, name: str) -> Path | None:
        if name.startswith(_NO_CODE) or _is_cached_bytecode(name) or "\0" in name:
            return None
        path = Path(os.path.realpath(name))
        return path if path in self._from_folders or not is_installed(path) else None

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open":
            _add(self._written if args[2] & _WRITING else self._read, args[0])
        elif event == "ctypes.dlopen" and "/" in str(args[0]):
            _add(self._read, args[0])
        elif event == "subprocess.Popen":  # What a compiler is given, it opens.
            for word in args[1]:
                with suppress(TypeError, ValueError):
                    if os.path.isfile(named := os.path.join(args[2] or "", word)):  # noqa: PTH113, PTH118
                        _add(self._read, named)


def _is_cached_bytecode(name: str) -> bool:
    """Python checks it against its source, which counts in its place."""
    prefix = sys.pycache_prefix and Path(sys.pycache_prefix).absolute()
    is_elsewhere = prefix and name.endswith(".pyc") and Path(name).is_relative_to(prefix)
    return bool(is_elsewhere) or "/__pycache__/" in name


def _add(names: set[str], name: Any) -> None:
    with suppress(TypeError, OSError):  # A file descriptor, or a working directory that is gone.
        names.add(os.path.abspath(os.fsdecode(name)))  # noqa: PTH100


def _modules() -> list[str]:
    """Read past any lazy module's `__getattribute__`, which would import it."""
    files = []
    for module in list(sys.modules.values()):
        with suppress(AttributeError):
            files.append(object.__getattribute__(module, "__dict__").get("__file__"))
    return [file for file in files if isinstance(file, str) and file.startswith("/")]


def _libraries() -> set[str]:
    """psutil would also count each mapping's pages, which takes a second beside PyTorch."""
    maps = Path("/proc/self/maps")
    lines = os.fsdecode(maps.read_bytes()).splitlines() if maps.exists() else []
    names = {line[line.index("/") :] for line in lines if "/" in line}
    return {name for name in names if not name.endswith(" (deleted)")}
