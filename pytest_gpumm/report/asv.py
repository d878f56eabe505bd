"""--gpu-asv: files a run under HEAD in the ASV history."""

import os
from collections.abc import Iterable
from pathlib import Path

from ..errors import BadInput
from ..git import git, toplevel
from ..history import config, store
from ..history.series import Commit, Point, benchmark_name, machine_name
from ..model import Record, Run
from .digest import counted


def check_recordable(root: Path, files: Iterable[Path]) -> None:
    """Refuse, before anything is measured, a run that could not honestly be filed under HEAD."""
    config.require_asv()
    top = toplevel(root)
    head(top)
    if path := config.find(root):
        config.read(path)
    paths = sorted({file.resolve() for file in files})
    own = [path for path in paths if path.is_relative_to(top) and not _is_installed(path, top)]
    if changed := [str(path.relative_to(top)) for path in own if not _is_committed(path, top)]:
        raise BadInput(
            "--gpu-asv files results under HEAD, but there are uncommitted changes to "
            f"{', '.join(changed)}. Commit them, or run without --gpu-asv."
        )


def record(run: Run, root: Path) -> list[str]:
    """Add the run to HEAD's results. Returns lines to print."""
    points = [_point(case) for case in run.records if case.samples or case.outcome == "failed"]
    if not points:
        return ["Nothing was timed, so nothing was added to the ASV history."]
    notes: list[str] = []
    if folder := os.environ.get(config.RESULTS_VARIABLE):
        results = Path(folder)
    else:
        path, notes = config.find_or_write(root)
        results = config.results_folder(path)
    commit = head(root)
    store.add(results, commit, points)
    cases = counted(len(points), "case")
    return [*notes, f"Added {cases} to the ASV history of {commit.hash[:8]} in {results}."]


def head(folder: Path) -> Commit:
    try:
        name, date = git(folder, "rev-list", "-1", "--format=%H %at", "HEAD", "--").split()[-2:]
    except BadInput:
        raise BadInput(f"the history is kept by commit, and {folder} has none yet.") from None
    return Commit(name, int(date) * 1000)


def _point(case: Record) -> Point:
    info = case.info
    machine = machine_name(info["device_name"])
    return Point(machine, benchmark_name(info), info["shape"], case.median)


def _is_installed(path: Path, top: Path) -> bool:
    """Whether the file is in a Python environment that lies inside the repository."""
    folders = (top / parent for parent in path.relative_to(top).parents[:-1])
    return any(f.name == "site-packages" or (f / "pyvenv.cfg").exists() for f in folders)


def _is_committed(path: Path, top: Path) -> bool:
    """Compares contents, since `git status` is silent on ignored and assume-unchanged files."""
    repository = toplevel(path.parent)
    try:
        stored = git(path.parent, "rev-parse", "--verify", f"HEAD:./{path.name}")
        if stored != git(path.parent, "hash-object", "--", path.name):
            return False
        return repository == top or _is_pinned(repository)
    except BadInput:
        return False


def _is_pinned(submodule: Path) -> bool:
    """Whether the submodule is at the commit that its parent's HEAD names."""
    pinned = git(submodule.parent, "rev-parse", "--verify", f"HEAD:./{submodule.name}")
    return pinned == git(submodule, "rev-parse", "HEAD")
