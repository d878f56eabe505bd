"""Whether what ran for a commit was that commit's code, told from the files that it used."""

import filecmp
import os
import re
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

from ..errors import CannotRun, Failure, NoRoom, NotCompared, WrongResult
from ..git import git
from ..installs import installed_from_folders, is_code
from ..sources.shared_library import is_shared_library
from ..tree import is_installed
from .commit import Commit
from .outside import built_into, changed_since, may_be_made_here

_LFS_POINTER = b"version https://git-lfs"
_BUILD = "Pass --gpu-build with the command that makes it, and each side gets its own."


class Evidence:
    """Its checks raise NotCompared. `old` has the files that the commit's side used."""

    def __init__(self, commit: Commit, is_built: bool) -> None:
        self._commit, self._tree, self._is_built = commit, commit.tree, is_built
        self._named: dict[Path, list[Path]] = {}

    def check_time(self, old: Collection[Path], new: Collection[Path] = ()) -> None:
        """A kernel may also fall back on other code in silence, when its library is missing."""
        self._check_leaks({*old, *self._named_in(old)})
        if not self._is_built:
            lacking = (file for file in self._lacking(new) if self._is_ignored(file))
            self._check_wanted(filter(is_code, (*self._asked_for(old), *lacking)))

    def check_common(
        self, common: Collection[Path], sources: Collection[Path], new: Collection[Path]
    ) -> None:
        """Of the files beyond the repository that both sides used, none may come from its code.

        One may if it is younger than a change. `sources` are those that we compile ourselves.
        """
        for file in sorted(common):
            if file.is_relative_to(self._tree.scratch) or not may_be_made_here(file):
                continue
            age = file.stat().st_mtime
            causes = [f for f in new if age >= self._tree.made and not self._is_unchanged(f)]
            causes += [f for f in built_into(file, self._changed) if f not in sources]
            if causes:
                raise NotCompared(
                    f"both sides used {file}, which was written after {self._short(min(causes))} "
                    "changed, so it may hold either's code.\n"
                    "  Have each side make its own, in a folder inside its tree."
                )

    def check_absence(self, path: Path) -> None:
        """Passes if the kernel is new, and not only unbuilt or installed at the commit."""
        if installed_from_folders().get(path, Path("/")).is_relative_to(self._tree.top):
            self._check_leaks([path])
        if is_shared_library(path) and not self._is_built:
            self._check_wanted(self._lacking([path]))

    def check_trouble(
        self, trouble: Failure | CannotRun, old: Collection[Path], new: Collection[Path]
    ) -> None:
        """Passes if the fault is the commit's own, so that the change can have mended it."""
        name, first_line = self._commit.name, str(trouble).partition("\n")[0]
        if isinstance(trouble, NoRoom):
            raise NotCompared(f"the two sides do not fit on the device together: {trouble}.")
        self._check_leaks(old)
        if not isinstance(trouble, WrongResult):
            wanted = (f for f in self._lacking(new) if self._is_ignored(f) or _names(trouble, f))
            self._check_wanted(iter([*self._asked_for(old), *wanted]))
        for file in sorted(new):
            if _is_missing_module(trouble, file) and self._commit.file_for(file):
                raise NotCompared(
                    f"{name} has {self._short(file)}, but not where today's import paths lead: "
                    f"{first_line}"
                )
        if isinstance(trouble, Failure) and all(map(self._is_unchanged, new)):
            raise NotCompared(
                f"it fails at {name}, though none of the files that it uses has changed:\n  "
                + str(trouble).replace("\n", "\n  ")
            )

    def shared(self, old: Collection[Path]) -> list[str]:
        """The files that git does not keep, and that both sides took from the working tree."""
        todays = filter(self._tree.is_todays, sorted(old))
        return [self._short(file) for file in todays if file.is_file() and file not in self._kept]

    def _check_leaks(self, old: Collection[Path]) -> None:
        name = self._commit.name
        for file in sorted(filter(Path.is_file, old)):
            if is_installed(file, self._tree.top) and not file.is_relative_to(self._tree.scratch):
                raise NotCompared(
                    f"at {name} it used {file}, which pip installed from this working tree.\n"
                    "  Install the package with `pip install -e`, and build its libraries in place."
                )
            if not self._tree.is_todays(file) or self._is_unchanged(file):
                continue
            if file in self._kept or is_code(file) or self._tree.mirrored(file).exists():
                raise NotCompared(
                    f"at {name} it used the working tree's {self._short(file)}, which differs from "
                    f"{name}'s.\n  Reach it by a path that starts from the kernel's file or from "
                    "the working directory."
                )

    def _named_in(self, old: Collection[Path]) -> Iterator[Path]:
        """We do not see what compiled code opens, but we see a path that it has written out."""
        paths = re.compile(
            rb'"(%s/[^"]+)"|\0(%s/[^\0]+)' % ((re.escape(bytes(self._tree.top)),) * 2)
        )
        for file in old:
            if file.suffix != ".py" and file.is_relative_to(self._tree.copy) and file.is_file():
                if file not in self._named:
                    found = (b"".join(groups) for groups in paths.findall(file.read_bytes()))
                    self._named[file] = [Path(os.fsdecode(name)) for name in found]
                yield from (f for f in self._named[file] if self._tree.mirrored(f) not in old)

    def _check_wanted(self, files: Iterator[Path]) -> None:
        if not (file := next(files, None)):
            return
        name = self._commit.name
        if submodule := next((s for s in self._submodules if file.is_relative_to(s)), None):
            advice = f"Fetch the commit that {name} has for the submodule {self._short(submodule)}."
        elif self._is_built:
            advice = f"--gpu-build did not make it at {name}."
        else:
            advice = _BUILD
        raise NotCompared(f"{name} lacks {self._short(file)}, which git does not keep.\n  {advice}")

    def _asked_for(self, old: Collection[Path]) -> list[Path]:
        """Today's files whose counterparts it tried to open, in vain."""
        absent = (self._tree.original(file) for file in sorted(old) if not file.exists())
        return [file for file in absent if file.is_file() and file not in self._kept]

    def _lacking(self, new: Collection[Path]) -> Iterator[Path]:
        for file in sorted(filter(self._tree.is_todays, filter(Path.is_file, new))):
            old = self._commit.file_for(file)
            if _is_pointer(old) if old else file not in self._kept:
                yield file

    def _is_unchanged(self, file: Path) -> bool:
        if not self._tree.is_todays(file) or not file.is_file():
            return True
        old = self._tree.mirrored(file)
        return old.is_file() and filecmp.cmp(file, old, shallow=False)

    def _is_ignored(self, file: Path) -> bool:
        """Or kept elsewhere, by a submodule or by LFS. Anything else is only not yet added."""
        return file not in self._untracked

    def _short(self, file: Path) -> str:
        top = self._tree.top
        return str(file.relative_to(top) if file.is_relative_to(top) else file)

    @cached_property
    def _kept(self) -> set[Path]:
        """Today's tracked files, with those of the submodules that the copy has."""
        absent = [s for s in self._submodules if not (self._tree.mirrored(s) / ".git").exists()]
        absent = [submodule for submodule in absent if self._tree.mirrored(submodule).exists()]
        files = self._listed("--recurse-submodules")
        return {file for file in files if not any(map(file.is_relative_to, absent))}

    @cached_property
    def _changed(self) -> list[Path]:
        return changed_since(self._commit.hash, self._tree.top)

    @cached_property
    def _untracked(self) -> set[Path]:
        return self._listed("--others", "--exclude-standard")

    @cached_property
    def _submodules(self) -> list[Path]:
        return [path for path in self._listed() if path.is_dir() and not path.is_symlink()]

    def _listed(self, *options: str) -> set[Path]:
        names = git(self._tree.top, "ls-files", "-z", *options).split("\0")
        return {self._tree.top / name for name in names if name}


def _names(trouble: Exception, file: Path) -> bool:
    return file.name in str(trouble) or _is_missing_module(trouble, file)


def _is_missing_module(trouble: Exception, file: Path) -> bool:
    module = file.parent.name if file.name == "__init__.py" else file.name.partition(".")[0]
    return (
        isinstance(trouble, Failure) and trouble.missing_module.rpartition(".")[2] == module != ""
    )


def _is_pointer(file: Path) -> bool:
    with file.open("rb") as content:
        return content.read(len(_LFS_POINTER)) == _LFS_POINTER
