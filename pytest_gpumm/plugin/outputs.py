"""The files that a run writes. Their libraries are imported only when they are asked for."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pytest

from ..errors import BadInput
from ..model import Run
from . import entries
from .settings import Settings


def write_outputs(
    config: pytest.Config, settings: Settings, run: Run
) -> tuple[list[str], list[str]]:
    """The lines to print, and the errors. One output's failure does not cost the others."""
    writers: list[Callable[[], list[str]]] = []
    if settings.json:
        writers.append(partial(_json, config, settings.json))
    if settings.report:
        writers.append(partial(_page, run, settings.report))
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        writers.append(partial(_step_summary, run, Path(summary)))
    if settings.asv:
        writers.append(partial(_history, run, config.rootpath))
    lines, errors = [], []
    for write in writers:
        try:
            lines += write()
        except (OSError, BadInput) as error:
            errors.append(str(error))
    return lines, errors


def _json(config: pytest.Config, path: Path) -> list[str]:
    entries.write_json(config, path)
    return [f"Wrote the timings to {path}"]


def _page(run: Run, path: Path) -> list[str]:
    from ..report.html import write_page

    write_page(run, path)
    return [f"Wrote the report to {path}"]


def _step_summary(run: Run, path: Path) -> list[str]:
    from ..report.step_summary import append_summary

    append_summary(run, path)
    return []


def _history(run: Run, root: Path) -> list[str]:
    from ..report.asv import record

    return record(run, root)
