"""What the plugin objects of one run share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from ..facts import Facts, file_in
from ..gate.gate import Gate
from ..gate.ledger import Earlier
from ..gate.moves import Moves
from ..model import Case, Device, Kernel
from ..plan.cases import Plan
from ..plan.devices import Found, all_devices
from ..platforms import HOST
from ..workloads.calls import Workload
from .settings import Settings


@dataclass
class Collected:
    """What collection learns, and the end of the run needs. Under xdist it comes from a worker."""

    ids: set[str] = field(default_factory=set)  # Of the selected cases, as far as they are known.
    missing: set[str] = field(default_factory=set)  # Earlier ids that the options do not make.
    deleted: set[str] = field(default_factory=set)  # Earlier ids whose file or test is deleted.
    planned: set[Facts] = field(default_factory=set)  # A workload's cases, selected or not.
    inputs: set[Path] = field(default_factory=set)  # The files of kernels and tests.
    selected: set[str] = field(default_factory=set)  # The names of kernels that have an item.
    deselected: set[str] = field(default_factory=set)
    unserved: set[tuple[str, str]] = field(default_factory=set)  # A kernel, and what it leaves out.
    unimported: list[str] = field(default_factory=list)  # Test files that seem not to be ours.
    skipped: list[str] = field(default_factory=list)  # Those that may be, and why they skip.
    unchecked_overlap: bool = False  # Some ids are known only once their tests have run.
    errors: list[str] = field(default_factory=list)  # Bad input that showed after the start.


@dataclass
class Context:
    settings: Settings
    plan: Plan
    named: dict[str, list[Kernel]]  # For each item of --gpu-kernel.
    gate: Gate
    found: Found
    notes: list[str]
    moves: Moves
    earlier: list[Earlier]  # What the gate must account for.
    workloads: Sequence[Workload] = ()
    busy_note: str = ""  # On the CPU's load before the run.
    collected: Collected = field(default_factory=Collected)
    cases: dict[pytest.Item, Case] = field(default_factory=dict)  # Those known before they run.

    @property
    def named_kernels(self) -> list[Kernel]:
        return list(dict.fromkeys(kernel for kernels in self.named.values() for kernel in kernels))

    @property
    def picked_files(self) -> set[str]:
        """Those of which --gpu-kernel names one entry or variant."""
        picks = (found for spec, found in self.named.items() if ":" in spec or spec.endswith("]"))
        return {file_in(kernel.name) for found in picks for kernel in found}

    @property
    def kernels(self) -> list[Kernel]:
        return self.named_kernels or self.plan.suite_kernels()

    @property
    def host(self) -> Device | None:
        return next(
            (device for device in all_devices(self.found) if device.backend == HOST.name), None
        )
