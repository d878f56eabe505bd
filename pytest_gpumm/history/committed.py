"""Whether what a run measured can be filed under HEAD."""

import os
from collections.abc import Iterable
from pathlib import Path

from ..errors import BadInput
from ..files import check_folder
from ..git import git, toplevel
from ..past.outside import built_into, changed_since, may_be_made_here
from ..tree import is_installed
from . import config
from .series import Commit


def head(folder: Path) -> Commit:
    try:
        name, date = git(folder, "rev-list", "-1", "--format=%H %at", "HEAD", "--").split()[-2:]
    except BadInput:
        raise BadInput(f"the history is kept by commit, and {folder} has none yet.") from None
    return Commit(name, int(date) * 1000)


def check_recordable(root: Path, files: Iterable[Path]) -> None:
    """Refuse, before anything is measured, a run that could not honestly be filed under HEAD."""
    config.require_asv()
    head(toplevel(root))
    if path := config.find(root):
        config.read(path)
    check_folder(config.recording_folder(root), "the history")
    check_committed(root, files)


def check_committed(root: Path, files: Iterable[Path]) -> None:
    """Refuse those of the repository's files that are not as HEAD has them."""
    top = toplevel(root)
    paths = sorted({file.resolve() for file in files})
    own = [path for path in paths if path.is_relative_to(top) and not is_installed(path, top)]
    if changed := [str(path.relative_to(top)) for path in own if not _is_committed(path, top)]:
        raise BadInput(
            "the history files results under HEAD, but there are uncommitted changes to "
            f"{', '.join(changed)}. {_advice()}"
        )


def without_built(root: Path, files: Iterable[Path]) -> list[Path]:
    """The others. A built file is refused if anything that it may be built from has changed."""
    top = toplevel(root)
    present = sorted(filter(Path.is_file, files))
    built = [file for file in present if _is_built(file, top)]
    if built and (changed := git(top, "diff", "--name-only", "HEAD", "--").splitlines()):
        raise BadInput(
            f"the history files results under HEAD, but git does not keep {built[0]}, and there "
            f"are uncommitted changes to {', '.join(changed[:5])}. {_advice()}"
        )
    return [file for file in present if file not in built]


def check_outside(root: Path, files: Iterable[Path]) -> None:
    """Refuse a library beyond the repository that may be built from an uncommitted change."""
    top = toplevel(root)
    changed = changed_since("HEAD", top)
    for file in sorted(filter(may_be_made_here, files)):
        if not file.is_relative_to(top) and (causes := built_into(file, changed)):
            raise BadInput(
                f"the history files results under HEAD, but {file} was written after uncommitted "
                f"changes to {min(causes).relative_to(top)}. {_advice()}"
            )


def _advice() -> str:
    is_nightly = config.RUN_VARIABLE in os.environ  # The script passes --gpu-asv, not the user.
    return f"Commit them, or {'undo them' if is_nightly else 'run without --gpu-asv'}."


def _is_built(path: Path, top: Path) -> bool:
    """Whether git ignores it, or pip has installed it from the project."""
    if is_installed(path, top):
        return True
    try:
        return path.is_relative_to(top) and bool(git(path.parent, "check-ignore", "--", path.name))
    except BadInput:
        return False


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
