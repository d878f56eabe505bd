"""Handing our samples to pytest-benchmark, and writing its JSON."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest
from pytest_benchmark.fixture import BenchmarkFixture

from ..files import write_whole
from ..model import Record


class Replay:
    """A timer for pytest-benchmark under which each round lasts as long as the next sample."""

    __name__ = "device time"

    def __init__(self) -> None:
        self._readings: Iterator[float] = iter(())

    def __call__(self) -> float:
        return next(self._readings)

    def load(self, samples: Sequence[float]) -> None:
        self._readings = (reading for sample in samples for reading in (0.0, sample))


REPLAY = Replay()


def benchmark_session(config: pytest.Config) -> Any:
    return config.pluginmanager.get_plugin("pytest-benchmark")


def feed(benchmark: Any, record: Record) -> None:
    info = record.info
    benchmark.fullname = record.id
    benchmark.group = benchmark.group or " ".join(
        info[key] for key in ("device_name", "op", "dtype", "layout", "shape")
    )
    own = {name: value for name, value in (benchmark.params or {}).items() if name != "_gpu_slot"}
    ours = {
        f"gpu_{key}": info[key] for key in ("kernel", "device", "dtype", "shape", "layout", "op")
    }
    benchmark.params = own | ours
    benchmark.extra_info.update(info)
    benchmark.disabled = (
        False  # It turns itself off under xdist, where our device lock makes it safe.
    )
    REPLAY.load(record.samples)
    benchmark.pedantic(lambda: None, rounds=len(record.samples))


def describe(benchmark: Any) -> dict[str, Any]:
    """What `rebuild` needs in another process."""
    plain = {key: getattr(benchmark, key) for key in ("name", "group", "param", "params")}
    return json.loads(json.dumps(plain | {"extra_info": benchmark.extra_info}, default=repr))


def rebuild(config: pytest.Config, described: dict[str, Any], record: Record) -> None:
    """Makes the entry of an xdist worker's case in the controller, which alone saves them."""
    session = benchmark_session(config)
    node = SimpleNamespace(name=described["name"], nodeid=record.id)
    timer = SimpleNamespace(target=REPLAY)
    benchmark = BenchmarkFixture(
        node,
        add_stats=session.benchmarks.append,
        logger=session.logger,
        warner=session.logger.warning,
        disabled=False,
        **(session.options | {"timer": timer, "cprofile": False}),
    )
    vars(benchmark).update(described)
    feed(benchmark, record)


def update(config: pytest.Config, records: Sequence[Record]) -> None:
    """With the figures that come from several cases."""
    infos = {record.id: record.info for record in records}
    for entry in benchmark_session(config).benchmarks:
        entry.extra_info.update(infos.get(entry.fullname, {}))


def write_json(config: pytest.Config, path: Path) -> None:
    """As pytest-benchmark does, but whole or not at all, and also when no case has a time."""
    session, hook = benchmark_session(config), config.hook
    entries = [entry for entry in session.benchmarks if entry]
    commit = hook.pytest_benchmark_generate_commit_info(config=config)
    hook.pytest_benchmark_update_commit_info(config=config, commit_info=commit)
    output = hook.pytest_benchmark_generate_json(
        config=config,
        benchmarks=entries,
        include_data=True,
        machine_info=session.get_machine_info(),
        commit_info=commit,
    )
    hook.pytest_benchmark_update_json(config=config, benchmarks=entries, output_json=output)
    write_whole(path, json.dumps(output, indent=4, default=repr))
