"""Leaving a slow kernel out of a large shape that nobody asked for."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from ..catalog.plan import check_serves
from ..errors import CannotRun, Failure
from ..model import Case, Job, Result, Shape
from ..report.figures import seconds

LONGEST_CALL = 0.4  # A case makes some twenty calls.
PILOT_SIZE = 256
WORTH_A_FORECAST = 1 << 30


class Forecast:
    def __init__(self, measure: Callable[[Job], Result]) -> None:
        self._measure = measure
        self._rates: dict[object, float] = {}

    def learn(self, case: Case, result: Result) -> None:
        """Small shapes do not fill a device, so the best rate is the one that scales."""
        if result.median:
            rate = case.problem.work / result.median
            self._rates[_key(case)] = max(rate, self._rates.get(_key(case), 0))

    def check(self, case: Case) -> None:
        """Raises CannotRun if a call would take too long."""
        if case.problem.work < WORTH_A_FORECAST:
            return
        if _key(case) not in self._rates:
            self._pilot(case)
        time = case.problem.work / self._rates.get(_key(case), float("inf"))
        if time > LONGEST_CALL:
            raise CannotRun(f"left out: a call would take about {seconds(time)}")

    def _pilot(self, case: Case) -> None:
        shape = Shape(*(min(size, PILOT_SIZE) for size in case.problem.shape))
        small = replace(case, problem=replace(case.problem, shape=shape))
        with suppress(CannotRun, Failure):  # The case itself will tell.
            check_serves(small)
            self.learn(small, self._measure(Job(small)))


def _key(case: Case) -> object:
    return case.kernel, case.device.backend, case.device.model, case.problem.dtype, case.problem.op
