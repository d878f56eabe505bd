"""Compiled OpenCL kernels as callables. Python launchers build on `function` and `workspace`."""

import hashlib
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
from ..errors import CompileError

_workspaces: dict[cl.CommandQueue, cl.Buffer] = {}


class Function:
    """One kernel, bound to a queue."""

    def __init__(self, queue: cl.CommandQueue, program: cl.Program, entry: str) -> None:
        self.queue = queue
        self.kernel = cl.Kernel(program, entry)
        info = cl.kernel_work_group_info
        self.max_threads: int = self.kernel.get_work_group_info(info.WORK_GROUP_SIZE, queue.device)
        self.static_shared: int = self.kernel.get_work_group_info(info.LOCAL_MEM_SIZE, queue.device)

    def __call__(self, grid: Sequence[int], block: Sequence[int], *arguments: Any) -> cl.Event:
        """`grid` counts work groups, as in CUDA. Scalars are passed as NumPy values."""
        rank = max(len(grid), len(block))
        groups, items = ((*sizes, 1, 1)[:rank] for sizes in (grid, block))
        for index, argument in enumerate(arguments):
            self.kernel.set_arg(index, argument)
        return cl.enqueue_nd_range_kernel(self.queue, self.kernel, groups, items, g_times_l=True)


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
    )
    lines = [line for line in text.splitlines() if line.strip() and not wrapping.match(line)]
    return "\n".join(lines) or text
