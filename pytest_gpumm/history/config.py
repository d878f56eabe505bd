"""Finding, reading and making a project's asv.conf.json."""

import json
import os
from pathlib import Path
from typing import Any

from ..errors import BadInput
from ..files import write_whole
from ..git import toplevel
from .series import ENVIRONMENT

INDEX_PLUGIN = ".pytest_gpumm.history.asv_index"
RUN_PLUGIN = ".pytest_gpumm.history.asv_run"
STEPS_PLUGIN = ".pytest_gpumm.history.asv_steps"
COMMIT_VARIABLE = "GPUMM_ASV_COMMIT"  # The commit that `asv run` is measuring.
RESULTS_VARIABLE = "GPUMM_ASV_RESULTS"  # Names a folder to record in, whatever the configuration.
RUN_VARIABLE = "GPUMM_RUN"  # The file in which the nightly script wants the finished run.


def require_asv() -> None:
    try:
        import asv  # noqa: F401
    except ImportError:
        raise BadInput(
            "the history needs ASV: install pytest-gpumm's extra history, or pip install asv"
        ) from None


def find(start: Path) -> Path | None:
    """The nearest configuration from this folder up to the top of its repository."""
    start, top = start.resolve(), toplevel(start)
    folders = (folder for folder in (start, *start.parents) if folder.is_relative_to(top))
    paths = (folder / f"asv.conf.{suffix}" for folder in folders for suffix in ("json", "jsonc"))
    return next(filter(Path.exists, paths), None)


def find_or_write(root: Path) -> tuple[Path, list[str]]:
    """The configuration's path, and what the user should be told about it."""
    path = find(root)
    if path is None:
        path = root / "asv.conf.json"
        write_whole(path, json.dumps(minimal(root), indent=4) + "\n")
        return path, [f"Wrote a minimal {path}. Commit it, and add .asv/ to .gitignore."]
    if INDEX_PLUGIN not in read(path)["plugins"]:
        advice = f'Add "{INDEX_PLUGIN}" to "plugins" in {path}'
        return path, [f"{advice}, or `asv run` will hide these series until the next --gpu-asv."]
    return path, []


def read(path: Path) -> dict[str, Any]:
    """The settings, with ASV's defaults filled in."""
    from asv.config import Config
    from asv.util import UserError

    try:
        return vars(Config.load(str(path))) | {"version": 1}
    except (UserError, OSError, ValueError, TypeError) as error:
        raise BadInput(f"{path} is not an ASV configuration: {error}") from None


def results_folder(path: Path) -> Path:
    if not isinstance(folder := read(path)["results_dir"], str):
        raise BadInput(f"{path}: results_dir must name a folder, and is {json.dumps(folder)}.")
    return path.parent / folder


def recording_folder(root: Path) -> Path:
    """Where --gpu-asv records. The project need not have a configuration yet."""
    if folder := os.environ.get(RESULTS_VARIABLE):
        return Path(folder)
    path = find(root)
    return results_folder(path) if path else root / minimal(root)["results_dir"]


def minimal(folder: Path) -> dict[str, Any]:
    """The settings for a new configuration in this folder."""
    top = toplevel(folder)
    return {
        "version": 1,
        "project": top.name,
        "repo": os.path.relpath(top, folder.resolve()),
        "branches": ["HEAD"],
        "plugins": [INDEX_PLUGIN, RUN_PLUGIN],
        "environment_type": ENVIRONMENT,
        "env_dir": ".asv/env",
        "results_dir": ".asv/results",
        "html_dir": ".asv/html",
    }
