"""A finished run, as the reports and the history see it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from statistics import median
from typing import Any, Literal, NamedTuple, Self

from .errors import NotCompared, Slower
from .facts import Facts
from .model import Case, Device, Result, Verdict
from .rankings import Tuning
from .totals import Totals

WORST_FIRST = ("slower", "noisy", "same", "faster", "new")
LEFT_OUT = "left out"  # The cause of a skip that only saves time.


class Rate(NamedTuple):
    per_second: float
    unit: Literal["FLOP", "B"]


@dataclass(frozen=True)
class Figures:
    """What was measured beside the samples. Each is the key of `extra_info` with its name."""

    tflops: float | None = None
    gbps: float | None = None
    flops: float | None = None  # Of one call, as the next.
    bytes: float | None = None
    peak_tflops: float | None = None  # The device's, for this type.
    peak_gbps: float | None = None
    limit_share: float | None = None
    limited_by: str = ""
    vendor: str = ""
    stand_in: str = ""  # The product that the vendor did, if it has not the case's.
    vendor_ratio: float | None = None
    vendor_time: float | None = None  # With the next, the times that the ratio is of.
    time_beside_vendor: float | None = None
    speedup: Mapping[str, float] = field(default_factory=dict)  # Over each of the CPU's kernels.
    speedup_with_copies: Mapping[str, float] = field(default_factory=dict)
    copy_in: float | None = None
    copy_out: float | None = None
    round_trip: float | None = None
    error: float | None = None
    spread: float | None = None
    registers: int | None = None
    spills: int | None = None
    shared_memory: int | None = None
    occupancy: float | None = None
    waves: float | None = None
    configuration: str = ""
    launch: Mapping[str, str] = field(default_factory=dict)
    clock_mhz: int | None = None
    throttling: Sequence[str] = ()
    timer: str = ""
    timer_fault: str = ""
    compiler: str = ""
    driver: str = ""
    packed: bool = False
    reads_c: bool = False
    deterministic: bool | None = None
    vendor_failure: str = ""
    reference_failure: str = ""
    shared_files: Sequence[str] = ()

    @classmethod
    def of(cls, info: Mapping[str, Any]) -> Self:
        return cls(**{f.name: info[f.name] for f in fields(cls) if info.get(f.name) is not None})

    @property
    def rate(self) -> Rate | None:
        if self.tflops:
            return Rate(self.tflops * 1e12, "FLOP")
        return Rate(self.gbps * 1e9, "B") if self.gbps else None


@dataclass(frozen=True)
class Record:
    """One case."""

    id: str
    outcome: Literal["passed", "failed", "skipped"]
    facts: Facts
    sizes: tuple[int, ...] = ()  # Of its shape. Not known of a case that only a baseline has.
    figures: Figures = field(default_factory=Figures)
    samples: tuple[float, ...] = ()  # A case that failed as slower has them too.
    verdicts: tuple[Verdict, ...] = ()
    message: str = ""  # Why it failed or was skipped.
    cause: str = ""  # The kind of that: the prefix of its error.
    is_expected: bool = False  # It failed, and its test is marked xfail.
    is_added: bool = False  # It ran only to be compared with.

    @classmethod
    def of(cls, case: Case, result: Result | None = None, verdicts: Sequence[Verdict] = ()) -> Self:
        """As one that passed."""
        facts, sizes = Facts.of(case.info), tuple(filter(None, case.problem.shape))
        figures, samples = (
            (Figures.of(result.extra_info), result.samples) if result else (Figures(), ())
        )
        return cls(case.id, "passed", facts, sizes, figures, samples, tuple(verdicts))

    @cached_property
    def median(self) -> float | None:
        return median(self.samples) if self.samples else None

    @property
    def size(self) -> int:
        """What puts the shapes of one operation in order."""
        return math.prod(self.sizes)

    @property
    def work(self) -> float:
        """Of one call, in the unit of its rate."""
        rate = self.figures.rate
        return rate.per_second * self.median if rate and self.median else 0

    @property
    def verdict(self) -> Verdict | None:
        """The worst."""
        return min(self.verdicts, key=lambda v: WORST_FIRST.index(v.status), default=None)

    @property
    def status(self) -> str:
        """The outcome, with cases that are right but slower told apart from the other failures."""
        return "slower" if self.cause == Slower.prefix else self.outcome

    @property
    def is_let_go(self) -> bool:
        """Whether the gate could not compare it, and the user allowed that."""
        return self.outcome == "skipped" and self.cause == NotCompared.prefix


class Mishap(NamedTuple):
    """An error that is no case's own: of a fixture, of a test, or in collecting them."""

    place: str  # pytest's id of the test or the file.
    message: str


class Revision(NamedTuple):
    commit: str
    subject: str
    is_dirty: bool = False
    url: str = ""


@dataclass(frozen=True)
class Run:
    records: tuple[Record, ...]
    devices: tuple[Device, ...]
    notes: tuple[str, ...] = ()  # What the reader must know, such as that no GPU was found.
    problems: tuple[str, ...] = ()  # What makes the run red besides failed cases.
    missing: tuple[str, ...] = ()  # Ids that a baseline has, and that the options do not make.
    deleted: tuple[str, ...] = ()  # Ids that a baseline or the ref has, whose file or test is gone.
    command: str = ""
    mishaps: tuple[Mishap, ...] = ()
    unrun: int = 0  # Items that were to run, when the run stopped.
    workloads: tuple[Totals, ...] = ()
    tuning: Tuning | None = None
    revision: Revision | None = None
    exit_code: int | None = None  # None if it has not ended, or pytest alone will know.

    def with_problem(self, problem: str, exit_code: int | None) -> Self:
        return replace(self, problems=(*self.problems, problem), exit_code=exit_code)
