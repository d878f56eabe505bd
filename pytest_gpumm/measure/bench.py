"""Measuring cases on one device: check, time, check again."""

from collections.abc import Callable, Sequence
from statistics import median
from typing import Any

import numpy as np

from ..backends.base import Backend
from ..errors import CannotRun, NoRoom, NoSuchProduct
from ..model import Case, Job, Kernel, Problem, Result, Trace
from ..operations.trials import NORMAL
from ..phases import on_behalf_of
from ..platforms import HOST
from ..sources.geometry import launch_info
from .compiled import Compiler, compiler_options, load_compiled
from .contender import Contender
from .limits import limits
from .loaded import Loaded
from .many_calls import check_many_calls
from .python import load_python
from .rig import Rig, Rigs
from .rotation import ring_of
from .shortcuts import check_new_inputs, check_stream_order
from .speed import Stopwatch, estimate, speed
from .strides import check_strides
from .tracing import Tracer
from .transfers import time_transfers


def build(backend: type[Backend], case: Case) -> None:
    """Puts a source kernel into the compile cache."""
    backend.build(case.device, case.kernel, compiler_options(case.kernel, case.problem.dtype))


class Bench:
    """A job is entered and then finished. In between, it may take turns with other jobs."""

    def __init__(self, backend: Backend, sanitized: bool = False) -> None:
        self._backend, self._sanitized = backend, sanitized
        self._compile = Compiler(backend)
        self._rigs = Rigs(backend, sanitized)
        self._tracer = Tracer(backend)
        self._entered: dict[int, Stopwatch] = {}  # By seat.
        self._problem: Problem | None = None

    def do(self, step: str, *arguments: Any) -> Any:
        """One of the steps below, or the Failure or CannotRun that says why it cannot be done."""
        try:
            with np.errstate(all="ignore"):
                return getattr(self, step)(*arguments)
        except MemoryError as error:  # A kernel's own has become a failure by now.
            self.rest()
            raise NoRoom(f"it does not fit in memory: {error}") from None

    def enter(self, job: Job) -> None:
        """Load the kernel and check it. Nothing is timed before that."""
        if not job.seat:  # It comes first, so any other is a failure's.
            self._entered.clear()
        self._turn_to(job.case.problem)
        self._entered[job.seat] = Stopwatch(self._load(job, job.case.kernel, "kernel"), job.case)

    def rehearse(self, job: Job) -> None:
        """One call on zeros, so that whatever it compiles is in a cache."""
        self._turn_to(job.case.problem)
        contender, _ = self._unchecked(job, job.case.kernel)
        for operand in contender.rig.inputs:
            operand.clear()
        contender.run(contender.call)

    def screen(self, job: Job, best: float) -> float:
        """Two trials and a few calls, which tell whether a variant is worth the rest."""
        self._turn_to(job.case.problem)
        contender, _ = self._unchecked(job, job.case.kernel)
        for name in dict.fromkeys([contender.rig.trials.names[0], NORMAL]):
            contender.attempt(contender.rig.trials[name])
        return estimate(Stopwatch(contender, job.case), best)

    def trace(self, job: Job, purpose: str) -> Trace | None:
        self._backend.require(job.case.problem.dtype)
        program = self._compile(job.case.kernel, job.case.problem.dtype)
        return self._tracer(program, job.case, purpose)

    def turn(self, seat: int, calls: int) -> float:
        return self._entered[seat].turn(calls)

    def finish(self, job: Job, turns: Sequence[float] = ()) -> Result:
        """`turns` are its samples, if it has taken turns."""
        watch = self._entered.pop(job.seat)
        kernel, info = watch.contender, job.case.info
        samples: Sequence[float] = ()
        if job.effort:
            samples, figures = speed(watch, self._vendor(job), job.effort, turns)
            info |= self._backend.conditions() | figures
            peaks = self._backend.peaks(kernel.rig.problem, info.get("clock_mhz", 0))
            info |= limits(peaks, kernel.rig.arithmetic, kernel.rig.traffic, median(samples))
            if watch.rotation:
                watch.rotation.check()
            self._test_clock(kernel)
            if job.transfers and job.case.device.backend != HOST.name:
                info |= time_transfers(kernel)
        if not self._sanitized:
            kernel.check_after_timing()
            info |= check_many_calls(kernel, job.repeat)
            if kernel.kernel.kind != "device" and not watch.rotation:
                kernel.check_elsewhere()
        info |= kernel.facts | kernel.stand_in
        info |= {"error": kernel.error, "driver": job.case.device.driver}
        if kernel.kernel.kind == "device":
            info["launch"] = launch_info(kernel.kernel, job.case.problem)
        return Result(tuple(samples), info)

    def rest(self) -> None:
        """Give the device's memory back, while other workers have their turn."""
        self._entered.clear()
        ring_of.cache_clear()
        self._tracer.clear()
        self._rigs.clear()

    def _turn_to(self, problem: Problem) -> None:
        if problem != self._problem:
            self._problem = problem
            ring_of.cache_clear()
        self._tracer.clear()
        self._backend.require(problem.dtype)

    def _load(self, job: Job, kernel: Kernel, role: str) -> Contender:
        problem = job.case.problem
        try:
            return self._checked(job, kernel, role, problem.as_done_by(kernel))
        except NoSuchProduct:
            is_vendor = kernel.bundled and (role == "vendor" or job.case.is_vendor)
            if not is_vendor or (plain := problem.operation.plain(problem)) == problem:
                raise
        contender = self._checked(job, kernel, role, plain)
        contender.stand_in["stand_in"] = f"{plain.op} {plain.dtype} {plain.shape}"
        return contender

    def _unchecked(
        self, job: Job, kernel: Kernel, role: str = "kernel", problem: Problem | None = None
    ) -> tuple[Contender, Callable[[Rig], Loaded]]:
        """With what loads it in another rig."""
        problem = problem or job.case.problem.as_done_by(kernel)
        program = None if kernel.kind == "python" else self._compile(kernel, problem.dtype)

        def load(rig: Rig) -> Loaded:
            if program:
                return load_compiled(self._backend, program, kernel, rig.problem, rig.views)
            return load_python(self._backend, kernel, rig.problem, rig.views)

        rig = self._rigs.get(problem, job.seed, job.case.problem)
        return Contender(kernel, load(rig), rig, role), load

    def _checked(self, job: Job, kernel: Kernel, role: str, problem: Problem) -> Contender:
        contender, load = self._unchecked(job, kernel, role, problem)
        rig = contender.rig
        if role != "vendor" or kernel not in rig.checked:
            contender.check_before_timing()
            rig.checked.add(kernel)
        if role == "kernel":
            check_strides(contender, load)
        return contender

    def _vendor(self, job: Job) -> Stopwatch | None:
        """If it runs here. Should it fail, the parent asks again without it."""
        if not job.vendor or job.case.is_vendor:
            return None
        try:
            with on_behalf_of("vendor"):
                return Stopwatch(self._load(job, job.vendor, "vendor"), job.case)
        except CannotRun:
            return None

    def _test_clock(self, kernel: Contender) -> None:
        kernel.verify_last_timed()
        if kernel.kernel.kind != "device" and kernel.is_held:
            check_stream_order(kernel)
        check_new_inputs(kernel)
