"""Setting up a run: from the options to the plugin objects that carry it out."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import pytest

from .. import operations
from ..backends import BACKENDS
from ..errors import BadInput
from ..gate.baseline import read_baseline
from ..gate.gate import Gate
from ..gate.moves import Moves
from ..gate.ref import Ref
from ..model import DEFAULT_OP, Kernel
from ..plan import devices as device_catalog
from ..plan.cases import Plan
from ..plan.workload import WorkloadPlan
from ..platforms import HOST
from ..sources.kernels import find_for_ops, is_bundled_glob, name_of
from ..sources.overrides import with_options
from ..worker import Workers, sanitizers
from ..workloads.calls import Workload
from ..workloads.shapes import ShapeSource
from . import parallel, ref_run, trees, user_tests
from .accounts import Accounts
from .ahead import Ahead
from .collection import Collector
from .context import Context
from .layouts import with_layouts
from .outcome import Outcome
from .outputs import check_outputs, refuse_inputs
from .pages import pages_of
from .runner import Runner
from .settings import Settings, read_settings
from .tuning import Tuner


def start(config: pytest.Config) -> None:
    if not hasattr(config.option, "benchmark_json"):
        raise pytest.UsageError("--gpu-bench needs the pytest-benchmark plugin.")
    if probe := config.pluginmanager.get_plugin(ref_run.PROBE):
        probe.start(config)
        return
    if not parallel.is_worker(config):
        pages_of(config)
    try:
        settings = read_settings(config)
        check_outputs(config, settings)
        workers = Workers(
            settings.timeout, settings.sanitize, config.rootpath, partial(_tell, config)
        )
        config.add_cleanup(workers.close)
        context = _prepare(config, settings, workers)
        inherited = _ask_ref(config, context, workers)
    except BadInput as error:
        raise pytest.UsageError(with_options(str(error))) from None
    config.option.benchmark_json = None  # `Outcome` writes it, whole or not at all.
    register = config.pluginmanager.register
    register(accounts := Accounts(config, context), "gpumm-accounts")
    register(Collector(context, accounts), "gpumm-collector")
    register(runner := Runner(context, workers), "gpumm-runner")
    register(Ahead(context, workers), "gpumm-ahead")
    if tuner := Tuner(context, workers, runner) if settings.tune else None:
        register(tuner, "gpumm-tuner")
    if not parallel.is_worker(config):
        register(Outcome(config, context, tuner), "gpumm-outcome")
    if parallel.set_up(config, context, inherited):
        workers.close()


def _tell(config: pytest.Config, text: str) -> None:
    capture: Any = config.pluginmanager.get_plugin("capturemanager")
    with capture.global_and_fixture_disabled() if capture else nullcontext():
        print(f"\ngpumm: {text}", file=sys.stderr, flush=True)


def _prepare(config: pytest.Config, settings: Settings, workers: Workers) -> Context:
    """Files are read before devices are looked for, so that a mistake in one shows at once."""
    commit = trees.prepare(config, settings.against, settings.build)
    plan = Plan((), bool(settings.devices), settings.ops, settings.dtypes, settings.layouts)
    named = {spec: kernels_for(spec, settings, plan, config) for spec in settings.kernels.items}
    kernels = [kernel for found in named.values() for kernel in found]
    plan = replace(plan, shapes=ShapeSource(settings.shapes, settings.shape_files.paths.values()))
    if workloads := _workloads(settings, kernels, config):
        plan = WorkloadPlan.of(plan, workloads, bool(kernels))
    shapes, ops = plan.shapes, plan.ops_of(kernels)
    vendors = _vendors(settings, ops, config)
    refuse_inputs(settings, (file for kernel in (*kernels, *vendors) for file in kernel.files))
    _check_overrides(config, settings, kernels)
    plan = replace(plan, overrides=settings.overrides)
    # Shapes of another rank may be for the operation of a test.
    for op in ops or [DEFAULT_OP] * (shapes.suit(DEFAULT_OP) or not user_tests.may_exist(config)):
        shapes.given(op)
    shapes.check_taken(ops)
    plan.check_dtypes(ops)
    refuse_inputs(settings, (file for op in ops for file in operations.named(op).files))
    moves = Moves(config.rootpath, plan.devices)
    baselines = [
        read_baseline(path, name, moves) for name, path in settings.baselines.paths.items()
    ]
    ref = Ref(commit, workers, bool(settings.build), settings.allow_uncompared) if commit else None

    backends = _backends(settings, kernels)
    plan = replace(plan, vendors=vendors)
    _check_size(config, plan, kernels, backends)
    found = parallel.inherited(config).found or workers.discover(backends)
    devices = device_catalog.choose_devices(settings.devices, found)
    if workloads and not (settings.devices or kernels):  # A CPU would need hours for a model.
        devices = [device for device in devices if device.is_gpu] or devices
    no_gpu = "" if settings.devices else device_catalog.no_gpu_note(devices, found)
    busy = device_catalog.busy_note(devices)
    notes = [*filter(None, [no_gpu]), *shapes.notes]
    large_on_host = settings.transfers and any(device.is_gpu for device in devices)
    plan = replace(plan, devices=devices, cache=settings.cache, large_on_host=large_on_host)
    named = with_layouts(named, plan, workers, notes)
    earlier = [baseline.earlier for baseline in baselines]
    gate = Gate(baselines, ref)
    return Context(settings, plan, named, gate, found, notes, moves, earlier, workloads, busy)


def _workloads(
    settings: Settings, kernels: Sequence[Kernel], config: pytest.Config
) -> list[Workload]:
    if not (settings.workloads.items or settings.tokens or settings.tensor_parallel):
        return []
    from ..workloads.reading import Choices, read_workloads

    given = settings.workloads.paths
    files = {name_of(path, config.rootpath): path for path in given.values()}
    refuse_inputs(settings, given.values())
    served = list(dict.fromkeys(dtype for kernel in kernels for dtype in kernel.dtypes))
    options = (settings.ops, settings.dtypes, settings.layouts, settings.tokens)
    choices = Choices(*options, settings.tensor_parallel, served)
    return read_workloads(files if len(files) == len(given) else given, choices)


def _ask_ref(config: pytest.Config, context: Context, workers: Workers) -> parallel.Inherited:
    if not (ref := context.gate.ref):
        return parallel.Inherited(context.found)
    findings = parallel.inherited(config).findings or ref_run.ask(config, context, ref.commit)
    ref_run.take(findings, context, ref, workers)
    return parallel.Inherited(context.found, ref.commit, findings)


def _check_overrides(config: pytest.Config, settings: Settings, kernels: Sequence[Kernel]) -> None:
    """A project's ini file may have lines for other runs' kernels, and a test its own kernels."""
    if kernels and config.getoption("--gpu-set") and not user_tests.has_path(config):
        used = {line for kernel in kernels for line in kernel.overrides}
        for line in (line for line in settings.overrides if line not in used):
            raise BadInput(f"--gpu-set={line.text!r} applies to no kernel of this run.")


def _check_size(
    config: pytest.Config, plan: Plan, kernels: Sequence[Kernel], backends: Sequence[str]
) -> None:
    """Refuses too many cases at once, where it is already certain that the suite will run."""
    if not plan.shapes or user_tests.has_path(config):
        return
    try:
        plan.check_size(kernels, backends)
    except BadInput:
        if kernels or not user_tests.may_exist(config):  # Those would run in the suite's place.
            raise


def kernels_for(spec: str, settings: Settings, plan: Plan, config: pytest.Config) -> list[Kernel]:
    """What an item of --gpu-kernel stands for."""
    found = find_for_ops(
        spec, [settings.kernels.folder], config.rootpath, settings.ops, settings.overrides
    )
    return (plan.narrow(found) or found) if is_bundled_glob(spec) else found


def _vendors(settings: Settings, ops: Sequence[str], config: pytest.Config) -> list[Kernel]:
    for spec in settings.vendor.items:
        found = find_for_ops(spec, [settings.vendor.folder], config.rootpath, ops)
        if len({kernel.name for kernel in found}) > 1:
            raise BadInput(
                f"--gpu-vendor: {spec} stands for several kernels. Name one, such as {found[0]}."
            )
        return found
    return []


def _backends(settings: Settings, kernels: Sequence[Kernel]) -> list[str]:
    backends = [device_catalog.backend_of(name) for name in settings.devices]
    if not settings.sanitize:
        return list(
            dict.fromkeys([*backends, *[HOST.name] * settings.transfers] if backends else BACKENDS)
        )
    own = [name for kernel in kernels for name in kernel.backends or [kernel.guessed_backend]]
    return sanitizers.usable(backends or own)
