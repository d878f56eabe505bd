"""The workers of a run: starting them, replacing them and laying blame."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

from ..errors import CannotRun, CompileError, Crashed, Failure, StrayWrite, Timeout, WrongResult
from ..model import Device, Job, Kernel, Result
from . import sanitizers
from .lock import device_lock
from .process import Worker

SHORTEST_DEADLINE = 0.5


class Workers:
    """At most one child for each device. Use it in a `with` block."""

    def __init__(self, timeout: float = 60, sanitize: bool = False) -> None:
        self._timeout, self._sanitize = timeout, sanitize
        self._workers: dict[Device | str, Worker] = {}  # By back end, until one has a device.
        self._hangs: set[Kernel] = set()
        self._finishes: set[Kernel] = set()
        self.output = ""  # What was printed during the last job.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].kill()

    def discover(self, backends: Iterable[str]) -> dict[str, list[Device] | str]:
        """For each back end its devices, or why it has none. They are asked all at once."""
        found: dict[str, list[Device] | str] = {}
        started = {backend: Worker(backend, self._simulator(backend)) for backend in backends}
        self._workers.update(started.items())
        for worker in started.values():
            worker.send(None)
        for backend, worker in started.items():
            try:
                found[backend] = worker.receive(self._timeout)
            except (CannotRun, Failure) as error:
                found[backend] = str(error).splitlines()[0]
                self._workers.pop(backend).kill()
        return found

    def measure(self, job: Job, fresh: bool = False) -> Result:
        """The result, or the Failure or CannotRun that says why there is none.

        A vendor or a reference that fails is not the case's fault. The case then runs without it,
        and its `extra_info` says why under `vendor_failure` or `reference_failure`.
        """
        self.output = ""
        if fresh:
            self._retire(job.case.device)
        try:
            with device_lock(job.case.device):
                return self._sanitized(job) if self._sanitize else self._measure(job)
        except Failure as failure:
            if failure.role == "kernel":
                raise
            alone = self.measure(replace(job, **{failure.role: None}))  # type: ignore[arg-type]
            why = {f"{failure.role}_failure": str(failure)}
            return replace(alone, extra_info={**alone.extra_info, **why})

    def _measure(self, job: Job) -> Result:
        device = job.case.device
        if device not in self._workers:
            idle = device.backend in self._workers
            self._workers[device] = (
                self._workers.pop(device.backend) if idle else Worker(device.backend)
            )
        try:
            return self._ask(self._workers[device], job)
        except BaseException as error:
            harmless = isinstance(error, CannotRun | CompileError | WrongResult)
            if not harmless or isinstance(error, StrayWrite):
                self._retire(device)
            raise

    def _sanitized(self, job: Job) -> Result:
        """In new workers, since a tool's log is whole only when it has ended."""
        with _scratch_log() as log:
            for wrapper in sanitizers.wrappers(job.case.device.backend, log):
                worker = Worker(job.case.device.backend, wrapper)
                try:
                    try:
                        result = self._ask(worker, job)
                    except (Crashed, WrongResult):
                        _raise_findings(worker, log)
                        raise
                    _raise_findings(worker, log)
                finally:
                    worker.kill()
        return result

    def _ask(self, worker: Worker, job: Job) -> Result:
        kernels = {"kernel": job.case.kernel, "vendor": job.vendor, "reference": job.reference}
        present = set(filter(None, kernels.values()))
        # A kernel that has only ever hung does not get the whole deadline at each shape.
        suspect = bool(present & self._hangs - self._finishes)
        short = min(self._timeout, max(SHORTEST_DEADLINE, self._timeout / 20))
        worker.send(job)
        try:
            result = worker.receive(short if suspect else self._timeout)
        except Timeout as timeout:
            self._hangs.add(kernels[timeout.role] or job.case.kernel)
            if suspect:
                timeout.args = (f"{timeout.args[0]}\n  It has hung before, so it got less time.",)
            raise
        finally:
            self.output += worker.take_output()
        self._finishes |= present
        return result

    def _retire(self, device: Device) -> None:
        if worker := self._workers.pop(device, None):
            worker.kill()

    def _simulator(self, backend: str) -> list[str]:
        """Oclgrind brings a device of its own, in place of all others."""
        tool = sanitizers.find(backend) if self._sanitize else ""
        return [tool] if Path(tool).name == "oclgrind" else []


@contextmanager
def _scratch_log() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gpumm-") as folder:
        yield Path(folder) / "sanitizer.log"


def _raise_findings(worker: Worker, log: Path) -> None:
    worker.finish()
    if found := sanitizers.findings(log):
        raise WrongResult(found)
