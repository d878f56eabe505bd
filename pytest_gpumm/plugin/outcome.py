"""Gathering the cases' records into a run, which gives the exit code and the reports."""

import os
from collections.abc import Generator, Sequence
from dataclasses import asdict, replace
from typing import Any

import pytest

from ..comparisons import with_speedups
from ..gate.baseline import SECTION, Remarks
from ..records import Record, Run
from ..report import terminal
from ..totals import Totals
from ..workloads.sums import add_up
from . import doubts, entries, notes, parcels
from .context import Context
from .mishaps import Mishaps
from .outputs import spare_inputs, write_outputs
from .pages import pages_of
from .settings import Settings
from .tuning import Tuner, winners_only


class Outcome:
    def __init__(self, config: pytest.Config, context: Context, tuner: Tuner | None) -> None:
        self._config, self._context, self._tuner = config, context, tuner
        self._records: dict[str, Record] = {}
        self._counted: list[Record] = []  # Those that were not just added for comparison.
        self._run: Run | None = None
        self._errors: list[pytest.CollectReport] = []  # The run's problems, if no test is red.
        self._remarks = Remarks()
        self._totals: tuple[Totals, ...] = ()
        self._written: list[str] = []
        self._mishaps = Mishaps(config.rootpath)
        config.pluginmanager.register(self._mishaps, "gpumm-mishaps")

    def pytest_report_header(self) -> list[str]:
        return [f"gpumm: {line}" for line in notes.header(self._context)]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        parcel = parcels.take(report)
        records = list(filter(None, (parcel.record, *parcel.uncompared)))
        self._mishaps.note(report, any(record.outcome == "failed" for record in records))
        for record in records:
            is_expected = record.outcome == "failed" and hasattr(report, "wasxfail")
            marked = replace(record, is_expected=is_expected, is_added=not parcel.counts)
            self._records[record.id] = marked
            if parcel.counts:
                self._counted.append(record)
        if parcel.record and parcel.entry:
            entries.rebuild(self._config, parcel.entry, parcel.record)

    def pytest_benchmark_update_json(self, output_json: dict[str, Any]) -> None:
        output_json[SECTION] = asdict(self._remarks)
        if self._totals:
            output_json[SECTION]["workloads"] = [totals.as_json() for totals in self._totals]

    @pytest.hookimpl(tryfirst=True)
    def pytest_benchmark_group_stats(self) -> list[Any] | None:
        """No groups, no table: ours says the same in far fewer rows."""
        return None if entries.is_table_wanted(self._config) else []

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # pytest-benchmark saves in its own wrapper.
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        context = self._context
        settings, errors = spare_inputs(self._config, context.settings, context.collected.inputs)
        context.collected.errors += errors
        is_refused = session.exitstatus == pytest.ExitCode.USAGE_ERROR
        if not self._config.option.collectonly and not is_refused:
            self._finish(session, settings)
            if self._run and not session.testsfailed:
                self._report_errors(self._run.problems)
        elif is_refused:
            self._report_errors(context.collected.errors[:1])
        yield

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._run:
            return
        terminalreporter.section("gpumm")
        for line in (*terminal.summary(self._run, self._config.option.verbose > 0), *self._written):
            terminalreporter.write_line(line)
        for problem in self._run.problems:
            terminalreporter.write_line(f"ERROR: {problem}", red=True, bold=True)

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_terminal_summary")
    def pytest_count_problems(self, terminalreporter: Any) -> Generator[None, None, None]:
        """Keeps pytest's last line from being green. Done any earlier, it lists them again."""
        yield
        if self._errors:
            terminalreporter.stats.setdefault("error", []).extend(self._errors)

    def _finish(self, session: pytest.Session, settings: Settings) -> None:
        context, counted = self._context, self._counted
        records = with_speedups(list(self._records.values()))
        entries.update(self._config, records)
        has_ended = session.exitstatus != pytest.ExitCode.INTERRUPTED and not session.shouldfail
        errors, idle = list(dict.fromkeys(context.collected.errors)), []
        if has_ended:
            errors += doubts.gate_errors(context, counted)
        if has_ended and not errors:
            idle = list(doubts.idleness(context, counted, bool(session.testsfailed)))
        self._remarks = self._remarks_on(records, has_ended)
        settings = self._without_empty_json(settings)
        tuning = self._tuner.tuning(records) if self._tuner else None
        summed = winners_only(records, tuning) if tuning else records
        self._totals = tuple(add_up(context.workloads, summed, context.collected.planned))
        run = Run(
            tuple(records),
            tuple(context.plan.devices),
            notes=tuple(notes.closing(context, records)),
            problems=(*errors, *idle),
            missing=tuple(sorted(context.collected.missing - self._records.keys())),
            deleted=tuple(sorted(context.collected.deleted)),
            mishaps=tuple(dict.fromkeys(self._mishaps.found)),
            unrun=max(session.testscollected - len(self._mishaps.ended), 0),
            workloads=self._totals,
            tuning=tuning,
        )
        if records or not errors:
            self._written, failures = write_outputs(self._config, settings, run)
            errors += failures
        code = session.exitstatus
        if errors:
            code = pytest.ExitCode.USAGE_ERROR
        elif idle and code == pytest.ExitCode.OK:
            code = pytest.ExitCode.NO_TESTS_COLLECTED
        pages = pages_of(self._config)
        pages.aim(settings.report, settings.summary, context.collected.inputs)
        self._run = pages.write(replace(run, problems=(*errors, *idle), exit_code=int(code)))
        self._written += pages.lines
        session.exitstatus = self._run.exit_code or pytest.ExitCode.OK

    def _report_errors(self, problems: Sequence[str]) -> None:
        """To reporters such as that of --junitxml, whose file would otherwise show only passes."""
        self._errors = [pytest.CollectReport("gpumm", "failed", text, []) for text in problems]
        plugins = self._config.pluginmanager
        spared = map(plugins.get_plugin, ("session", "terminalreporter", "lfplugin"))
        tell = plugins.subset_hook_caller("pytest_collectreport", [self._mishaps, *spared])
        for report in self._errors:
            tell(report=report)

    def _remarks_on(self, records: list[Record], has_ended: bool) -> Remarks:
        config, collected = self._config, self._context.collected
        lacks = {r.id for r in self._counted if r.outcome == "failed" and not r.samples}
        if not has_ended:
            lacks |= collected.ids - self._records.keys()
        retired = collected.deleted | {record.id for record in records if record.is_let_go}
        root = os.path.relpath(config.rootpath, config.invocation_params.dir)
        return Remarks(root, tuple(sorted(lacks)), tuple(sorted(retired)))

    def _without_empty_json(self, settings: Settings) -> Settings:
        """A run that neither timed nor failed a case does not replace a file of timings."""
        has_news = any(record.samples or record.outcome == "failed" for record in self._counted)
        if settings.json and settings.json.exists() and not has_news:
            self._context.notes.append(f"Nothing was timed, so {settings.json} stays as it was.")
            return replace(settings, json=None)
        if settings.json and (lacks := self._remarks.lacks):
            self._context.notes.append(f"{settings.json.name} has no time for {notes.some(lacks)}.")
        return settings
