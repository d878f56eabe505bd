"""Running one item's case: what `gpu_bench(kernel)` does."""

from collections.abc import Callable, Generator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from ..errors import BadInput, CannotRun, Failure, Slower
from ..model import Case, Effort, Job, Result, Verdict
from ..plan.cases import Slot, check_serves
from ..records import LEFT_OUT, Record
from ..worker import Workers
from ..worker.forecast import Forecast, TooSlow
from ..workloads.sums import count_of
from . import entries, parallel, parcels, user_tests
from .accounts import forgive
from .advice import Adviser
from .context import Context
from .extra_shapes import ExtraShapes, note_fixture
from .items import name_in_ids, slot_of, threshold_of
from .mishaps import message_of

RECORD = pytest.StashKey[Record]()
FOUND = pytest.StashKey[Result | CannotRun | Failure]()  # By --gpu-tune, before the item runs.


class Runner:
    def __init__(self, context: Context, workers: Workers) -> None:
        self._context, self._workers = context, workers
        self._forecast = Forecast(workers.measure)
        self._extra_shapes = ExtraShapes(workers.measure)
        self._adviser = Adviser(context.settings, workers)
        self._committed: set[Path] = set()  # Files that --gpu-asv has found to be HEAD's.
        self._owners: dict[str, str] = {}  # The item that has each case id.

    def bench(
        self, item: pytest.Item, benchmark: Any, slot: Slot, given: object, op: object = None
    ) -> Result:
        __tracebackhide__ = True
        outcome: Result | str | Exception
        try:
            outcome = self._run(item, benchmark, self._fit(item, slot, given, op))
        except (CannotRun, BadInput) as error:
            outcome = error
        if isinstance(outcome, CannotRun):
            pytest.skip(str(outcome))
        if isinstance(outcome, BadInput):
            self._context.collected.errors.append(str(outcome))
        if isinstance(outcome, Exception | str):
            pytest.fail(str(outcome), pytrace=False)
        return outcome

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """The record rides on the report, which is all that an xdist controller gets."""
        report = yield
        if call.when == "call" and (record := item.stash.get(RECORD, None)):
            if report.failed and record.outcome == "passed":  # By an assertion of the user's.
                why = message_of(report.longrepr, item.config.rootpath)
                record = replace(record, outcome="failed", message=f"failed: {why}")
            benchmark = item.funcargs["benchmark"]  # type: ignore[attr-defined]
            is_sent = parallel.is_worker(item.config) and record.samples
            counts = not item.callspec.params["_gpu_slot"].added  # type: ignore[attr-defined]
            entry = entries.describe(benchmark) if is_sent else None
            parcels.attach(report, parcels.Parcel(record, counts, entry))
            del item.stash[RECORD]
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> None:
        note_fixture(fixturedef, request.node)

    def job_of(self, slot: Slot, case: Case) -> Job:
        settings = self._context.settings
        return Job(
            case,
            self._context.plan.vendor(slot),
            effort=Effort() if settings.timed else None,
            transfers=settings.transfers,
            seed=settings.seed,
            repeat=settings.repeat,
        )

    def check_extra_shapes(self, item: pytest.Item, job: Job) -> None:
        if not (self._names_shapes(item) or self._context.settings.sanitize):
            self._extra_shapes.check(job, item)

    def _names_shapes(self, item: pytest.Item) -> bool:
        return bool(self._context.plan.shapes) or "shape" in user_tests.overridden(item)

    def _fit(self, item: pytest.Item, slot: Slot, given: object, op: object) -> Slot:
        if RECORD in item.stash:
            raise BadInput(f"{item.name} calls gpu_bench twice. Parametrize it over the kernels.")
        context = self._context
        overridden = user_tests.overridden(item)
        if op is not None:
            slot, overridden = (
                slot._replace(op=user_tests.resolve_op(op, item)),
                {*overridden, "op"},
            )
        if slot.kernel and given is slot.kernel and not overridden:
            return slot
        slot = user_tests.normalized(slot, item, context.found)
        plan = context.plan.with_overrides(slot, overridden)
        slot = plan.moved(slot._replace(op=slot_of(item).op), slot.op, "shape" in overridden)
        kernels = user_tests.resolve(given, item, (slot.op,))
        kernels = [kernel for kernel in kernels if kernel.name == str(slot.kernel)] or kernels
        slot = plan.fit(slot, kernels[0], "shape" in overridden)
        if len(kernels) > 1:
            raise BadInput(
                f"{given} stands for {len(kernels)} kernels, and a case has one. Name it in full, "
                f"as in {kernels[0].name!r}, or write the path as a literal in the call."
            )
        return slot

    def _run(self, item: pytest.Item, benchmark: Any, slot: Slot) -> Result | str:
        """The result, or the message with which the item fails."""
        context = self._context
        case = context.plan.case(slot, name_in_ids(item))
        if (owner := self._owners.setdefault(case.id, item.nodeid)) != item.nodeid:
            raise BadInput(f"{owner} and {item.nodeid} have the same case id, {case.id}.")
        context.collected.inputs.update(case.kernel.files, case.problem.operation.files)
        threshold = threshold_of(item, context.settings.threshold)
        try:
            result, verdicts = self._measure(item, slot, case, threshold)
        except CannotRun as reason:
            cause = LEFT_OUT if isinstance(reason, TooSlow) else ""
            skipped = replace(Record.of(case), outcome="skipped", message=str(reason), cause=cause)
            item.stash[RECORD] = skipped
            raise
        except Failure as failure:
            return self._fail(item, Record.of(case), case, failure)

        item.stash[RECORD] = record = Record.of(case, result, verdicts)
        info = {
            **result.extra_info,
            **({"verdict": record.verdict.status} if record.verdict else {}),
        }
        if count := count_of(context.workloads, record.facts, case.problem.shape):
            info["count"] = count
        if result.samples:
            entries.feed(benchmark, record, info)
        if slower := [verdict for verdict in verdicts if verdict.status == "slower"]:
            explained = (context.gate.explain(case, result, v, threshold) for v in slower)
            return self._fail(item, record, case, Slower("\n  ".join(explained)))
        return replace(result, extra_info=info)

    def _measure(
        self, item: pytest.Item, slot: Slot, case: Case, threshold: float
    ) -> tuple[Result, list[Verdict]]:
        settings, gate = self._context.settings, self._context.gate
        if isinstance(found := item.stash.get(FOUND, None), Exception):
            raise found
        if found:
            return found, []
        job, is_named = self.job_of(slot, case), self._names_shapes(item)
        is_wanted = (is_named and not (slot.added and not case.is_vendor)) or gate.stored(case)
        if launch := gate.launch_for(case):
            self._workers.launches.prefer(case, launch)
        forecasts = not is_wanted and not settings.sanitize
        runs_at_ref = cache(lambda: not slot.added and self._runs_at_ref(job, forecasts))
        try:
            check_serves(case)
            if forecasts:
                self._check_forecast(case, runs_at_ref)
            if gate and not slot.added:
                result, verdicts = gate.run(job, threshold, self._workers.measure)
            else:
                result, verdicts = self._workers.measure(job), []
        except CannotRun:
            if gate.ref and not runs_at_ref():
                forgive(item, gate.ref.name)
            raise
        finally:
            print(self._workers.take_output(), end="")  # pytest shows it if the case fails.
            if settings.asv:
                self._check_committed(item.config.rootpath, job)
        self._forecast.learn(case, result)
        if not slot.added:
            self.check_extra_shapes(item, job)
        return result, verdicts

    def _check_forecast(self, case: Case, runs_at_ref: Callable[[], bool]) -> None:
        """A kernel that has become too slow to wait for is just what the gate is for."""
        try:
            self._forecast.check(case)
        except TooSlow:
            if not runs_at_ref():
                raise

    def _runs_at_ref(self, job: Job, forecasts: bool) -> bool:
        def check(old: Job) -> None:
            if forecasts:
                self._forecast.check(old.case, old.tree)

        gate = self._context.gate
        return bool(gate.ref and gate.ref.runs(job, gate.successions.ids_of(job.case), check))

    def _check_committed(self, root: Path, job: Job) -> None:
        """Collection could check only the files that it found by reading."""
        from ..history.committed import check_committed, check_outside, without_built

        own = self._workers.files_of(job)
        if files := (own | self._workers.outside_files(job)) - self._committed:
            check_committed(root, without_built(root, files & own))
            check_outside(root, files)
            self._committed |= files

    def _fail(self, item: pytest.Item, record: Record, case: Case, failure: Failure) -> str:
        print(self._workers.take_output(), end="")  # Before the adviser's tries replace it.
        message = self._adviser.explain(failure, item, case)
        item.stash[RECORD] = replace(
            record, outcome="failed", message=message, cause=failure.prefix
        )
        return message
