"""Which cases exist: kernels × devices × operations × shapes × layouts × types."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice, product
from typing import NamedTuple

from ..dtypes import DTYPES, FLOATS
from ..errors import BadInput, CannotRun
from ..expressions import evaluate, names
from ..model import COLUMN_MAJOR, DEFAULT_OP, OPS, AnyShape, Case, Device, Kernel, Override, Problem
from ..operations import Operation, named
from ..operations import names as op_names
from ..platforms import HOST, HOST_BASES, PLATFORMS, suits
from ..sources import kernels as catalog
from ..workloads.shapes import ShapeSource, default_shapes

MAX_CASES = 100_000
OPEN_DTYPES = (*FLOATS, "int32")  # Tests that take `gpu_dtype` count on just these.
_EQUALS = re.compile(r"\s*(\w+)\s*==\s*([1-9]\d{0,8})\s*")


class Slot(NamedTuple):
    """The parameters of one test item. Its kernel may be known only when the test runs."""

    device: Device
    op: str
    shape: AnyShape
    layout: str
    dtype: str
    kernel: Kernel | None = None
    # For a case that is only there to be compared with, and so neither counts nor is gated:
    # the output type and the precision of the kernel that it was added for.
    added: tuple[str, str] | None = None


_Form = tuple[str, str, Kernel]  # A layout, a type and a kernel, which each shape is run in.


class _Group(NamedTuple):
    device: Device
    op: str
    shapes: Sequence[tuple[AnyShape, str]]
    forms: dict[str, list[_Form]]  # By the layout that a shape's file gives it.

    def size(self) -> int:
        return sum(len(self.forms[given]) for _, given in self.shapes)

    def slots(self) -> Iterator[Slot]:
        for shape, given in self.shapes:
            for layout, dtype, kernel in self.forms[given]:
                yield Slot(self.device, self.op, shape, layout, dtype, kernel)


@dataclass(frozen=True)
class Plan:
    """What was asked for. Where a field is empty, each kernel decides for itself."""

    devices: Sequence[Device]
    devices_named: bool = False
    ops: Sequence[str] = ()
    dtypes: Sequence[str] = ()
    layouts: Sequence[str] = ()
    shapes: ShapeSource = field(default_factory=ShapeSource)
    cache: str = "warm"
    large_on_host: bool = False
    overrides: Sequence[Override] = ()
    vendors: Sequence[Kernel] = ()  # One kernel, as it binds to each operation.

    def slots(self, kernels: Sequence[Kernel]) -> list[Slot]:
        """In an order that keeps the kernels of one problem together, to share its references."""
        groups = list(self._groups(kernels))
        _check_limit(sum(group.size() for group in groups))
        return list(dict.fromkeys(slot for group in groups for slot in group.slots()))

    def probes(self, kernel: Kernel) -> list[Slot]:
        """Where to try a kernel whose layout is yet to be found."""
        return replace(self, layouts=()).slots([kernel])

    def check_size(self, kernels: Sequence[Kernel], backends: Sequence[str]) -> None:
        """Refuses the kernels, or else the suite, if each back end alone has too many cases.

        It needs no driver, and starting those takes longer than all else.
        """
        counts = []
        for backend in backends:
            plan = replace(self, devices=[Device(backend, 0, "", False, 0, "")])
            groups = plan._groups(kernels or plan.suite_kernels())
            counts.append(sum(group.size() for group in groups))
        _check_limit(min(filter(None, counts), default=0))

    def suite_kernels(self) -> list[Kernel]:
        """Every bundled kernel that suits the operations, with each back end's vendor first.

        Copies serve every type, so they join only the problems that `with_peers` finds.
        """
        found = catalog.bundled_for([device.backend for device in self.devices], self.overrides)
        vendors = [name for row in PLATFORMS.values() for name in row.vendors]
        kernels = [kernel for kernel in found if not _only_stands_in(kernel)]
        return self.narrow(sorted(kernels, key=lambda kernel: kernel.name not in vendors))

    def narrow(self, kernels: Sequence[Kernel]) -> list[Kernel]:
        """Of kernels that were not named one by one, those for the operations of the run."""
        ops = self.ops or [DEFAULT_OP]
        return [kernel for kernel in kernels if any(serves_op(kernel, op) for op in ops)]

    def open_slots(self) -> list[Slot]:
        """For a test that chooses its kernel when it runs."""
        return limited(
            Slot(device, op, shape, layout, dtype)
            for device in self.devices
            for op in self.ops or [DEFAULT_OP]
            for shape, given in self._share(device, op)
            for layout in ([given] if given else self.layouts or ["nn"])
            for dtype in self._open_dtypes(named(op))
        )

    def with_overrides(self, slot: Slot, fields: Collection[str]) -> "Plan":
        """What a test parametrizes for itself counts as named."""
        plan = (
            replace(self, devices=[slot.device], devices_named=True) if "device" in fields else self
        )
        named = {
            f"{name}s": [getattr(slot, name)]
            for name in ("op", "dtype", "layout")
            if name in fields
        }
        return replace(plan, **named)  # type: ignore[arg-type]

    def fit(self, slot: Slot, kernel: Kernel, keeps_shape: bool = False) -> Slot:
        """The slot as this kernel takes it, or CannotRun if the kernel is not meant for it."""
        if slot.device.backend not in self.backends_of(kernel):
            raise CannotRun(f"{kernel} is for {', '.join(self.backends_of(kernel))}")
        kernel = kernel.on(slot.device)
        if not self.ops and not serves_op(kernel, slot.op):
            if keeps_shape:
                slot = slot._replace(shape=_like(slot.shape, _own_op(kernel)))
            slot = self.moved(slot, _own_op(kernel), keeps_shape)
        operation = named(slot.op)
        dtypes = self.dtypes_of(kernel, operation)
        if (dtype := _seated(slot.dtype, dtypes, self._open_dtypes(operation))) not in dtypes:
            own = kernel.dtypes or [operation.default_dtype]
            raise CannotRun(f"{kernel} serves {', '.join(own)}")
        if not serves_op(kernel, slot.op):
            raise CannotRun(f"{kernel} does {', '.join(kernel.ops)}")
        is_default = slot.layout == "nn" and not self.layouts
        if not (layouts := self.layouts_of(kernel, slot.op, "" if is_default else slot.layout)):
            raise CannotRun(f"{kernel} serves the layout {', '.join(kernel.layouts or ['nn'])}")
        layout = slot.layout if slot.layout in layouts else layouts[0]
        return slot._replace(layout=layout, dtype=dtype, kernel=kernel)

    def moved(self, slot: Slot, op: str, keeps_shape: bool = False) -> Slot:
        """For an operation that shows only as a test runs: its counterpart of an open slot."""
        if op == slot.op:
            return slot
        dtype = _seated(slot.dtype, *map(self._open_dtypes, (named(op), named(slot.op))))
        if keeps_shape or self.shapes or op in OPS:
            shape = slot.shape if keeps_shape else _like(slot.shape, op)
            return slot._replace(op=op, shape=shape, dtype=dtype)
        opened, own = ([s for s, _ in self.shapes_for(slot.device, o)] for o in (slot.op, op))
        if len(own) > len(opened):
            raise BadInput(
                f"{op} has {len(own)} shapes, and the test has {len(opened)}. Pass `op=` a name of "
                "the test's module, which can be seen before the test runs."
            )
        if (index := opened.index(slot.shape)) >= len(own):
            raise CannotRun(f"{op} has only {len(own)} shapes")
        return slot._replace(op=op, shape=own[index], dtype=dtype)

    def case(self, slot: Slot, test: str = "") -> Case:
        assert slot.kernel
        out_dtype, precision = _arithmetic(slot)
        problem = Problem(named(slot.op), slot.shape, slot.dtype, out_dtype, slot.layout, precision)
        is_vendor = slot.kernel == self.vendor(slot)
        return Case(slot.kernel, slot.device, problem, self.cache, test, is_vendor)

    def vendor(self, slot: Slot) -> Kernel | None:
        """What a case is compared with: the named kernel where it serves, or else a library."""
        for kernel in self.vendors:
            if slot.device.backend in self.backends_of(kernel) and serves(kernel, slot):
                return kernel
        return _library(slot.device.backend, slot.op, slot.dtype)

    def with_peers(self, slots: Sequence[Slot], host: Device | None = None) -> list[Slot]:
        """Adds each problem's vendor before it and, given the `host`, the CPU's kernels last."""
        present = {(slot._replace(added=None), _arithmetic(slot)) for slot in slots}

        def added(slot: Slot, device: Device, kernel: Kernel) -> Iterator[Slot]:
            peer = slot._replace(device=device, kernel=kernel, added=None)
            arithmetic = _arithmetic(slot if is_library(kernel) else peer)
            if serves(kernel, slot) and (peer, arithmetic) not in present:
                present.add((peer, arithmetic))
                yield peer._replace(added=arithmetic)

        result: list[Slot] = []
        on_host: list[Slot] = []
        for slot in slots:
            if vendor := self.vendor(slot):
                result += added(slot, slot.device, vendor)
            result.append(slot)
            if host and _arithmetic(slot) == (named(slot.op).out_dtype(slot.dtype), "full"):
                for name in HOST_BASES:
                    on_host += added(slot, host, catalog.bundled(name)[0])
        return limited(iter(result + on_host))

    def backends_of(self, kernel: Kernel) -> Sequence[str]:
        if not kernel.backends and self.devices_named:
            return [device.backend for device in self.devices]
        is_absent = all(device.backend != kernel.guessed_backend for device in self.devices)
        falls_back = is_absent and kernel.is_portable
        return kernel.backends or [HOST.name if falls_back else kernel.guessed_backend]

    def ops_of(self, kernels: Sequence[Kernel]) -> Sequence[str]:
        return self.ops or list(dict.fromkeys(_own_op(kernel) for kernel in kernels))

    def dtypes_of(self, kernel: Kernel, operation: Operation) -> list[str]:
        served = kernel.dtypes or self.dtypes or [operation.default_dtype]
        return [d for d in self.dtypes or DTYPES if d in served and d in operation.dtypes]

    def check_dtypes(self, ops: Collection[str]) -> None:
        """Refuses a type that none of the run's operations takes."""
        for dtype in self.dtypes if ops else ():
            if not any(dtype in named(op).dtypes for op in ops):
                raise named(min(ops)).refusal_of(dtype)

    def _open_dtypes(self, operation: Operation) -> list[str]:
        asked = self.dtypes or (OPEN_DTYPES if "float32" in operation.dtypes else DTYPES)
        return [dtype for dtype in asked if dtype in operation.dtypes]

    def _groups(self, kernels: Sequence[Kernel]) -> Iterator[_Group]:
        for device, op in product(self.devices, self.ops_of(kernels)):
            here = [
                kernel.on(device)
                for kernel in kernels
                if device.backend in self.backends_of(kernel)
                and (serves_op(kernel, op) if self.ops else _own_op(kernel) == op)
            ]
            shapes = self._share(device, op) if here else ()
            layouts = {given for _, given in shapes}
            forms = {given: self._forms(here, op, given) for given in layouts}
            yield _Group(device, op, shapes, forms)
            for kernel in here if shapes and not self.shapes else ():
                if shape := _only_shape(kernel, named(op)):
                    yield _Group(device, op, [(shape, "")], {"": self._forms([kernel], op, "")})

    def _forms(self, kernels: Sequence[Kernel], op: str, given: str) -> list[_Form]:
        forms = [
            (layout, dtype, kernel)
            for kernel in kernels
            for dtype in self.dtypes_of(kernel, named(op))
            for layout in self.layouts_of(kernel, op, given)
        ]
        return sorted(forms, key=lambda form: (form[0], DTYPES.index(form[1])))

    def shapes_for(self, device: Device, op: str) -> Sequence[tuple[AnyShape, str]]:
        if self.shapes:
            return self.shapes.given(op)
        large = device.is_gpu or self.large_on_host
        return [(shape, "") for shape in default_shapes(named(op), large)]

    def layouts_of(self, kernel: Kernel, op: str, given: str) -> list[str]:
        asked = [given] if given else list(self.layouts)
        if len(named(op).layouts) == 1:
            asked = list(named(op).layouts)
        if serves_layout(kernel, "nn"):
            asked = asked or ["nn"]
        elif asked:  # Column-major throughout is what BLAS calls "nn".
            asked = [COLUMN_MAJOR if layout == "nn" else layout for layout in asked]
        return [
            name for name in dict.fromkeys(asked or kernel.layouts) if serves_layout(kernel, name)
        ]

    def _share(self, device: Device, op: str) -> Sequence[tuple[AnyShape, str]]:
        """Identical cards have the same case ids, so they take the shapes in turns."""
        kind = (device.backend, device.model)
        twins = [other for other in self.devices if (other.backend, other.model) == kind]
        shapes = self.shapes_for(device, op)
        if len(twins) == 1:
            return shapes
        distinct = list(dict.fromkeys(shape for shape, _ in shapes))
        ours = set(distinct[twins.index(device) :: len(twins)])
        return [(shape, given) for shape, given in shapes if shape in ours]


