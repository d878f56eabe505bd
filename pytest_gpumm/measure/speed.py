"""Timing a kernel that has passed its checks, and the figures that come of it."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import median
from typing import Any

from .. import stats
from ..model import Case, Effort
from ..operations.trials import NORMAL
from .contender import Contender
from .rig import Rig
from .rotation import Rotation
from .sampling import batch_size, beside_vendor, sample
from .scheduler import queued_seconds

LONGEST_LEAD_IN = 0.01  # A longer call does not notice which caches it starts with.
ESTIMATE_SAMPLES, HOPELESS = 3, 1.5
TIMER_SECONDS = 10e-6  # The most that the timer adds to a single call.


class Stopwatch:
    """Takes one kernel's samples, in the case's cache mode."""

    def __init__(self, contender: Contender, case: Case) -> None:
        self.contender, self.case = contender, case
        self.is_cold = case.cache == "cold"
        self.processor: list[float] = []  # On a CPU, each sample's processor time.
        self.unhindered: list[float] = []  # And its time without the waits for a free core.
        self.rotation: Rotation | None = None
        self._has_turned = False

    def get_ready(self) -> None:
        rig = self.contender.rig
        if self.is_cold:  # The first flush allocates, and behind a hold that crashes a driver.
            self._flush()
        rig.write_inputs(rig.trials[NORMAL])
        if self.case.cache == "rotate" and not self.rotation:
            self.rotation = Rotation(self.contender)

    def time(self, calls: int) -> float:
        contender = self.contender
        backend, timer = contender.backend, self._timer(calls)
        if self.case.device.is_gpu:
            return contender.time(calls, prelude=backend.flush_cache) if self.is_cold else timer()
        if self.is_cold:  # A flush keeps cores busy as well, so it ends before their use counts.
            self._flush()
        before = queued_seconds()
        seconds = timer()
        self.processor.append(contender.processor_times[-1])
        if before is not None:
            self.unhindered.append(seconds - abs((queued_seconds() or before) - before) / calls)
        return seconds

    def turn(self, calls: int) -> float:
        """A sample after another's, which has left the caches and the device in its own state."""
        if not self._has_turned:
            self.get_ready()
            self._has_turned = True
        if not self.is_cold and self.contender.quickest < LONGEST_LEAD_IN:
            self._timer(calls)()
        return self.time(calls)

    def _flush(self) -> None:
        self.contender.backend.flush_cache()
        self.contender.backend.synchronize()

    def _timer(self, calls: int) -> Callable[[], float]:
        return self.rotation.timer(calls) if self.rotation else partial(self.contender.time, calls)


def speed(
    kernel: Stopwatch, vendor: Stopwatch | None, effort: Effort, turns: Sequence[float] = ()
) -> tuple[Sequence[float], dict[str, Any]]:
    """The samples, and what they add to `extra_info`. `turns` were taken with other jobs."""
    case, watches = kernel.case, [kernel, *filter(None, [vendor])]
    use = _processor_use(kernel, turns)
    for watch in watches:
        watch.get_ready()
    timed: Sequence[Sequence[float]] = [turns]
    if vendor or not turns:
        timers = [watch.time for watch in watches]
        timed = sample(timers, Effort() if turns else effort, batched=not kernel.is_cold)
    samples = turns or timed[0]
    compared: dict[str, Any] = {"vendor": None, "vendor_ratio": None}
    if case.is_vendor:
        compared = beside_vendor(samples, case.kernel.name, samples)
    elif vendor:
        ours, theirs = kernel.contender, vendor.contender
        share = 1 if ours.rig.arithmetic else ours.rig.traffic / theirs.rig.traffic
        compared = beside_vendor(timed[0], theirs.kernel.name, timed[1], share) | theirs.stand_in
    return samples, (use or _processor_use(kernel, samples)) | {
        **_rates(case, kernel.contender.rig, median(samples)),
        **compared,
        **({"copies": kernel.rotation.copies} if kernel.rotation else {}),
        "spread": stats.spread(samples),
        **kernel.contender.timer,
    }


def estimate(watch: Stopwatch, best: float) -> float:
    """The least of a few samples, since noise only adds. One is enough if it is far from `best`."""
    watch.get_ready()
    first = watch.time(1)
    if first > HOPELESS * best + TIMER_SECONDS and watch.case.device.is_gpu:
        return first
    calls = 1 if watch.is_cold else batch_size(first)
    return min(watch.time(calls) for _ in range(ESTIMATE_SAMPLES))


def _rates(case: Case, rig: Rig, seconds: float) -> dict[str, float]:
    rates = {"tflops": rig.arithmetic / seconds / 1e12, "gbps": rig.traffic / seconds / 1e9}
    return {name: rates[name] for name in case.problem.operation.rates}


def _processor_use(watch: Stopwatch, samples: Sequence[float]) -> dict[str, Any]:
    """Over the latest samples, which these are."""
    if not samples or not watch.processor:
        return {}
    times, unhindered = watch.processor[-len(samples) :], watch.unhindered[-len(samples) :]
    use = {"busy_cores": median(times) / median(samples), "least_processor_time": min(times)}
    return use | ({"unhindered_time": max(0.0, median(unhindered))} if unhindered else {})
