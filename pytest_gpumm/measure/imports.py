"""Importing kernel files, two versions of which may have to live in one process."""

import hashlib
import importlib
import importlib.util
import sys
from functools import cache
from pathlib import Path
from types import ModuleType

_active: Path | None = None
_set_aside: dict[Path, dict[str, ModuleType]] = {}


@cache
def import_file(path: Path) -> ModuleType:
    """As a module of a package that stands for its folder, so that relative imports work."""
    package = f"_gpumm_{hashlib.sha256(bytes(path.parent)).hexdigest()[:12]}"
    if package not in sys.modules:
        sys.modules[package] = ModuleType(package)
        sys.modules[package].__path__ = [str(path.parent)]
    name = f"{package}.{path.stem.replace('.', '_')}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def activate(folder: Path) -> None:
    """Make `import helper` find the helper in this folder, and not another kernel's."""
    global _active
    if folder == _active:
        return
    if _active:
        if str(_active) in sys.path:
            sys.path.remove(str(_active))
        local = [name for name in list(sys.modules) if _is_local(name, _active)]
        _set_aside[_active] = {name: sys.modules.pop(name) for name in local}
    sys.modules.update(_set_aside.pop(folder, {}))
    sys.path.insert(0, str(folder))
    _active = folder


def _is_local(name: str, folder: Path) -> bool:
    top = name.partition(".")[0]
    if top == "pytest_gpumm":
        return False
    spec = getattr(sys.modules.get(name), "__dict__", {}).get("__spec__")
    places = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
    return any(str(place).startswith(f"{folder}/{top}") for place in places)
