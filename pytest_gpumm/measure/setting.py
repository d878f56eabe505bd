"""One problem on one device: the memory and the trials that its kernels share."""

from types import ModuleType

import numpy as np
import psutil

from ..backends.base import Backend
from ..errors import CannotRun
from ..model import ITEMSIZE, Kernel, Problem
from .blocks import BLOCK_ELEMENTS
from .operands import GUARD_BYTES, Operand
from .trials import Trial, Trials

# Below these, the host has finished before a device would have compiled its checks.
HOST_ELEMENTS, HOST_WORK = 1 << 19, 1 << 27
KEPT_TRIALS = 7


class Setting:
    def __init__(self, backend: Backend, problem: Problem, seed: int, sanitized: bool) -> None:
        """A sanitizer must see stray accesses and nothing of ours: no guards, no device checks."""
        self.backend, self.problem = backend, problem
        self.xp = np if sanitized or _is_small(problem) else backend.xp
        keep = _check_room(backend, problem, self.xp)
        self.trials = Trials(problem, self.xp, seed, keep)
        self.operands = {
            name: Operand(backend, self.xp, problem, name, guarded=not sanitized)
            for name in problem.operation.operands
        }
        self.matrices = {name: operand.matrix for name, operand in self.operands.items()}
        self.inputs = [self.operands[name] for name in problem.operation.inputs]
        self.c = self.operands["c"]
        self.checked: set[Kernel] = set()

    def write_inputs(self, trial: Trial) -> None:
        for name, bits in trial.inputs.items():
            self.operands[name].write(bits)

    def check_surroundings(self, trial: Trial) -> None:
        for operand in self.operands.values():
            operand.check_bands()
        for operand in self.inputs:
            operand.check_unchanged(trial.inputs[operand.name])


def _is_small(problem: Problem) -> bool:
    elements = sum(problem.nbytes(name) for name in problem.operation.operands)
    return elements // ITEMSIZE[problem.dtype] <= HOST_ELEMENTS and problem.work <= HOST_WORK


def _check_room(backend: Backend, problem: Problem, xp: ModuleType) -> bool:
    """Raises CannotRun before anything is allocated. True if all trials can be kept as well."""
    sizes = {name: problem.nbytes(name) for name in problem.operation.operands}
    operands, results = sum(sizes.values()), sizes["c"] // ITEMSIZE[problem.out_dtype]
    trial = operands - sizes["c"] + 2 * 8 * results
    largest = max(sizes.values()) // ITEMSIZE[problem.dtype]
    scratch = 6 * 8 * (min(largest, BLOCK_ELEMENTS) if problem.operation.sums else largest)
    on_device = 2 * operands + 6 * GUARD_BYTES[1]  # Twice, for the copies that test the clock.
    for_checks = trial + operands + scratch

    room = backend.free_memory()
    if xp is np and backend.device.is_gpu:
        _demand(on_device, room, backend.device.model)
        on_device, room = 0, psutil.virtual_memory().available
    _demand(on_device + for_checks, room, backend.device.model if on_device else "the host")
    return on_device + for_checks + KEPT_TRIALS * trial <= 0.7 * room


def _demand(needed: int, free: int, where: str) -> None:
    if needed > free:
        raise CannotRun(
            f"it needs {needed / 2**30:,.1f} GiB of memory with its checks, "
            f"and {where} has {free / 2**30:,.1f} GiB free"
        )
