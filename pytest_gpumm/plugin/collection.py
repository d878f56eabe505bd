"""Turning the plan into pytest items, and choosing those that run."""

from collections import Counter
from collections.abc import Container, Generator, Sequence
from dataclasses import replace
from itertools import groupby

import pytest

from ..errors import BadInput
from ..facts import Facts
from ..gate.ledger import Offer
from ..model import DEFAULT_OP, Case, Kernel
from ..plan.cases import Slot
from ..plan.unserved import unserved
from . import parallel, user_tests
from .accounts import Accounts, StandIn, skip_reason
from .context import Context
from .entries import REPLAY, benchmark_session
from .items import (
    SUITE,
    SUITE_ID,
    benches,
    fields_of,
    has_slot,
    name_in_ids,
    slot_id,
    slot_of,
    threshold_of,
)
from .outputs import refuse_inputs
from .unimported import could_hold_ours


class Collector:
    def __init__(self, context: Context, accounts: Accounts) -> None:
        self._context, self._accounts = context, accounts
        self._may_hide_tests = False  # Something that could hold GPU tests was not collected.
        self._refusals: dict[str, str] = {}  # By test. They count only if that test was asked for.
        self._kernels: dict[pytest.Item, str] = {}  # Their names, for the items that tell them.

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        # Its warning that xdist turns benchmarks off is not true of ours.
        benchmark_session(session.config).xdist_warning = False

    def pytest_ignore_collect(self, config: pytest.Config) -> bool | None:
        return self._only_suite(config) or None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """A test file that has nothing to do with us may fail to import."""
        report = yield
        is_module = isinstance(collector, pytest.Module)
        if is_module:
            self._context.collected.inputs.add(collector.path)
        if report.passed:
            is_read = is_module and not _lf_skips_files(collector.config)
            self._accounts.files.update([collector.nodeid] * is_read)
            return report
        if not isinstance(collector, pytest.Module) or self._could_hold_ours(collector):
            self._may_hide_tests = True
            if report.skipped:
                why = self._accounts.skipped[collector] = skip_reason(report)
                self._context.collected.skipped.append(f"{report.nodeid} skips ({why})")
            return report
        if report.failed:
            self._context.collected.unimported.append(report.nodeid)
        return pytest.CollectReport(report.nodeid, "passed", None, [])

    def pytest_make_parametrize_id(self, val: object, argname: str) -> str | None:
        return user_tests.id_of(argname, val)

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "_gpu_slot" not in metafunc.fixturenames:
            return
        slots: Sequence[Slot] = []
        node = metafunc.definition
        try:
            slots = self._slots(metafunc)
        except BadInput as error:
            place = "" if node.path == SUITE else f"{node.nodeid}: "
            self._refusals[node.nodeid] = f"{place}{error}"
        fields = fields_of(node)
        distinct = {(slot.added, *(getattr(slot, f) for f in fields)): slot for slot in slots}
        ids = [slot_id(slot, fields) for slot in distinct.values()]
        metafunc.parametrize("_gpu_slot", list(distinct.values()), indirect=True, ids=ids)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        """Adds our items before -k and -m choose among them, and takes the shard after."""
        ours = [item for item in items if "_gpu_slot" in getattr(item, "fixturenames", ())]
        has_own = self._may_hide_tests or any(benches(item) for item in ours)
        if self._only_suite(config) or not (has_own or user_tests.has_path(config)):
            suite = pytest.Module.from_parent(session, path=SUITE, nodeid=SUITE_ID)
            ours = list(session.genitems(suite))
        collected, tests = self._context.collected, set(map(user_tests.without_parameters, ours))
        collected.errors += [why for test, why in self._refusals.items() if test in tests]
        _keep(config, items, list(filter(has_slot, ours)))
        ops = {slot_of(item).op for item in items}
        before = self._context.cases = self._cases(items)
        if self._context.workloads and not self._context.settings.tune:
            collected.planned = {Facts.of(case.info) for case in before.values()}
        for item in items:
            self._mark(item)
        stand_ins = self._accounts.open(ours, before)
        items += stand_ins
        yield
        try:
            self._context.plan.shapes.check_taken(ops)
            self._context.plan.check_dtypes(ops)
            self._check(items, before)
        except BadInput as error:
            collected.errors.append(str(error))
        _keep(config, items, self._shard(items))
        collected.ids = {before[item].id for item in items if item in before}
        self._kernels = {item: case.kernel.name for item, case in before.items()}
        self._kernels |= {item: item.kernel for item in stand_ins}
        if collected.errors:
            items.clear()
            if not parallel.is_worker(config):  # A worker's go to the controller.
                raise pytest.UsageError(collected.errors[0])

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Only now has --lf chosen. Among test files it does so before their items are made."""
        context, kernels = self._context, self._kernels
        offered = set(kernels.values())
        if _lf_skips_files(session.config):
            offered |= {k.name for k in context.named_kernels if context.plan.slots([k])}
        context.collected.selected = {kernels[item] for item in session.items if item in kernels}
        context.collected.deselected = offered - context.collected.selected

    def _could_hold_ours(self, module: pytest.Module) -> bool:
        had = (Facts.of(info) for side in self._context.earlier for info in side.cases.values())
        return could_hold_ours(module) or any(facts.test_file == module.nodeid for facts in had)

    def _slots(self, metafunc: pytest.Metafunc) -> Sequence[Slot]:
        context, node = self._context, metafunc.definition
        plan, overridden = context.plan, user_tests.overridden(node)
        kernels: Sequence[Kernel] = []
        is_bundled = is_own = False
        if op := user_tests.literal_op(metafunc.function):
            plan = replace(plan, ops=[user_tests.resolve_op(op, node)])
        if "kernel" not in overridden and "gpu_kernel" in metafunc.fixturenames:
            kernels, is_bundled = context.kernels, not context.named
        elif spec := user_tests.literal_kernel(metafunc.function):
            kernels, is_own = user_tests.resolve(spec, node, tuple(plan.ops)), True
        offer = Offer(kernels, is_bundled, overridden, plan.ops, is_own, context.picked_files)
        self._accounts.offers["" if node.path == SUITE else node.nodeid] = offer
        context.collected.inputs.update(file for kernel in kernels for file in kernel.files)
        if node.path == SUITE:
            plan.check_dtypes(plan.ops_of(context.named_kernels) or [DEFAULT_OP])
        slots = plan.slots(kernels)
        if not (is_bundled or overridden or context.workloads):  # A workload's totals say so.
            context.collected.unserved.update(unserved(plan, slots))
        if node.path == SUITE:
            host = context.host if context.settings.transfers else None
            return plan.with_peers(slots, host) if context.settings.timed else slots
        if "gpu_kernel" in metafunc.fixturenames and kernels:
            return slots
        return slots or plan.open_slots()

    def _mark(self, item: pytest.Item) -> None:
        item.add_marker(pytest.mark.benchmark(timer=REPLAY, cprofile=False), append=False)
        # A case that fails or is only checked has no time to give it.
        item.add_marker(pytest.mark.filterwarnings("ignore:Benchmark fixture was not used"))
        if parallel.is_worker(item.config):
            uid = slot_of(item).device.uid
            first = next(device for device in self._context.plan.devices if device.uid == uid)
            item.add_marker(pytest.mark.xdist_group(str(first)))

    def _cases(self, items: Sequence[pytest.Item]) -> dict[pytest.Item, Case]:
        """Of the items whose case is known before they run."""
        return {
            item: self._context.plan.case(slot_of(item), name_in_ids(item))
            for item in items
            if benches(item) and slot_of(item).kernel and not user_tests.overridden(item)
        }

    def _check(self, items: Sequence[pytest.Item], cases: dict[pytest.Item, Case]) -> None:
        context = self._context
        for id, times in Counter(case.id for case in cases.values()).most_common(1):
            if times > 1:
                raise BadInput(f"{times} cases have the id {id}. Give their files different names.")
        for item in items:
            threshold_of(item, 0)
        refuse_inputs(context.settings, context.collected.inputs)
        self._check_vendor(items, cases)
        gated = [cases[item] for item in items if item in cases and not slot_of(item).added]
        if context.settings.asv and items:
            from ..history.committed import check_recordable, without_built

            owners = {owner for case in gated for owner in (case.kernel, case.problem.operation)}
            files = {file for owner in owners for file in owner.files}
            made = {file for file in files if context.settings.build or ".so" in file.suffixes}
            root = items[0].config.rootpath
            check_recordable(root, [*files - made, *without_built(root, made)])
        if any(benches(item) and item not in cases for item in items):
            context.collected.unchecked_overlap = True
        elif gated and not any(isinstance(i, StandIn) and not i.gap.is_local for i in items):
            context.gate.check_overlap(gated)

    def _check_vendor(self, items: Sequence[pytest.Item], cases: Container[pytest.Item]) -> None:
        """The ini file's is let go, since it also holds for machines that lack its device."""
        plan, ours = self._context.plan, list(filter(benches, items))
        if not ours or not ours[0].config.option.gpu_vendor:
            return
        if all(item in cases and plan.vendor(slot_of(item)) not in plan.vendors for item in ours):
            raise BadInput(
                f"--gpu-vendor: {plan.vendors[0]} serves none of this run's devices, operations, "
                f"types and layouts that a kernel runs on. The devices are: "
                f"{', '.join(map(str, plan.devices))}."
            )

    def _shard(self, items: Sequence[pytest.Item]) -> list[pytest.Item]:
        """Dealt like cards, by name, since another shard may have its tests in another order.

        Added cases come from their own pack, so that no shard has only those. What may be missing
        on this machine alone is in every shard: no other would know of it.
        """
        index, shards = self._context.settings.shard
        ours: set[pytest.Item] = set()
        for pack, cards in groupby(sorted(items, key=lambda i: (_pack(i), i.nodeid)), _pack):
            ours.update(
                list(cards)[slice(None) if pack == "local" else slice(index - 1, None, shards)]
            )
        return [item for item in items if item in ours]

    def _only_suite(self, config: pytest.Config) -> bool:
        return bool(self._context.named) and not user_tests.has_path(config)


def _lf_skips_files(config: pytest.Config) -> bool:
    """It then reports a file with no failure as one that has no tests."""
    return config.pluginmanager.has_plugin("lfplugin-collskip")


def _pack(item: pytest.Item) -> str:
    if isinstance(item, StandIn):
        return "local" if item.gap.is_local else "absent"
    return "added" if slot_of(item).added else "own"


def _keep(config: pytest.Config, items: list[pytest.Item], kept: list[pytest.Item]) -> None:
    staying = set(kept)
    if dropped := [item for item in items if item not in staying]:
        config.hook.pytest_deselected(items=dropped)
    items[:] = kept
