"""One night: gate, record, publish, keep.

The branch holds:

    baselines/NAME/    last-green.json and pinned.json
    results/           ASV's results, of green and red nights
    reports/           the latest report of each NAME
    docs/              ASV's site with a copy of reports/, where GitHub Pages looks for one
"""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..errors import BadInput
from ..git import git
from ..history import config, store
from ..report.asv import head
from . import baselines, site
from .baselines import Baselines
from .branch import Branch

PASSED, FAILED, NOTHING_RAN = 0, 1, 5  # pytest's exit codes.


@dataclass(frozen=True)
class Night:
    mode: Literal["gate", "init", "accept"]
    name: str  # Of the baselines.
    report_name: str
    branch: Branch
    output: Path
    pytest_args: tuple[str, ...]

    def run(self) -> int:
        """Returns the exit code."""
        config.require_asv()
        self.branch.check()
        commit = head(self.branch.repository).hash[:8]
        if git(self.branch.repository, "rev-parse", "--is-shallow-repository") == "true":
            raise BadInput("the site needs the whole history: run `git fetch --unshallow`.")
        with tempfile.TemporaryDirectory(prefix="gpumm-night-") as scratch:
            tonight = Tonight(Path(scratch))
            code = self._measure(tonight)
            if code not in (PASSED, FAILED) or not tonight.results.exists():
                print(f"Red: {commit} was not timed, and nothing was kept.")
                return code or NOTHING_RAN
            colour = "red" if code else "green"
            message = f"{self.mode.capitalize()} {commit} on {self.report_name}: {colour}"
            self.branch.update(lambda kept: self._keep(tonight, kept, not code), message)
        print(f"{message}. Results are on the branch {self.branch.name}.")
        print(f"Report: {self.output / 'site' / 'reports' / self.report_name}.html")
        return code

    def _measure(self, tonight: "Tonight") -> int:
        kept = tonight.folder / self.branch.name.replace("/", "-")
        self.branch.read(kept)
        command = [sys.executable, "-m", "pytest", "--gpu-bench", *self.pytest_args, "--gpu-asv"]
        command += [f"--benchmark-json={tonight.times}", f"--gpu-report={tonight.report}"]
        command += self._gate_options(self._baselines(kept))
        env = os.environ | {config.RESULTS_VARIABLE: str(tonight.results)}
        code = subprocess.run(command, env=env).returncode
        if code == PASSED and not baselines.entries(tonight.times):
            return NOTHING_RAN
        return code if code >= 0 else 128 - code  # As a shell reports a signal.

    def _gate_options(self, stored: Baselines) -> list[str]:
        where = f"for {self.name} on the branch {self.branch.name}"
        if self.mode == "init" and stored.folder.exists():
            raise BadInput(f"there is already a baseline {where}. To move it, use --accept.")
        if self.mode != "init" and not stored.folder.exists():
            hint = "" if self.branch.remote else ", or name the --remote that has it"
            raise BadInput(f"there is no baseline {where}. Record one with --init{hint}.")
        paths = (stored.last_green, stored.pinned) if self.mode == "gate" else ()
        return [f"--gpu-baseline={path}" for path in paths]

    def _baselines(self, kept: Path) -> Baselines:
        return Baselines(kept / "baselines" / self.name)

    def _keep(self, tonight: "Tonight", kept: Path, is_green: bool) -> None:
        if is_green and self.mode == "gate":
            self._baselines(kept).advance(tonight.times)
        elif is_green:
            self._baselines(kept).accept(tonight.times)

        store.merge(kept / "results", [tonight.results])
        (kept / "results" / store.LOCK).unlink(missing_ok=True)

        (kept / "reports").mkdir(exist_ok=True)
        shutil.copy(tonight.report, kept / "reports" / f"{self.report_name}.html")
        site.publish(Path.cwd(), kept / "results", kept / "docs")
        shutil.copytree(kept / "reports", kept / "docs" / "reports")
        self._copy_out(kept / "docs")

    def _copy_out(self, built: Path) -> None:
        if not self.output.exists():
            self.output.mkdir(parents=True)
            (self.output / ".gitignore").write_text("*\n")
        shutil.copytree(built, self.output / "site", dirs_exist_ok=True)


@dataclass(frozen=True)
class Tonight:
    """Where pytest leaves what it measured."""

    folder: Path

    @property
    def times(self) -> Path:
        return self.folder / "tonight.json"

    @property
    def report(self) -> Path:
        return self.folder / "tonight.html"

    @property
    def results(self) -> Path:
        return self.folder / "tonight.asv"
