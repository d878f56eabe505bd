"""A plan is one way to run a problem. Each launcher lists its plans; the quickest is taken."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cupy

from . import _costs
from ._driver import Entry, Gpu, current_gpu
from ._problem import Problem, cdiv
from ._slices import Slices


@dataclass(frozen=True)
class Plan(ABC):
    gpu: Gpu
    problem: Problem
    slices: Slices

    @cached_property
    @abstractmethod
    def entry(self) -> Entry:
        """The kernel that multiplies."""

    @property
    @abstractmethod
    def microseconds(self) -> float:
        """An estimate from the number of waves, the steps in each and the bytes moved."""

    def overlapped(self, busy: float, bm: int, bn: int) -> float:
        """The time with the memory's limits added, if bm × bn of C share what they read."""
        problem = self.problem
        a_bytes, b_bytes = (rows * problem.k * problem.itemsize for rows in (problem.m, problem.n))
        a_reads, b_reads = cdiv(problem.n, bn), cdiv(problem.m, bm)
        # L2 has two halves, and what the blocks of both read takes room in both.
        doubled = a_bytes * (a_reads > 1) + b_bytes * (b_reads > 1)
        rate = _costs.memory_rate(self.gpu, problem.operand_bytes + _costs.DOUBLED * doubled)
        traffic = (a_reads * a_bytes + b_reads * b_bytes) / _costs.TRAFFIC_RATE
        return _costs.slowest(busy, problem.operand_bytes / rate) + traffic

    @property
    def workspace(self) -> int:
        return self.slices.workspace

    @abstractmethod
    def run(self, a: int, b: int, c: int) -> None:
        """Launch on these addresses. Workspace comes from CuPy's pool, which keeps one list of
        free blocks for each stream, so it can be given back while the kernels still run."""

    def __call__(self, a: cupy.ndarray, b: cupy.ndarray, out: cupy.ndarray) -> None:
        left, right = (b, a) if self.problem.transposed else (a, b)
        self.run(left.data.ptr, right.data.ptr, out.data.ptr)


Planner = Callable[[Gpu, Problem], Iterable[Plan]]


@lru_cache(maxsize=4096)
def choose(planner: Planner, gpu: Gpu, problem: Problem) -> Plan:
    allowed = [plan for plan in planner(gpu, problem) if plan.workspace <= problem.workspace_limit]
    if not allowed:
        name = planner.__module__.rpartition(".")[2]
        raise TypeError(f"cuda/{name} does not serve {problem.dtype} on sm_{gpu.capability}")
    return min(allowed, key=lambda plan: plan.microseconds)


def multiply(planner: Planner, a: cupy.ndarray, b: cupy.ndarray, out: cupy.ndarray) -> None:
    choose(planner, current_gpu(), Problem.of(a, b, out))(a, b, out)


def spell(template: str, *arguments: object) -> str:
    """A template instance in C++."""
    words = (str(word).lower() if isinstance(word, bool) else str(word) for word in arguments)
    return f"{template}<{', '.join(words)}>"
