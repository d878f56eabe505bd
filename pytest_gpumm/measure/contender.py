"""A kernel in its setting: calling it, checking it and timing it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..backends.base import Array, Call
from ..deadline import on_behalf_of, phase
from ..errors import Misplaced, WrongResult
from ..model import Kernel
from .compare import worst_share
from .diagnosis import diagnose
from .loaded import Loaded
from .python import blame_kernel
from .setting import Setting
from .trials import FRESH, INTEGERS, NORMAL, Trial

EXPIRED_HOLDS = 2  # One may be a hiccup of the host.
ADDS_TO_C = (
    "it is right only if C starts at zero, and C starts as NaN.\n"
    "  Does it add to C, or leave some of it unwritten? Assign every element, or take `beta`."
)


class Contender:
    def __init__(self, kernel: Kernel, loaded: Loaded, setting: Setting, role: str) -> None:
        self.kernel, self.loaded, self.setting, self.role = kernel, loaded, setting, role
        self.backend = setting.backend
        self.call = loaded.bind(1, 0)
        self.error = 0.0  # The largest share of the tolerance that it has used.
        self.facts: dict[str, Any] = {}
        self.processor_times: list[float] = []  # One for each call of `time`.
        self._returned: Any = None
        self._expired_holds = 0
        self._has_run = False

    @property
    def is_held(self) -> bool:
        """False for a kernel that waits for the device, and so cannot be queued behind a hold."""
        return self._expired_holds < EXPIRED_HOLDS

    def check_before_timing(self) -> None:
        kernel = self.kernel
        with self.backend.watch() as launched:
            for trial in self.setting.trials.before_timing(kernel.takes_alpha, kernel.takes_beta):
                self.attempt(trial)
                del trial  # The next one may need its memory.
        self.facts = launched | self.loaded.facts()

    def check_after_timing(self) -> None:
        """Catches results that were cached, and kernels that stopped working on the way."""
        for name, reset in zip(FRESH, (False, True), strict=True):
            try:
                self.attempt(self.setting.trials[name], reset)
            except WrongResult as error:
                hint = "It was right at first. Does it keep a result or other state between calls?"
                raise type(error)(f"{error.args[0].splitlines()[0]}\n  {hint}") from None

    def attempt(self, trial: Trial, reset: bool = True) -> None:
        if reset:
            self.reset_c()
        self.setting.write_inputs(trial)
        self.run(self.loaded.bind(trial.alpha, trial.beta) if "c" in trial.inputs else self.call)
        self.verify(trial)

    def reset_c(self) -> None:
        if self.kernel.takes_beta:
            self.setting.c.write(self.setting.trials.finite_c())
        else:
            self.setting.c.poison()

    def run(self, call: Call) -> None:
        with self.running():
            self.loaded.collect(call())
            self.backend.synchronize()

    def time(self, calls: int, prelude: Call = lambda: None) -> float:
        """Device seconds per call, over so many calls back to back."""

        def work() -> None:
            for _ in range(calls):
                self._returned = self.call()

        with self.running():
            start = self.backend.processor_seconds()
            while (seconds := self.backend.time(work, prelude, self.is_held)) is None:
                self._expired_holds += 1
            self.processor_times.append((self.backend.processor_seconds() - start) / calls)
        return max(seconds / calls, 1e-9)

    def verify_last_timed(self) -> None:
        """What the clock saw must be a right result too."""
        self.reset_c()
        self.time(1)
        self.run(lambda: self._returned)
        try:
            self.verify(self.setting.trials[NORMAL])
        except WrongResult as error:
            hint = "It was right before timing. Is there a race, or state kept between calls?"
            raise type(error)(f"{error.args[0].splitlines()[0]}\n  {hint}") from None

    def verify(self, trial: Trial) -> None:
        self.setting.check_surroundings(trial)
        share = self.share(trial, bits := self.setting.c.read())
        if not share <= 1:
            raise self._explain(trial, bits)
        self.error = max(self.error, share)

    def share(self, trial: Trial, bits: Array) -> float:
        return worst_share(trial, bits, self.setting.c.format, self.setting.xp)

    @contextmanager
    def running(self) -> Iterator[None]:
        # Vendors and our launchers compile inside their first call.
        compiles = self.kernel.bundled and self.kernel.kind == "python" and not self._has_run
        self._has_run = True
        self.loaded.enter()
        running = phase("running the kernel", is_call=not compiles)
        with on_behalf_of(self.role), running, blame_kernel():
            yield

    def _explain(self, trial: Trial, bits: Array) -> WrongResult:
        setting = self.setting
        message = diagnose(setting.problem, trial, bits, setting.xp)
        if setting.problem.operation.sums and trial.name != INTEGERS:
            # It got the integers right, so it reaches every element.
            is_stale = self.share(setting.trials[INTEGERS], bits) <= 1
            stale = "That is the result of the call before. Does it keep results?"
            return WrongResult(f"{message.splitlines()[0]}\n  {stale}" if is_stale else message)
        setting.c.clear()
        self.run(self.call)
        if self.share(trial, setting.c.read()) <= 1:
            return WrongResult(ADDS_TO_C)
        return Misplaced(message)
