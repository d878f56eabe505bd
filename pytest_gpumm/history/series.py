"""Where a case lives in ASV. Histories are keyed by these names, so they must never change.

    machine     the device's model    NVIDIA-H100-80GB-HBM3
    benchmark   all but the shape     matmul.cuda.tiled.track_cuda_float32
    parameter   the shape             '4096x4096x4096'

A workload's total is the benchmark workload.FILE.KERNEL.track_cuda_rotate.

The host is in none of them, so shards and replaced runners add to one line. ASV pastes names into
paths, URLs and HTML as they are, so they hold only letters, digits and separators.
"""

import hashlib
import re
from typing import NamedTuple

from ..facts import Facts
from ..totals import Total, Totals

VERSION = "gpumm-1"  # Without one, ASV hashes the benchmark's code and hides older results.
DESCRIPTION = "Median device time of one call."
ENVIRONMENT = "gpumm"
PYTHON = "3"  # ASV starts a new line for each Python version, which device times do not depend on.

_PLAIN_NAME = re.compile(r"\w+(/\w+)*(\.\w+)?", re.ASCII)
_LONGEST = 70


class Commit(NamedTuple):
    hash: str
    date: int  # Of authorship, in milliseconds.


class About(NamedTuple):
    """What the site says of a benchmark at one commit."""

    kernel: str
    problem: str
    file: str = ""  # The kernel's, or its test's.
    tools: str = ""  # The driver and the compiler.
    is_added: bool = False  # It ran only to be compared with, so its speed is not judged.

    def label(self, shape: str) -> str:
        return f"{self.kernel} · {shape} · {self.problem}"


class Point(NamedTuple):
    machine: str
    benchmark: str
    shape: str
    seconds: float | None  # None is a gap: the case ran and failed.
    about: About | None = None
    fault: str = ""  # Why it failed, that it was slower, or what else went wrong in its run.


def key(machine: str, benchmark: str, shape: str) -> str:
    return f"{machine}/{benchmark}/{shape}"


def key_of(facts: Facts) -> str:
    return key(machine_name(facts.device_name), benchmark_name(facts), facts.shape)


def is_on_gpu(benchmark: str) -> bool:
    """Whether that is certain: OpenCL may run on a CPU."""
    return bool(re.search(r"\.track_(cuda|musa)_", benchmark))


def machine_name(model: str) -> str:
    return "-".join(re.findall(r"[A-Za-z0-9]+", model))[:120] or _spelled(model)


def benchmark_name(facts: Facts) -> str:
    words = ["track", facts.backend, facts.dtype]
    if facts.out_dtype != facts.dtype:
        words += ["to", facts.out_dtype]
    if facts.precision != "full":
        words += [facts.precision, "precision"]
    words += [word for word in (facts.layout, facts.cache) if word not in ("nn", "warm")]
    return ".".join([facts.op, *_whose(facts.kernel, facts.test), "_".join(words)])


def total_name(totals: Totals, total: Total) -> str:
    """The vendor's line stays one, whichever of its libraries serve."""
    words = ["track", totals.facts.backend, totals.facts.cache]
    words += [total.precision, "precision"] * (total.precision != "full")
    whose = _whose("vendor" if total.is_usual_vendor else total.kernel, total.test)
    return ".".join(["workload", _spelled(totals.workload), *whose, "_".join(words)])


def total_shape(totals: Totals) -> str:
    """Other products or counts start another line, since their sum says nothing of the kernel."""
    return f"{totals.calls}-calls-{totals.digest}"


def _whose(kernel: str, test: str) -> list[str]:
    is_plain = len(kernel) <= _LONGEST and _PLAIN_NAME.fullmatch(kernel)
    name = kernel.replace("/", ".") if is_plain else _spelled(kernel)
    return [name, _spelled(test)] if test else [name]


def _spelled(text: str) -> str:
    """The text's words, and a hash that keeps apart texts with the same words."""
    words = "_".join(re.findall(r"[A-Za-z0-9]+", text))[-_LONGEST:]
    return f"{words}_{hashlib.sha256(text.encode(errors='backslashreplace')).hexdigest()[:8]}"
