"""Calling a kernel on a caller's arrays of one set of shapes, strides and types."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from ..arrays.form import ArrayForm
from ..arrays.native import Caller
from ..backends.base import Array, Backend, Call, Replay
from ..expressions import evaluate, names
from ..measure.compiled import Compiler, load_compiled
from ..measure.loaded import Loaded
from ..measure.python import Packed, load_python
from ..measure.tracing import Tracer
from ..model import DEFAULT_OP, WORKSPACE, Case, Kernel, KernelLaunch, Problem
from ..operations import Operation
from ..plan.cases import check_serves
from ..plan.launch_search import search
from .fitting import Forms, extent, problem_of, with_gaps

Calls = dict[
    Hashable, Callable[..., Any]
]  # By route, stream and addresses. A Replay has no stream.
MOST_CALLS = 4096

_launches: dict[object, KernelLaunch] = {}
_compiler = cache(Compiler)


class Route:
    def __init__(self, kernel: Kernel, operation: Operation, caller: Caller, forms: Forms) -> None:
        self._kernel, self._caller = kernel, caller
        self._backend = backend = _backend_of(kernel, operation, forms)
        problem = problem_of(kernel, operation, forms)
        self._out, self._has_replays = len(operation.inputs), False
        extent_of_out = extent(operation, operation.out, problem.shape._asdict())
        forms = {**forms}
        forms.setdefault(operation.out, _new(backend, extent_of_out, problem, operation.out))
        makers = {name: caller.maker(f, problem.is_transposed(name)) for name, f in forms.items()}
        self._new_out = makers[operation.out]
        self._is_empty = any(0 in form.shape for form in forms.values())
        if self._is_empty:
            if all(extent_of_out) and operation.name != DEFAULT_OP:
                raise ValueError(f"an input of this {operation} is empty, and its result is not")
            return

        self._problem, copied = with_gaps(kernel, problem, forms)
        check_serves(Case(kernel, backend.device, self._problem))
        gaps = dict(self._problem.padding)
        self._forms = {
            name: form.with_rows(problem.is_transposed(name), gaps.get(name, 0))
            for name, form in forms.items()
        }
        self._copies = [(index, makers[name]) for index, name in enumerate(forms) if name in copied]
        self._reads_out = kernel.takes_beta or kernel.adds_to_c
        is_packed = any(form.packed_by for form in forms.values())
        self._packs = kernel.pack_for(operation.name) and not is_packed
        self._new_workspace = None
        if kernel.workspace:
            nbytes = max(1, evaluate(kernel.workspace, names(kernel, self._problem)))
            self._forms[WORKSPACE] = ArrayForm(backend, (nbytes,), (1,), np.dtype("uint8"), True)
            self._new_workspace = caller.maker(self._forms[WORKSPACE], False)
        self._is_one_call = not (copied or self._reads_out or self._packs or kernel.workspace)
        self._on: Callable[..., Loaded] | None = None

    def __call__(self, arrays: Sequence[Array], addresses: list[Any], calls: Calls) -> Array:
        stream = self._caller.stream(self._backend)
        if self._has_replays and self._backend.is_ready_for(stream):
            if len(arrays) == self._out:
                arrays = (*arrays, self._new_out())
                addresses.append(self._caller.address(arrays[-1], self._backend))
            if replay := calls.get((self, *addresses)):
                replay(stream)
                return arrays[-1]
        return self._backend.run_on(stream, partial(self._run, [*arrays], addresses, calls, stream))

    def _run(self, arrays: list[Array], addresses: list[Any], calls: Calls, stream: int) -> Array:
        caller, is_given = self._caller, len(arrays) > self._out
        if not is_given:
            arrays.append(self._new_out())
            addresses.append(caller.address(arrays[-1], self._backend))
        out = arrays[self._out]
        if self._is_empty:
            caller.clear(out)
            return out
        if is_given and addresses.index(addresses[-1]) < self._out:
            raise ValueError("out must not be one of the inputs")
        if isinstance(out, np.ndarray) and not out.flags.writeable:
            raise ValueError("out is read-only")
        for index, new in self._copies:
            given, arrays[index] = arrays[index], new()
            addresses[index] = caller.address(arrays[index], self._backend)
            if index < self._out:
                caller.copy(arrays[index], given)
        if self._new_workspace:
            arrays.append(self._new_workspace())
            addresses.append(caller.address(arrays[-1], self._backend))
            caller.clear(arrays[-1])
        if self._reads_out:  # 0 times a stray NaN is NaN.
            caller.clear(arrays[self._out])

        if not (call := calls.get(key := (self, stream, *addresses))):
            if is_given:
                self._check_apart(addresses)
            call = self._bind(arrays, addresses, stream)
            if len(calls) >= MOST_CALLS:
                calls.clear()
            # A buffer, or weights that the call has packed, would stay allocated for as long.
            if isinstance(addresses[0], int) and not self._packs:
                calls[key] = call
        if isinstance(result := call(), Replay) and self._is_one_call:
            calls[self, *addresses], self._has_replays = result, True
        if arrays[self._out] is not out:
            caller.copy(out, arrays[self._out])
        return out

    def _bind(self, arrays: Sequence[Array], addresses: Sequence[Any], stream: int) -> Call:
        if stream:
            _check_follows_stream(self._kernel, self._caller)
        places = zip(self._forms.items(), arrays, addresses, strict=True)
        views = {
            name: Packed(array.value) if form.packed_by else form.view(address)
            for (name, form), array, address in places
        }
        loaded = (self._on or self._load)(views)
        self._on, call = loaded.on, loaded.bind(1, 0)

        def whole() -> Any:
            if loaded.pack:
                loaded.pack()
            loaded.collect(result := call())
            return result

        return whole

    def _check_apart(self, addresses: Sequence[Any]) -> None:
        """Buffers overlap only if they are the same, since their arrays have no offset."""
        out, at = [*self._forms.values()][self._out], addresses[self._out]
        for (name, form), address in zip(self._forms.items(), addresses[: self._out], strict=False):
            if isinstance(at, int) and not form.packed_by and form.overlaps(address, out, at):
                raise ValueError(f"out must not overlap {name}")

    def _load(self, views: Any) -> Loaded:
        backend, kernel, problem = self._backend, self._kernel, self._problem
        if kernel.kind == "python":
            return load_python(backend, kernel, problem, views)
        program = _compiler(backend)(kernel, problem.dtype)
        return load_compiled(backend, program, _launched(backend, kernel, problem), problem, views)


def _launched(backend: Backend, kernel: Kernel, problem: Problem) -> Kernel:
    """With its launch, which the first call of a kernel with no `grid` has to find."""
    if not kernel.clues:
        return kernel
    if (key := (backend, kernel, problem.dtype, problem.layout)) not in _launches:
        trace = partial(Tracer(backend), _compiler(backend)(kernel, problem.dtype))
        _launches[key] = search(
            Case(kernel, backend.device, problem), trace, [problem.layout]
        ).launch
    return replace(kernel, launch=_launches[key])


def _new(backend: Backend, shape: tuple[int, ...], problem: Problem, name: str) -> ArrayForm:
    form = ArrayForm(backend, shape, (), np.dtype(problem.dtype_of(name)), is_aligned=True)
    return form.with_rows(problem.is_transposed(name))


def _backend_of(kernel: Kernel, operation: Operation, forms: Forms) -> Backend:
    backend, *others = {form.backend for form in forms.values()}
    if others:
        raise ValueError("the arrays must share one device and queue")
    for name, form in forms.items():
        is_its_own = form.packed_by == (kernel, operation.name)
        if form.packed_by and not (is_its_own and operation.operands[name].weights):
            raise ValueError(f"{name} was packed for another kernel, operation or operand")
    return backend


def _check_follows_stream(kernel: Kernel, caller: Caller) -> None:
    """Work that goes to the default stream would race with the caller's."""
    if kernel.arrays not in ("", caller.library):
        raise ValueError(f"off the default stream, {kernel} needs arrays of {kernel.arrays}")
    if kernel.kind == "host" and all(argument.type != "stream" for argument in kernel.arguments):
        raise ValueError(f"{kernel} has no parameter for a stream, so call it on the default one")
