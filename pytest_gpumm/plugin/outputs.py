"""The files that a run writes. Their libraries are imported only when they are asked for."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from ..errors import BadInput
from ..files import check_folder
from ..records import Run
from ..sources.reader import SUFFIXES
from . import entries
from .settings import Settings
from .tuning import write_winners

CODE = (*SUFFIXES, ".cpp")


def check_outputs(config: pytest.Config, settings: Settings) -> None:
    """Before the run, whose results would otherwise be lost at its end."""
    taken: dict[Path, str] = {}
    for option, output in settings.outputs.items():
        nearest = next(path for path in (output, *output.parents) if os.path.exists(path))  # noqa: PTH110
        is_unwritable = nearest.is_dir() == (nearest == output) or not os.access(nearest, os.W_OK)
        if is_unwritable and option != "GITHUB_STEP_SUMMARY":
            raise BadInput(f"cannot write the file {output}.")
        is_device = nearest == output and not output.is_file()
        if not is_device and (other := taken.setdefault(output.resolve(), option)) != option:
            raise BadInput(f"{other} and {option} both name {output}.")
        for name, baseline in settings.baselines.paths.items():
            if baseline.resolve() == output.resolve():
                raise BadInput(
                    f"the baseline {name} is also this run's output, so a slower run would "
                    "replace it. Write to another file."
                )
    _check_storage(config)
    code = [output for output in settings.outputs.values() if output.resolve().suffix in CODE]
    ini = [config.inipath] if config.inipath else []
    refuse_inputs(settings, [*code, *ini, *settings.shape_files.paths.values()])


def _check_storage(config: pytest.Config) -> None:
    option = config.option
    folder = option.benchmark_storage.removeprefix("file://")
    if (option.benchmark_save or option.benchmark_autosave) and "://" not in folder:
        check_folder(config.invocation_params.dir / folder, "the saved runs")


def refuse_inputs(settings: Settings, inputs: Iterable[Path]) -> None:
    for _, why in _clashes(settings, inputs):
        raise BadInput(why)


def spare_inputs(
    config: pytest.Config, settings: Settings, inputs: Iterable[Path]
) -> tuple[Settings, list[str]]:
    """For inputs that showed late: the settings without those outputs, and the errors."""
    clashes = dict(_clashes(settings, inputs))
    if "--junitxml" in clashes:
        for plugin in config.pluginmanager.get_plugins():
            if type(plugin).__name__ == "LogXML":  # It writes even after a usage error.
                vars(plugin)["logfile"] = os.devnull
    fields = {
        "--benchmark-json": "json",
        "--gpu-report": "report",
        "--gpu-tune": "tune",
        "GITHUB_STEP_SUMMARY": "summary",
    }
    spared = {field: None for option, field in fields.items() if option in clashes}
    return replace(settings, **spared), list(clashes.values())  # type: ignore[arg-type]


def _clashes(settings: Settings, inputs: Iterable[Path]) -> Iterator[tuple[str, str]]:
    outputs = {option: path for option, path in settings.outputs.items() if path.is_file()}
    files = set(filter(os.path.isfile, inputs)) if outputs else ()
    for option, output in outputs.items():
        if any(map(output.samefile, files)):
            yield option, f"{option} would overwrite {output}, an input. Write to another file."


def write_outputs(
    config: pytest.Config, settings: Settings, run: Run
) -> tuple[list[str], list[str]]:
    """All but the pages. Gives the lines to print, and the errors, which cost no other output."""
    writers: list[Callable[[], list[str]]] = []
    if settings.json:
        writers.append(partial(_json, config, settings.json))
    if settings.tune and run.tuning:
        writers.append(partial(write_winners, run.tuning, settings.tune))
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


def _history(run: Run, root: Path) -> list[str]:
    from ..history.record import record
    from ..report.labels import about, about_total

    return record(run, root, about, about_total)
