"""What a run tells its reader about its devices and its inputs."""

from collections.abc import Iterator, Sequence

from ..model import DEFAULT, HEADER, KernelLaunch
from ..plan.devices import NO_GPU
from ..records import Record
from .context import Context


def header(context: Context) -> Iterator[str]:
    for backend, devices in context.found.items():
        if isinstance(devices, str):
            yield f"no {backend}: {devices}"
            continue
        for device in devices:
            facts = filter(None, [device.arch, f"{device.memory / 2**30:.0f} GiB", device.driver])
            unused = "" if device in context.plan.devices else ", not used"
            yield f"{device} is {device.model} ({', '.join(facts)}){unused}"
    if not context.settings.devices and not any(device.is_gpu for device in context.plan.devices):
        yield f"{NO_GPU}."


def closing(context: Context, records: Sequence[Record]) -> Iterator[str]:
    yield from context.notes
    if context.busy_note and any(record.samples for record in records):
        yield context.busy_note
    yield from dict.fromkeys(text for kernel in context.named_kernels for text in kernel.remarks)
    yield from _launches(records)
    yield from _unserved(context)
    for baseline in context.gate.baselines:
        if lacks := baseline.remarks.lacks:
            yield f"{baseline.name} is from a red run, and lacks {some(lacks)}."
    if files := context.collected.unimported:
        yield f"These files take no gpu_ fixture, and fail to import: {some(files)}."
    passed_over = {
        (kernel.path, name): None for kernel in context.named_kernels for name in kernel.passed_over
    }
    if names := [f"{path.name}:{name}" for path, name in passed_over if path]:
        yield f"Not run, as they are for other work or do not bind: {some(names)}. Name one to try."


def _unserved(context: Context) -> Iterator[str]:
    kernels: dict[str, list[str]] = {}
    for kernel, what in sorted(context.collected.unserved):
        if kernel in context.collected.selected:
            kernels.setdefault(what, []).append(kernel)
    for what, names in kernels.items():
        yield f"Not run: {what}, which {some(names)} {'do' if names[1:] else 'does'} not serve."


def _launches(records: Sequence[Record]) -> Iterator[str]:
    """Those that no header gave. Of a kernel's variants, the first."""
    chosen: dict[str, tuple[KernelLaunch, str]] = {}
    for record in records:
        facts, info = record.facts, record.figures.launch
        if (launch := KernelLaunch.of_info(info)) and launch.origin != HEADER:
            name = facts.variant_of or facts.kernel
            instance = f" as {info['entry']}" * ("<" in info["entry"] and not facts.variant_of)
            chosen.setdefault(name, (launch, f"{facts.kernel} ran{instance}"))
    usual = [name for name, (launch, _) in chosen.items() if launch.origin == DEFAULT]
    if usual:
        yield f"Ran with the default launch, a thread for each element: {some(usual)}."
    for launch, start in chosen.values():
        if launch.origin != DEFAULT:
            yield f"{start} with {launch}, from {launch.origin}."


def some(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
