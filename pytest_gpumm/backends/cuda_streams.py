"""Working on a caller's stream, which may be being captured into a graph."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import cupy
from cupy.cuda import runtime

from .base import Call

# A graph uses its memory at every replay, and nothing tells us when the last has been.
_in_graphs: list[cupy.cuda.MemoryPointer] = []


class Using:
    """Like `with stream:`, which at its end forgets a stream that was made current by `use`."""

    def __init__(self, stream: cupy.cuda.Stream) -> None:
        self._stream = stream

    def __enter__(self) -> None:
        self._before = cupy.cuda.get_current_stream()
        self._stream.use()

    def __exit__(self, *_: object) -> None:
        self._before.use()


def is_capturing(stream: int) -> bool:
    """Whether the stream is being recorded into a CUDA graph. The null stream never is."""
    return bool(stream and runtime.streamIsCapturing(stream))


def run_on(stream: int, call: Call) -> Any:
    if stream != cupy.cuda.get_current_stream().ptr:
        with Using(stream_of(stream)):
            return run_on(stream, call)
    if is_capturing(stream):
        with _relaxed(), _keeping_allocations():
            return call()
    return call()


@lru_cache(256)
def stream_of(handle: int) -> cupy.cuda.Stream:
    return cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))


@contextmanager
def _relaxed() -> Iterator[None]:
    """Lets a first call allocate, and set a library up, which would otherwise end the capture."""
    exchange = ctypes.CDLL("libcuda.so.1").cuThreadExchangeStreamCaptureMode
    mode = ctypes.c_int(runtime.streamCaptureModeRelaxed)
    exchange(ctypes.byref(mode))
    try:
        yield
    finally:
        exchange(ctypes.byref(mode))


def _keeping_allocations() -> Any:
    """CuPy's pool would hand a kernel's temporaries to the caller's next arrays."""
    allocate = cupy.cuda.get_allocator()

    def keep(nbytes: int) -> cupy.cuda.MemoryPointer:
        _in_graphs.append(memory := allocate(nbytes))
        return memory

    return cupy.cuda.using_allocator(keep)
