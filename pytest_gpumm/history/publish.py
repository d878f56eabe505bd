"""Builds ASV's site from a results folder that lies outside the project."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from ..errors import BadInput
from ..git import toplevel
from . import config


def publish(project: Path, results: Path, site: Path, commit_url: str) -> None:
    """Replace `site`, using the project's own ASV settings where it has them."""
    path = config.find(project)
    settings = config.read(path) if path else config.minimal(project)
    with tempfile.TemporaryDirectory(prefix="gpumm-site-") as scratch:
        built, conf = Path(scratch, "html"), Path(scratch, "asv.conf.json")
        settings |= {
            "repo": str(toplevel(project)),
            "branches": ["HEAD"],  # CI often checks out a commit, and has no local branches.
            "plugins": [config.STEPS_PLUGIN],
            "results_dir": str(results),
            "html_dir": str(built),
        }
        if commit_url:
            settings["show_commit_url"] = commit_url
        conf.write_text(json.dumps(settings))
        command = [sys.executable, "-m", "asv", "publish", "--no-pull", f"--config={conf}"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise BadInput(f"asv publish failed:\n{done.stdout}{done.stderr}")
        shutil.rmtree(site, ignore_errors=True)
        shutil.move(built, site)
