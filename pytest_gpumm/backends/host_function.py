"""Calling a C or C++ function, which computes or launches for itself."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .base import Call, Launch, Program


def host_program(function: Any, compiler: str, after: Callable[[], None] | None = None) -> Program:
    """`function` is from ctypes. `after` follows each call, to ask whether it went well."""
    function.restype = None

    def bind(launch: Launch) -> Call:
        arguments = [as_ctypes(argument) for argument in launch.arguments]

        def call() -> None:
            function(*arguments)
            if after:
                after()

        return call

    return Program(bind, facts=lambda: {"compiler": compiler})


def as_ctypes(value: np.generic | np.ndarray) -> Any:
    dtype: Any = np.uint16 if value.itemsize == 2 else value.dtype  # ctypes has no half.
    return np.ctypeslib.as_ctypes_type(dtype).from_buffer_copy(value.tobytes())
