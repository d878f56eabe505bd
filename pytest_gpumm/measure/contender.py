"""A kernel in its rig: calling it, checking it and timing it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

from ..backends.base import Array, Call
from ..errors import Misplaced, StrayWrite, WrongResult
from ..model import HOST_TIMER, PLAIN_TIMER, Kernel
from ..operations.trials import NORMAL
from ..phases import on_behalf_of, phase
from .clock import clock_of
from .compare import worst_share
from .diagnosis import diagnose
from .loaded import Loaded
from .python import blame_kernel, weights_of
from .rig import Rig
from .trials import FRESH, Trial

EXPIRED_HOLDS = 2  # One may be a hiccup of the host.
STALE = "That is the result of the call before. Does it keep results?"
RARE = "The next call was right. Is there a race, or state kept between calls?"
KEEPS_ADDRESSES = (
    "It is right on its first operands, and this is with copies of them elsewhere in memory.",
    "Does it keep addresses or results between calls, such as in a graph or a TMA descriptor?",
)
FROM_ZERO = "It adds to C, so that is with a C of zeros. Else C starts as NaN."
ADDS_TO_C = (
    "it is right only if C starts at zero, and C starts as NaN.\n"
    "  Does it add to C, or leave some of it unwritten? Assign every element, or take `beta`."
)


class Contender:
    def __init__(self, kernel: Kernel, loaded: Loaded, rig: Rig, role: str) -> None:
        self.kernel, self.loaded, self.rig, self.role = kernel, loaded, rig, role
        self.backend = rig.backend
        self.call = loaded.bind(1, 0)
        self.error = 0.0  # The largest share of the tolerance that it has used.
        self.quickest = math.inf  # The seconds of its quickest call.
        self.facts: dict[str, Any] = {}
        self.stand_in: dict[str, str] = {}  # Names its problem, if that is not the case's.
        self.processor_times: list[float] = []  # One for each call of `time`.
        self._returned: Any = None
        self._expired_holds = 0
        self._has_run = False
        self._scales_c = kernel.takes_beta  # Then it starts from a finite C.
        self.packed = weights_of(rig.problem.operation) if loaded.pack else []
        self._packed_at: list[int] = []

    @property
    def is_held(self) -> bool:
        """False for a kernel that waits for the device, and so cannot be queued behind a hold."""
        return self._expired_holds < EXPIRED_HOLDS

    @property
    def timer(self) -> dict[str, str]:
        """How it is timed, for the record."""
        if fault := clock_of(self.backend).fault:
            return {"timer": HOST_TIMER, "timer_fault": fault}
        return {"timer": self.backend.timer if self.is_held else PLAIN_TIMER}

    @property
    def _poisons_c(self) -> bool:
        return not (self.kernel.adds_to_c or self._scales_c)

    def on(self, rig: Rig) -> "Contender":
        """The same kernel, on the same problem in other memory."""
        other = Contender(self.kernel, self.loaded.on(rig.views), rig, self.role)
        other._scales_c = self._scales_c
        return other

    def check_before_timing(self) -> None:
        kernel = self.kernel
        try:
            with self.backend.watch() as launched:
                for trial in self.rig.trials.before_timing(kernel.takes_alpha, kernel.takes_beta):
                    self.attempt(trial)
                    del trial  # The next one may need its memory.
        except WrongResult as error:
            if error.needs_zeroed_c and not self._scales_c and self._scales_c_by_zero():
                self._scales_c = True
            elif isinstance(error, StrayWrite) or not self.loaded.reject():
                raise
            self.error = 0.0
            self.check_before_timing()
            return
        if kernel.adds_to_c and self.rig.problem.operation.has_scalars:
            self._check_adding()
        self.facts = launched | self.loaded.facts()
        if self.packed:
            self.facts["packed"] = True
        if workspace := self.loaded.workspace:
            workspace.settle()
            self.facts["clears_workspace"] = workspace.is_cleared
        if self._scales_c and self.rig.is_guarded:
            self.facts["reads_c"] = self._reads_c()

    def check_after_timing(self) -> None:
        """Catches results that were cached, and kernels that stopped working on the way."""
        for name, reset in zip(FRESH, (False, True), strict=True):
            try:
                self.attempt(self.rig.trials[name], reset)
            except WrongResult as error:
                hint = "It was right at first. Does it keep a result or other state between calls?"
                raise error.instead(hint) from None

    def check_elsewhere(self) -> None:
        """Catches host code that goes on using the addresses of its first call."""
        self.rig.write_inputs(self.rig.trials[NORMAL])
        twin = self.on(*self.rig.copies(1))
        with self.checking_copies():
            twin.attempt(self.rig.trials[FRESH[1]])

    @contextmanager
    def checking_copies(self) -> Iterator[None]:
        """The addresses get the blame only if it is still right on its first operands."""
        try:
            yield
        except WrongResult as error:
            if not isinstance(error, StrayWrite):
                self.check_after_timing()
            raise error.instead(*KEEPS_ADDRESSES) from None

    def attempt(self, trial: Trial, reset: bool = True) -> None:
        self._try(trial, reset)
        self.verify(trial)

    def _try(self, trial: Trial, reset: bool = True) -> None:
        if reset or self.kernel.adds_to_c:
            self.reset_c()
        if self.packed:  # Before the other inputs are there, so that it can do no work on them.
            self.rig.write_inputs(trial, self.packed)
            with self.running():
                pass
        self.rig.write_inputs(trial, [name for name in trial.inputs if name not in self.packed])
        self.run(
            self.loaded.bind(trial.alpha, trial.beta)
            if (trial.alpha, trial.beta) != (1, 0)
            else self.call
        )

    def reset_c(self) -> None:
        if self.kernel.adds_to_c:
            self.rig.output.clear()
        elif self._scales_c:
            self.rig.output.write(self.rig.trials.finite_c())
        else:
            self.rig.output.poison()

    def run(self, call: Call) -> None:
        with self.running():
            start = perf_counter()
            self.loaded.collect(call())
            self.backend.synchronize()
            if call is self.call:
                self.quickest = min(self.quickest, perf_counter() - start)

    def time(self, calls: int, prelude: Call = lambda: None, call: Call | None = None) -> float:
        """Device seconds per call, over so many calls back to back."""
        timed = call or self.call

        def work() -> None:
            for _ in range(calls):
                self._returned = timed()

        clock = clock_of(self.backend)
        with self.running():
            start = self.backend.processor_seconds()
            while (seconds := clock.time(work, prelude, self.is_held)) is None:
                self._expired_holds += 1
            self.processor_times.append((self.backend.processor_seconds() - start) / calls)
        self.quickest = min(self.quickest, seconds / calls)
        return seconds / calls

    def verify_last_timed(self) -> None:
        """What the clock saw must be a right result too."""
        self.reset_c()
        self.time(1)
        self.run(lambda: self._returned)
        try:
            self.verify(self.rig.trials[NORMAL])
        except WrongResult as error:
            hint = "It was right before timing. Is there a race, or state kept between calls?"
            raise error.instead(hint) from None

    def verify(self, trial: Trial) -> None:
        self.rig.check_surroundings(trial)
        if self.loaded.workspace:
            self.loaded.workspace.inspect()
        share = self.share(trial, bits := self.rig.output.read())
        if not share <= 1:
            raise self._explain(trial, bits)
        self.error = max(self.error, share)

    def fault(self, trial: Trial, bits: Array) -> WrongResult | None:
        """What is wrong with an earlier result, if anything."""
        if (share := self.share(trial, bits)) <= 1:
            self.error = max(self.error, share)
            return None
        return diagnose(self.rig.trials, trial, bits, self._poisons_c).error()

    def share(self, trial: Trial, bits: Array) -> float:
        return worst_share(trial, bits, self.rig.output.format)

    @contextmanager
    def running(self) -> Iterator[None]:
        # Vendors and our launchers compile inside their first call.
        compiles = self.kernel.bundled and self.kernel.kind == "python" and not self._has_run
        self._has_run = True
        self.loaded.enter()
        running = phase("running the kernel", is_call=not compiles)
        with on_behalf_of(self.role), running, blame_kernel():
            self._pack()
            yield

    def _pack(self) -> None:
        writes = [self.rig.operands[name].writes for name in self.packed]
        if self.loaded.pack and writes != self._packed_at:
            self._packed_at = writes
            self.loaded.pack()
            self.backend.synchronize()

    def _check_adding(self) -> None:
        trial = self.rig.trials.with_scalars(1, 1)
        self._try(trial)
        self.rig.check_surroundings(trial)
        if error := self.fault(trial, self.rig.output.read()):
            raise error.instead("With `beta = 1`, it must add to what C holds.")

    def _reads_c(self) -> bool:
        """Whether a NaN in C survives beta = 0. BLAS promises that it does not."""
        trial = self.rig.trials[NORMAL]
        self.rig.write_inputs(trial)
        self.rig.output.poison()
        self.run(self.call)
        share = self.share(trial, self.rig.output.read())
        self.reset_c()
        return not share <= 1

    def _scales_c_by_zero(self) -> bool:
        """As `c = sum + 0 * c` does: what it writes depends on no finite value that C held."""
        output, old = self.rig.output, self.rig.trials.finite_c()
        output.clear()
        self.run(self.call)
        from_zero = output.read().copy()
        output.write(old)
        self.run(self.call)
        telling = (output.format.decode(from_zero) != 0) & (output.format.decode(old) != 0)
        return bool(telling.any() and (output.read() == from_zero)[telling].all())

    def _explain(self, trial: Trial, bits: Array) -> WrongResult:
        rig = self.rig
        found = diagnose(rig.trials, trial, bits, self._poisons_c)
        has_passed = trial.name != (first := rig.trials.names[0])
        if has_passed and self.share(rig.trials[first], bits) <= 1:
            return WrongResult(found.what, STALE)
        self._try(trial)
        if self.share(trial, rig.output.read()) <= 1:
            return WrongResult(found.what, RARE)
        if has_passed or found.is_explained:  # Then it reaches every element.
            return found.error()
        bits = bits.copy()  # It may be a view of C.
        rig.output.clear()
        self.run(self.call)
        if self.share(trial, from_zero := rig.output.read()) <= 1:
            error = WrongResult(ADDS_TO_C)
        elif self._keeps_nan(bits, from_zero):
            error = diagnose(rig.trials, trial, from_zero, was_poisoned=False).error(Misplaced)
            error.args += (FROM_ZERO,)
        else:
            return found.error(Misplaced)
        error.needs_zeroed_c = True
        return error

    def _keeps_nan(self, from_nan: Array, from_zero: Array) -> bool:
        """A sum with C's first NaN may have its very bits, and so look as if never written."""
        xp, decode = self.rig.trials.xp, self.rig.output.format.decode
        is_written = xp.abs(decode(from_zero)) > 0
        return 2 * int((is_written & xp.isnan(decode(from_nan))).sum()) > int(is_written.sum())