def check_serves(case: Case) -> None:
    """Raises CannotRun if the kernel's header rules out this device or this shape."""
    kernel, device = case.kernel, case.device
    if kernel.arch and not any(suits(wanted, device.arch) for wanted in kernel.arch):
        found = device.arch or "not one of them"
        raise CannotRun(f"{kernel} needs {' or '.join(kernel.arch)}, and {device} is {found}")
    sizes = names(kernel, case.problem)
    for condition in kernel.requires:
        if not evaluate(condition, sizes):
            raise CannotRun(f"{kernel} requires {condition}")


def is_served(case: Case) -> bool:
    try:
        check_serves(case)
    except (CannotRun, BadInput):
        return False
    return True


def serves_layout(kernel: Kernel, layout: str) -> bool:
    """A Python kernel gets views, so it serves any layout unless it says otherwise."""
    return layout in kernel.layouts if kernel.layouts else kernel.kind == "python" or layout == "nn"


def serves_op(kernel: Kernel, op: str) -> bool:
    if _only_stands_in(kernel):
        return str(named(op).stand_in) in kernel.ops
    return op in kernel.ops if kernel.ops else op == DEFAULT_OP or not kernel.bundled


def is_library(kernel: Kernel) -> bool:
    """Whether it is a platform's own vendor, which takes on the precision of any case."""
    is_listed = any(kernel.name in row.vendors for row in PLATFORMS.values())
    return (kernel.bundled and is_listed) or _only_stands_in(kernel)


