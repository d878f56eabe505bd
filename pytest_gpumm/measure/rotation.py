"""Timing a kernel as a model meets it: on operands that come from memory, between other kernels."""

import math
from collections import defaultdict, deque
from collections.abc import Callable
from functools import cache, partial
from itertools import cycle
from statistics import median
from time import perf_counter
from typing import Any

from ..errors import NoRoom
from ..operations.trials import NORMAL
from .clock import clock_of
from .contender import Contender
from .rig import Rig

CACHES = 2  # Between two uses of a copy, so many times the last cache's size goes by.
MOST_COPIES = 256  # Each costs a binding, and perhaps a packing.
FIRST_LAP_SECONDS = 0.3
SPACER_SAMPLES = 5


class Ring:
    """Copies of a rig's timed operands, which its kernels take one after the other."""

    def __init__(self, rig: Rig) -> None:
        """The rig must hold the timed inputs."""
        backend, problem = rig.backend, rig.problem
        wanted = 1 + math.ceil(CACHES * backend.cache_bytes() / rig.traffic)
        count = min(wanted, MOST_COPIES)
        needed = count * sum(map(problem.nbytes, problem.operation.operands))
        if needed > (free := backend.free_memory()):
            raise NoRoom(
                f"{count} copies of its operands need {needed / 2**30:,.1f} GiB, "
                f"and {backend.device.model} has {free / 2**30:,.1f} GiB free"
            )
        rig.output.clear()
        self.rigs, self._backend = rig.copies(count), backend
        self._is_short, self._taken = count < wanted, 0
        self._flushed_at = -count

    def take(self) -> int:
        self._taken += 1
        return (self._taken - 1) % len(self.rigs)

    def make_ready(self, calls: int) -> None:
        """Copies too small to push each other out of the cache get a flush for each lap."""
        if self._is_short and self._taken + calls > self._flushed_at + len(self.rigs):
            self._backend.flush_cache()
            self._backend.synchronize()
            self._flushed_at = self._taken

    def expire(self) -> None:
        """After the copies have been touched by anything but a timed call."""
        self._flushed_at = self._taken - len(self.rigs)


ring_of = cache(Ring)  # To be cleared when the problem changes.


def spacers_of(calls: int) -> list[int]:
    """How many follow each call of a batch. On an H100 every other launch of a large kernel takes
    0.7 µs longer, and with one spacer each, that would be all the calls or none of them."""
    return [1 + (call + 1 == calls // 2) for call in range(calls)]


class Rotation:
    """One kernel on a ring."""

    def __init__(self, contender: Contender) -> None:
        ring = ring_of(contender.rig)
        self.copies = len(ring.rigs)
        self._contender, self._ring, self._backend = contender, ring, contender.backend
        self._twins = [contender.on(rig) for rig in ring.rigs]
        self._calls = [twin.call for twin in self._twins]
        # A result that a kernel returns is kept for a lap, or its allocator would reuse one block.
        self._returned: list[Any] = [None] * len(ring.rigs)
        self._latest = 0
        self._spacers: dict[int, deque[float]] = defaultdict(lambda: deque(maxlen=SPACER_SAMPLES))
        for _ in self._twins:
            with self._twins[ring.take()].running():  # That packs its weights.
                pass
        # What it does once for each address stays off the clock, unless it is too slow to care.
        start = perf_counter()
        for _ in self._twins:
            contender.run(self._next)
            if perf_counter() - start > FIRST_LAP_SECONDS:
                break
        ring.expire()

    def timer(self, calls: int) -> Callable[[], float]:
        """To be called once, for the device's seconds per call."""
        self._ring.make_ready(calls + 1)
        return partial(self._time, calls)

    def check(self) -> None:
        """Only one copy gets new values, so whatever it takes from any other is wrong."""
        twin = self._twins[self._latest]
        try:
            with self._contender.checking_copies():
                for rig in self._ring.rigs:
                    rig.check_bands()
                twin.check_after_timing()
        finally:
            twin.rig.write_inputs(twin.rig.trials[NORMAL])

    @property
    def _is_spaced(self) -> bool:
        """Calls overlap only on a GPU, and only if they do not wait for it."""
        backend = self._backend
        return backend.device.is_gpu and self._contender.is_held and not clock_of(backend).fault

    def _time(self, calls: int) -> float:
        contender = self._contender
        if not self._is_spaced:
            return contender.time(calls, call=self._next)
        # An untimed call leaves unwritten results in the cache, as the last timed one will.
        lead_in = self._spaced if calls > 1 else self._backend.space
        spacers = cycle(spacers_of(calls))
        seconds = contender.time(calls, lead_in, lambda: self._spaced(next(spacers)))
        if not self._is_spaced:
            return self.timer(calls)()
        own = seconds - self._spacer_seconds(calls) - self._backend.launch_gap()
        return own if own > 0 else seconds

    def _next(self) -> Any:
        self._latest = index = self._ring.take()
        self._returned[index] = result = self._calls[index]()
        return result

    def _spaced(self, spacers: int = 1) -> None:
        self._next()
        for _ in range(spacers):
            self._backend.space()

    def _spacer_seconds(self, calls: int) -> float:
        """A call's share of the spacers of so many, with nothing between them."""
        space, taken = self._backend.space, self._spacers[calls]

        def work() -> None:
            for _ in range(sum(spacers_of(calls))):
                space()

        if seconds := clock_of(self._backend).time(work, space, hold=True):
            taken.append(seconds / calls)
        return median(taken or [0.0])
