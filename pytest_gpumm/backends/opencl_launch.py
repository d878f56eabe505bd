"""Compiled OpenCL kernels as callables. Python launchers build on `function` and `workspace`."""

import ctypes
import hashlib
import operator
import re
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pyopencl as cl

from ..catalog.source import local_files
from ..compilers.process import include_options, located_source
from ..deadline import phase
from ..errors import CompileError, LaunchError

_workspaces: dict[cl.CommandQueue, cl.Buffer] = {}


class Function:
    """One kernel, bound to a queue."""

    def __init__(self, queue: cl.CommandQueue, program: cl.Program, entry: str) -> None:
        self.queue, self._on_cpu = queue, is_cpu(queue.device)
        self.kernel = cl.Kernel(program, entry)
        info = cl.kernel_work_group_info
        self.static_shared: int = self.kernel.get_work_group_info(info.LOCAL_MEM_SIZE, queue.device)
        # That of `reqd_work_group_size`, or zeros.
        self.required_block = tuple(
            self.kernel.get_work_group_info(info.COMPILE_WORK_GROUP_SIZE, queue.device)
        )

    def __call__(self, grid: Sequence[int], block: Sequence[int], *arguments: Any) -> None:
        """`grid` counts work groups, as in CUDA. Scalars are passed as NumPy values."""
        if self._on_cpu:
            self.with_event(grid, block, *arguments)
            return
        # PyOpenCL asks for an event on every launch, and a GPU spends microseconds stamping it.
        # The vendor's launches have none, so ours must not either.
        everyone, group = self._prepare(grid, block, arguments)
        sizes = ctypes.c_size_t * len(group)
        queue, kernel = ctypes.c_void_p(self.queue.int_ptr), ctypes.c_void_p(self.kernel.int_ptr)
        status = loader().clEnqueueNDRangeKernel(
            queue, kernel, len(group), None, sizes(*everyone), sizes(*group), 0, None, None
        )
        if status:
            raise LaunchError(f"OpenCL's error {status}, with a block of {group}")

    def with_event(self, grid: Sequence[int], block: Sequence[int], *arguments: Any) -> cl.Event:
        everyone, group = self._prepare(grid, block, arguments)
        try:
            return cl.enqueue_nd_range_kernel(self.queue, self.kernel, everyone, group)
        except cl.LogicError as error:
            raise LaunchError(f"{error}, with a block of {group}") from None

    def _prepare(
        self, grid: Sequence[int], block: Sequence[int], arguments: Sequence[Any]
    ) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Sets the arguments, and gives the global and the local size."""
        for index, argument in enumerate(arguments):
            self.kernel.set_arg(index, argument)
        rank = max(len(grid), len(block))
        groups, group = ((*sizes, 1, 1)[:rank] for sizes in (grid, block))
        return tuple(map(operator.mul, groups, group)), group


def is_cpu(device: cl.Device) -> bool:
    return bool(device.type & cl.device_type.CPU)


@cache
def loader() -> ctypes.CDLL:
    """The OpenCL library that PyOpenCL is linked to, for what PyOpenCL does not offer."""
    return ctypes.CDLL(cl._cl.__file__)


@cache
def function(queue: cl.CommandQueue, path: Path, entry: str, *options: str) -> Function:
    """The kernel `entry` of a source file, compiled once."""
    try:
        return Function(queue, _build(queue.context, path, options), entry)
    except cl.LogicError as error:
        raise CompileError(f"{path} has no kernel {entry} ({error})") from None


def workspace(queue: cl.CommandQueue, nbytes: int) -> cl.Buffer:
    """Scratch memory that calls on one queue share, so that only the first one allocates."""
    if queue not in _workspaces or _workspaces[queue].size < nbytes:
        _workspaces[queue] = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, max(nbytes, 1))
    return _workspaces[queue]


def release_workspaces() -> None:
    _workspaces.clear()


@cache
def _build(context: cl.Context, path: Path, options: tuple[str, ...]) -> cl.Program:
    # Drivers key their caches on the source alone, and would miss a change to a header.
    contents = b"".join(file.read_bytes() for file in local_files(path, options))
    source = f"{located_source(path)}// {hashlib.sha256(contents).hexdigest()}\n"
    try:
        with phase(f"compiling {path.name}"), warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            return cl.Program(context, source).build(include_options(path, options))
    except cl.Error as error:
        raise CompileError(_compiler_messages(str(error), path)) from None


def _compiler_messages(text: str, path: Path) -> str:
    """PyOpenCL wraps the log in lines about itself."""
    # NVIDIA's compiler ignores our #line, and counts it as a line.
    text = re.sub(r"<kernel>:(\d+)", lambda found: f"{path}:{int(found[1]) - 1}", text)
    wrapping = re.compile(
        r"clBuildProgram failed|Build on <|\(options: |\(source saved as|Device .* failed"
        r"|.*<unknown>:0:0"
    )
    lines = [line for line in text.splitlines() if line.strip() and not wrapping.match(line)]
    return "\n".join(lines) or text
