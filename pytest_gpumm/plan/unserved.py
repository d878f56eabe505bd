"""What the options ask for and a kernel does not serve. That gets no case, so the run says it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ..model import Kernel
from ..operations import named
from .cases import Plan, Slot, serves_op


def unserved(plan: Plan, slots: Sequence[Slot]) -> Iterator[tuple[str, str]]:
    """The name of each kernel in the slots, with each thing that it leaves out, in words."""
    for kernel, op in dict.fromkeys((slot.kernel, slot.op) for slot in slots if slot.kernel):
        yield from ((kernel.name, what) for what in _left_out(plan, kernel, op))


def _left_out(plan: Plan, kernel: Kernel, op: str) -> Iterator[str]:
    yield from (other for other in plan.ops if not serves_op(kernel, other))
    operation = named(op)
    served = plan.dtypes_of(kernel, operation)
    yield from (dtype for dtype in plan.dtypes if dtype in operation.dtypes and dtype not in served)
    given = Counter(layout for _, layout in plan.shapes.given(op))
    if lost := [layout for layout in given if layout and not plan.layouts_of(kernel, op, layout)]:
        count = sum(map(given.__getitem__, lost))
        yield f"{count:,} of the {given.total():,} shapes (those in {' or '.join(sorted(lost))})"
    for layout in plan.layouts:
        if not plan.layouts_of(kernel, op, layout):
            yield f"the layout {layout}"
