"""One problem on one device: the memory and the trials that its kernels share."""

import copy
import gc
import math
from collections.abc import Iterable
from functools import cached_property, lru_cache
from types import ModuleType

import numpy as np
import psutil

from ..backends.base import Backend
from ..errors import NoRoom
from ..model import Kernel, Problem
from ..operations.blocks import BLOCK_ELEMENTS
from ..operations.trials import NORMAL
from .stored import GUARD_BYTES, UNWRITTEN, Form, Stored
from .trials import FRESH, Trial, Trials

# Below these, the host has finished before a device would have compiled its checks.
HOST_ELEMENTS, HOST_WORK = 1 << 19, 1 << 27
TINY_BYTES, TINY_RIGS = 1 << 20, 64
FLOAT64_BYTES = 8
TEMPORARIES = 6  # The float64 copies of a block that drawing it or checking it needs at once.
COPIES_OF_OUTPUT = 3  # For many calls: what it starts as, a right one, and the latest.
USABLE = 0.7  # The share of the free memory that kept trials may fill.


class Rig:
    def __init__(self, backend: Backend, problem: Problem, seed: int, sanitized: bool) -> None:
        """A sanitizer must see stray accesses and nothing of ours: no guards, no device checks."""
        self.backend = backend
        self.xp = np if sanitized or _is_small(problem) else backend.xp
        self.is_roomy = _check_room(backend, problem, self.xp)
        self.trials = Trials(problem, self.xp, seed, keep=self.is_roomy)
        self.checked: set[Kernel] = set()
        self.is_guarded = not sanitized
        self._allocate(problem)

    def with_padding(self, problem: Problem) -> "Rig":
        """The same trials in other memory."""
        other = copy.copy(self)
        other._allocate(problem)
        return other

    def copies(self, count: int) -> list["Rig"]:
        """The same trials in other memory, which holds what this one's holds now."""
        rigs = [copy.copy(self) for _ in range(count)]
        stored = zip(*(operand.copies(count) for operand in self.operands.values()), strict=True)
        for rig, (*inputs, output) in zip(rigs, stored, strict=True):
            rig._take(inputs, output)
        return rigs

    @cached_property
    def arithmetic(self) -> int:
        """The floating-point operations of a timed call."""
        return self.problem.operation.arithmetic(self.problem.shape)

    @cached_property
    def traffic(self) -> int:
        """The bytes that a timed call must read and write."""
        inputs = self.trials.values(self.trials[NORMAL].inputs)
        return self.problem.operation.traffic(self.problem, inputs)

    def write_inputs(self, trial: Trial, names: Iterable[str] | None = None) -> None:
        for name in trial.inputs if names is None else names:
            self.operands[name].write(trial.inputs[name])

    def check_bands(self) -> None:
        for operand in self.operands.values():
            operand.check_bands()

    def check_surroundings(self, trial: Trial) -> None:
        self.check_bands()
        for operand in self.inputs:
            operand.check_unchanged(trial.inputs[operand.name])

    def _allocate(self, problem: Problem) -> None:
        def store(name: str, marker: int) -> Stored:
            padding = dict(problem.padding).get(name, 0)
            form = Form(
                problem.dtype_of(name), problem.extent(name), problem.is_transposed(name), padding
            )
            return Stored(self.backend, self.xp, name, form, marker if self.is_guarded else None)

        self.problem, operation = problem, problem.operation
        inputs = [store(name, i) for i, name in enumerate(operation.inputs, UNWRITTEN + 2)]
        self._take(inputs, store(operation.out, UNWRITTEN + 1))

    def _take(self, inputs: list[Stored], output: Stored) -> None:
        self.inputs, self.output = inputs, output
        self.operands = {operand.name: operand for operand in (*self.inputs, self.output)}
        self.views = {name: operand.view for name, operand in self.operands.items()}


class Rigs:
    """Keeps those of one large size, which its kernels share, and the latest tiny ones."""

    def __init__(self, backend: Backend, sanitized: bool) -> None:
        self._backend, self._sanitized = backend, sanitized
        self._large: dict[tuple[Problem, int], Rig] = {}
        self._size: object = None
        self._tiny = lru_cache(TINY_RIGS)(self._make)

    def get(self, problem: Problem, seed: int, of_case: Problem) -> Rig:
        """`problem` is the case's, or one that stands in for it."""
        if sum(map(problem.nbytes, problem.operation.operands)) <= TINY_BYTES:
            return self._tiny(problem, seed)
        if (problem, seed) not in self._large:
            if self._size != (size := (of_case.shape, of_case.dtype, of_case.layout)):
                self._size = size
                self.clear()
            self._large[problem, seed] = self._make(problem, seed)
        return self._large[problem, seed]

    def clear(self) -> None:
        self._large.clear()
        gc.collect()
        self._backend.release_memory()

    def _make(self, problem: Problem, seed: int) -> Rig:
        return Rig(self._backend, problem, seed, self._sanitized)


def _is_small(problem: Problem) -> bool:
    elements = sum(math.prod(problem.extent(name)) for name in problem.operation.operands)
    return elements <= HOST_ELEMENTS and problem.work <= HOST_WORK


def _check_room(backend: Backend, problem: Problem, xp: ModuleType) -> bool:
    """Raises NoRoom before anything is allocated. True if all trials can be kept as well."""
    operation = problem.operation
    operands, output = sum(map(problem.nbytes, operation.operands)), problem.nbytes(operation.out)
    elements = {name: math.prod(problem.extent(name)) for name in operation.operands}
    # Its inputs, and for each element of the output a value and its tolerance.
    trial = operands - output + 2 * FLOAT64_BYTES * elements[operation.out]
    at_once = min(max(elements.values()), BLOCK_ELEMENTS if operation.works_in_blocks else math.inf)
    for_checks = trial + operands + TEMPORARIES * FLOAT64_BYTES * int(at_once)
    copies = max(operands, COPIES_OF_OUTPUT * output)  # Those of all operands test the clock.
    on_device = operands + copies + 2 * len(operation.operands) * GUARD_BYTES[1]

    room = backend.free_memory()
    if xp is np and backend.device.is_gpu:
        _demand(on_device, room, backend.device.model)
        on_device, room = 0, psutil.virtual_memory().available
    _demand(on_device + for_checks, room, backend.device.model if on_device else "the host")
    kept = trial * len([*operation.trials(problem), *FRESH]) + len(FRESH) * operands
    return on_device + for_checks + kept <= USABLE * room


def _demand(needed: int, free: int, where: str) -> None:
    if needed > free:
        raise NoRoom(
            f"it needs {needed / 2**30:,.1f} GiB of memory with its checks, "
            f"and {where} has {free / 2**30:,.1f} GiB free"
        )
