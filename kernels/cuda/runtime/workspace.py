"""Memory that the kernels of one call use, and nobody needs after it."""

from collections.abc import Callable

import cupy
from cuda.bindings import driver as cu

from pytest_gpumm.backends.cuda_streams import Using, is_capturing, stream_of

from .driver import check


def with_workspace(nbytes: int, stream: int, queue: Callable[[int], None]) -> None:
    """Call `queue` with an address that is its own for the work that it queues on the stream.

    CuPy's pool keeps a list of free blocks for each stream, so a block can go back while its
    kernels still run. But a graph runs them again at any later time, so it gets memory that the
    graph itself owns.
    """
    if not nbytes:
        queue(0)
    elif is_capturing(stream):
        address = check(cu.cuMemAllocAsync(nbytes, stream))
        queue(int(address))
        check(cu.cuMemFreeAsync(address, stream))
    else:
        memory = _allocate(nbytes, stream)
        queue(memory.ptr)


def _allocate(nbytes: int, stream: int) -> cupy.cuda.MemoryPointer:
    if stream == cupy.cuda.get_current_stream().ptr:
        return cupy.cuda.alloc(nbytes)
    with Using(stream_of(stream)):
        return cupy.cuda.alloc(nbytes)
