"""The pytest plugin. Without --gpu-bench it adds options and fixtures, and imports nothing more."""

import sys
from collections.abc import Generator
from typing import Any

import pytest

from .. import environment  # noqa: F401  (It notes the variables before a conftest.py sets any.)
from .fixtures import (
    _gpu_slot,
    gpu_bench,
    gpu_device,
    gpu_dtype,
    gpu_kernel,
    gpu_layout,
    gpu_op,
    gpu_shape,
)
from .options import NEED_A_RUN, add_early, add_late, given, pytest_addoption

__all__ = [
    "_gpu_slot",
    "gpu_bench",
    "gpu_device",
    "gpu_dtype",
    "gpu_kernel",
    "gpu_layout",
    "gpu_op",
    "gpu_shape",
    "pytest_addoption",
]


def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> None:
    option = early_config.known_args_namespace
    if option.gpu_bench and not option.help:
        if sys.platform == "win32":  # The workers need sessions, signals and inherited sockets.
            raise pytest.UsageError("--gpu-bench does not run on Windows itself. Use WSL2.")
        from .trees import prepare_early

        add_early(early_config, parser, args)
        prepare_early(early_config)


@pytest.hookimpl(wrapper=True, specname="pytest_load_initial_conftests")
def pytest_after_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, None, None]:
    try:
        yield
    finally:
        add_late(early_config, parser, args)


@pytest.hookimpl(tryfirst=True)  # pytest-benchmark and pytest-xdist read what this sets.
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "gpu_threshold(percent): how much slower this test may get before it fails."
    )
    if config.getoption("gpu_bench") and not config.getoption("help"):
        from .start import start

        start(config)
    elif stray := [flag for flag in NEED_A_RUN if given(config, flag)]:
        raise pytest.UsageError(f"{stray[0]} does nothing without --gpu-bench.")


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """It is no error, since a project may keep the flag in `addopts`."""
    config = terminalreporter.config
    if not config.getoption("gpu_bench") and given(config, "--gpu-kernel"):
        line = "No kernel ran: --gpu-kernel does nothing without --gpu-bench."
        terminalreporter.write_line(line, yellow=True)