def vendors_case(case: Case, vendor: Kernel) -> Case:
    """The case for a vendor that is no library, and so computes as its own header says."""
    problem = case.problem
    out_dtype = vendor.out_dtype or problem.operation.out_dtype(problem.dtype)
    problem = replace(problem, out_dtype=out_dtype, precision=vendor.precision)
    return replace(case, kernel=vendor, problem=problem, is_vendor=True)


@cache
def _library(backend: str, op: str, dtype: str) -> Kernel | None:
    stand_in = named(op).stand_in
    offered = [f"{backend}/{stand_in}"] if stand_in else PLATFORMS[backend].vendors
    present = filter(catalog.bundled_files().__contains__, offered)  # An old commit has fewer.
    able = [k for name in present for k in catalog.bundled(name) if serves_op(k, op)]
    return min(able, key=lambda kernel: dtype not in kernel.dtypes, default=None)


def serves(peer: Kernel, slot: Slot) -> bool:
    """A Python kernel that names no type takes those of the kernels that it stands beside."""
    has_dtype = slot.dtype in (peer.dtypes or [slot.dtype])
    return has_dtype and serves_op(peer, slot.op) and serves_layout(peer, slot.layout)


def _only_shape(kernel: Kernel, operation: Operation) -> AnyShape | None:
    """Of a kernel whose `requires` has a number for every size."""
    terms = (term for line in kernel.requires for term in re.split(r"\band\b|&&", line))
    sizes = {found[1]: found[2] for term in terms if (found := _EQUALS.fullmatch(term.lower()))}
    is_fixed = not kernel.bundled and sizes.keys() >= {*operation.sizes}
    return operation.shape([int(sizes[name]) for name in operation.sizes]) if is_fixed else None


