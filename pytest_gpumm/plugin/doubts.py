"""Why a run in which no case failed is not green all the same."""

from collections.abc import Iterator, Sequence

from ..errors import BadInput
from ..model import Kernel
from ..operations import named
from ..records import Record
from ..sources.kernels import is_bundled_glob
from .context import Context


def gate_errors(context: Context, records: Sequence[Record]) -> Iterator[str]:
    """The check that collection could not make, since tests chose their kernels as they ran."""
    ran = [record for record in records if record.outcome != "skipped"]
    if not (context.collected.unchecked_overlap and ran):
        return
    for baseline in context.gate.baselines:
        try:
            baseline.check_overlap({r.id for r in ran}, {r.facts.device_name for r in ran})
        except BadInput as error:
            yield str(error)
    if (ref := context.gate.ref) and all(_is_not_at(ref.name, record) for record in ran):
        yield f"--gpu-against compared nothing: no kernel is at {ref.name}."


def _is_not_at(ref: str, record: Record) -> bool:
    is_new = any(v.status == "new" and v.against == ref for v in record.verdicts)
    return is_new and not record.figures.reference_failure


def idleness(context: Context, records: Sequence[Record], has_failed: bool) -> Iterator[str]:
    """What was asked for, and did not run."""
    yield from _unused_kernels(context, records)
    if all(record.outcome == "skipped" for record in records):
        reasons = [record.message for record in records if not context.named]
        if context.settings.shard[1] > 1 and not records:
            reasons = ["the shard {}/{} has none".format(*context.settings.shard)]
        elif context.collected.skipped and not records:
            reasons = [f"{context.collected.skipped[0]}, and may hold the project's GPU tests"]
        yield "no case ran" + (f": {reasons[0]}." if reasons else ".")
    elif not has_failed and all(record.outcome != "passed" for record in records):
        yield "no case passed: each one that ran failed, as its test expected."


def _unused_kernels(context: Context, records: Sequence[Record]) -> Iterator[str]:
    used = {r.facts.kernel for r in records if r.outcome != "skipped" or r.is_let_go}
    collected = context.collected
    for spec, kernels in context.named.items():
        # Each file of a glob counts as named. Of the bundled ones, any will do.
        files: dict[object, list[Kernel]] = {}
        for kernel in kernels:
            files.setdefault(spec if is_bundled_glob(spec) else kernel.path, []).append(kernel)
        for variants in files.values():
            names = {kernel.name for kernel in variants}
            is_deselected = names & collected.deselected and not names & collected.selected
            if not names & used and not is_deselected:
                label = variants[0].name if len(files) > 1 else spec
                yield f"{label} ran nowhere: {_why_not(context, records, variants[0])}."


def _why_not(context: Context, records: Sequence[Record], kernel: Kernel) -> str:
    plan = context.plan
    for record in records:
        if record.facts.kernel == kernel.name:
            return record.message
    backends = plan.backends_of(kernel)
    if not any(device.backend in backends for device in plan.devices):
        why = context.found.get(backends[0])
        if isinstance(why, str) and kernel.arrays and not kernel.backends:
            why += ". If it also runs on the CPU, pass --gpu-device=cpu"
        return f"it is for {backends[0]}" + (
            f" ({why})" if isinstance(why, str) else f"; try --gpu-device={backends[0]}"
        )
    if plan.slots([kernel]):
        return "no test of this run uses it"
    ops = kernel.ops or plan.ops_of([kernel])
    served = (ops, kernel.dtypes or [named(ops[0]).default_dtype], kernel.layouts or ["nn"])
    return "it serves only {} in {} with the layout {}".format(*map(" or ".join, served))
