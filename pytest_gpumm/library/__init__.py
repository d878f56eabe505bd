"""Kernels as plain functions on device arrays, for profilers and for use."""

import os
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from .. import operations
from ..arrays import caller_of
from ..arrays.form import ArrayForm
from ..arrays.native import Caller
from ..backends.base import Array
from ..errors import BadInput, CannotRun
from ..measure.python import pack_weights, weights_of
from ..model import DEFAULT_OP, Kernel
from ..operations import Operation
from ..sources.kernels import find_kernels
from ..sources.operation_file import op_name
from .packed import PackedWeights
from .route import Calls, Route

MOST_ROUTES = 4096


def load(name: str | os.PathLike[str], op: str | Operation | None = None) -> "Function":
    """The kernel as a function of its operation's inputs, such as `f(a, b, out=None)`.

    `name` is what --gpu-kernel takes, and `op` what --gpu-op takes. The function takes the back
    end's arrays or PyTorch's tensors, queues its work on their current stream or their queue, and
    returns `out`. It runs in this process, and nothing checks its result.
    """
    asked = op_name(op, Path.cwd()) if op else ""
    kernel, *others = find_kernels(os.fspath(name), [Path.cwd()], Path.cwd(), asked or DEFAULT_OP)
    if others:
        raise BadInput(f"{name} stands for several kernels. Name one, such as {kernel.name!r}.")
    if kernel.arrays == "jax":  # To run it, the harness takes over JAX's devices and stream.
        raise BadInput(f"{kernel} takes JAX's arrays. Import its function, and call that.")
    if asked and asked not in (served := kernel.ops or [DEFAULT_OP if kernel.bundled else asked]):
        raise BadInput(f"{kernel} does {', '.join(served)}, not {asked}.")
    return Function(kernel, operations.named(asked or (*kernel.ops, DEFAULT_OP)[0]))


class Function:
    """What follows from the arrays' shapes is worked out once, and so is each set of addresses."""

    def __init__(self, kernel: Kernel, operation: Operation) -> None:
        self.__name__ = self.__qualname__ = kernel.name
        self._kernel, self._operation = kernel, operation
        self._inputs = len(operation.inputs)
        self._weights = weights_of(operation)
        self._route = lru_cache(MOST_ROUTES)(self._find_route)
        self._caller: Callable[[type], Caller] = lru_cache(MOST_ROUTES)(partial(caller_of, kernel))
        self._calls: Calls = {}

    def __repr__(self) -> str:
        return f"<{self._kernel} as {self._operation}>"

    def __call__(self, *arrays: Array, out: Array = None) -> Array:
        if out is not None:
            arrays += (out,)
        elif arrays and arrays[-1] is None:
            arrays = arrays[:-1]
        if not arrays or not 0 <= len(arrays) - self._inputs <= 1:
            raise TypeError(f"{self._kernel} takes ({', '.join(self._operation.inputs)}[, out])")
        caller = self._caller(type(arrays[0]))
        calls, addresses, marks = self._calls, [], []
        mark: tuple[Any, ...]
        for array in arrays:
            if type(array) is PackedWeights:
                calls, address, mark = array.calls, 0, array.form
            else:
                address, mark = caller.identify(array)
            addresses.append(address)
            marks.append(mark)
        try:
            return self._route(caller, *marks)(arrays, addresses, calls)
        except CannotRun as reason:
            raise ValueError(str(reason)) from None

    def pack(self, *weights: Array, **named: Array) -> Any:
        """What to pass in place of the first weights, so that they are not packed on every call."""
        given = dict(zip(self._weights, weights, strict=False)) | named
        is_known = len(given) == len(weights) + len(named) and given.keys() <= {*self._weights}
        if not is_known or not self._weights or self._weights[0] not in given:
            raise TypeError(f"pack takes the weights of {self._operation}: {self._weights}")
        first = given[self._weights[0]]
        if not self._kernel.pack_for(self._operation.name):
            return first
        caller = self._caller(type(first))
        forms, views = {}, {}
        for name, array in given.items():
            address, mark = caller.identify(array)
            forms[name] = form = caller.form(mark)
            if not any(map(form.is_contiguous, (False, True))):
                raise ValueError(f"pack takes contiguous arrays, and {name} is not")
            views[name] = form.view(address, owner=array)
        form = forms[self._weights[0]]
        pack = partial(pack_weights, form.backend, self._kernel, self._operation, views)
        value = form.backend.run_on(caller.stream(form.backend), pack)
        return PackedWeights(value, form._replace(packed_by=(self._kernel, self._operation.name)))

    def _find_route(self, caller: Caller, *marks: Any) -> Route:
        forms = [mark if isinstance(mark, ArrayForm) else caller.form(mark) for mark in marks]
        # PyTorch's scales for a whole tensor often have no axis.
        forms = [form if form.shape else form._replace(shape=(1,), strides=(0,)) for form in forms]
        named = dict(zip(self._operation.operands, forms, strict=False))
        return Route(self._kernel, self._operation, caller, named)