def _like(shape: AnyShape, op: str) -> AnyShape:
    if own := named(op).like(shape):
        return own
    raise BadInput(f"{op} takes {named(op).form}, and the test has {shape}. Add it to --gpu-op.")


def _seated(dtype: str, wanted: Sequence[str], opened: Sequence[str]) -> str:
    """The wanted types for which no slot was opened take those that are not wanted, in order."""
    spare, unopened = (
        [d for d in a if d not in b] for a, b in ((opened, wanted), (wanted, opened))
    )
    return dict(zip(spare, unopened, strict=False)).get(dtype, dtype)


def _only_stands_in(kernel: Kernel) -> bool:
    return kernel.bundled and bool(kernel.ops) and kernel.ops[0] not in op_names()


def _own_op(kernel: Kernel) -> str:
    if _only_stands_in(kernel):
        return next(op for op in (*OPS, *op_names()) if serves_op(kernel, op))
    return (*kernel.ops, DEFAULT_OP)[0]


def _arithmetic(slot: Slot) -> tuple[str, str]:
    assert slot.kernel
    out_dtype = slot.kernel.out_dtype or named(slot.op).out_dtype(slot.dtype)
    return slot.added or (out_dtype, slot.kernel.precision)


def limited(slots: Iterator[Slot]) -> list[Slot]:
    found = list(islice(slots, MAX_CASES + 1))
    _check_limit(len(found))
    return list(dict.fromkeys(found))


def _check_limit(cases: int) -> None:
    if cases > MAX_CASES:
        raise BadInput(f"this run has more than the limit of {MAX_CASES:,} cases.")
