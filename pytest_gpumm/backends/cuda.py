"""NVIDIA GPUs through CuPy.

Work goes to the legacy default stream. That is where CuPy, PyTorch and `<<<...>>>` launch unless
told otherwise, and every blocking stream is ordered with it.
"""

import ctypes
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import cupy
import numpy as np
from cupy.cuda import driver, runtime

from ..compilers import nvcc, nvrtc
from ..compilers.binary import Binary
from ..compilers.cuda import compile_kernel, prelude
from ..compilers.fallback import Unit, whole_or_part
from ..errors import CannotRun, NoRoom
from ..model import Device, Kernel, Problem
from ..platforms import target
from . import cuda_launch, cuda_peaks, cuda_streams, nvml, triton_watch
from .base import (
    HOLD_SECONDS,
    Array,
    Backend,
    Call,
    Launch,
    Limits,
    Peaks,
    Program,
    Span,
    View,
    check_type,
    swapped,
)
from .cuda_launch import Function
from .held_stream import END, START, HeldStream
from .host_function import library_program

GAP_CALLS, GAP_TRIES = 64, 9


class Cuda(HeldStream):
    xp = cupy

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        try:
            cupy.cuda.Device(device.index).use()
            self._events = cupy.cuda.Event(), cupy.cuda.Event()
        except runtime.CUDARuntimeError as error:
            if device.is_exclusive and "Unavailable" in str(error):
                raise NoRoom(
                    f"{device} is in exclusive mode, and another process has it. Start CUDA's "
                    "MPS, or set the card's compute mode to default"
                ) from None
            raise
        self._attributes = cupy.cuda.Device().attributes

    @staticmethod
    def discover() -> list[Device]:
        try:
            return [_describe(index) for index in range(runtime.getDeviceCount())]
        except runtime.CUDARuntimeError as error:
            name = str(error).split(":")[0]
            raise CannotRun(f"no NVIDIA GPU with a driver that suits CuPy ({name})") from None

    @classmethod
    def of(cls, array: Array) -> Backend:
        check_type(array, cupy.ndarray)
        return _opened(array.data.device_id)

    @classmethod
    def opened(cls, index: int) -> Backend:
        return _opened(index)

    def address(self, array: cupy.ndarray) -> int:
        return array.data.ptr

    def span_at(self, address: int, nbytes: int, owner: object) -> Span:
        memory = cupy.cuda.UnownedMemory(address, nbytes, owner, self.device.index)
        return Span(cupy.ndarray(nbytes, np.uint8, cupy.cuda.MemoryPointer(memory, 0)), 0, nbytes)

    def run_on(self, stream: int, call: Call) -> Any:
        _check_current(self.device.index)
        return cuda_streams.run_on(stream, call)

    def is_ready_for(self, stream: int) -> bool:
        _check_current(self.device.index)
        # The driver needs a context, and a new thread has none.
        runtime.setDevice(self.device.index)
        return not cuda_streams.is_capturing(stream)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype, transposed: bool) -> cupy.ndarray:
        stored = cupy.empty(swapped(shape, transposed), dtype)
        return stored.swapaxes(-1, -2) if transposed else stored

    def stream(self) -> int:
        return cupy.cuda.get_current_stream().ptr

    def move_to(self, stream: int) -> None:
        self.synchronize()
        # Not `use`, which any later `with` of a stream undoes, and CuPy's `get` has one.
        cuda_streams.stream_of(stream).__enter__()

    def allocate(self, nbytes: int) -> cupy.ndarray:
        # Not from the pool, whose rounding would hide a stray access from compute-sanitizer.
        try:
            memory = cupy.cuda.Memory(nbytes)
        except runtime.CUDARuntimeError as error:
            raise MemoryError(str(error)) from None
        return cupy.ndarray(nbytes, np.uint8, cupy.cuda.MemoryPointer(memory, 0))

    def upload(self, span: Span, host: np.ndarray) -> None:
        _address(span).copy_from_host_async(host.ctypes.data, span.nbytes)
        cupy.cuda.get_current_stream().synchronize()

    def download(self, span: Span, host: np.ndarray) -> None:
        _address(span).copy_to_host_async(host.ctypes.data, span.nbytes)
        cupy.cuda.get_current_stream().synchronize()

    def write(self, span: Span, data: Array) -> None:
        if isinstance(data, cupy.ndarray):
            _address(span).copy_from_device_async(data.data, span.nbytes)
        else:
            self.upload(span, data)

    def read(self, span: Span, xp: ModuleType) -> Array:
        return _bytes(span) if xp is cupy else super().read(span, xp)

    def copy(self, target: Span, source: Span) -> None:
        _address(target).copy_from_device_async(_address(source), source.nbytes)

    def pointer(self, span: Span) -> np.uint64:
        return np.uint64(_address(span).ptr)

    def array(self, view: View) -> cupy.ndarray:
        return cupy.ndarray(view.shape, view.dtype, _address(view.span), view.strides)

    def dlpack(self, span: Span) -> Array:
        return _bytes(span)

    @classmethod
    def build(cls, device: Device, kernel: Kernel, options: Sequence[str]) -> Binary:
        unit, arch = _unit(kernel, options), target(kernel.arch, device.arch)
        if kernel.kind != "host":
            return compile_kernel(unit, arch)
        return whole_or_part(unit, _library_builder(unit, arch), prelude=prelude)

    def compile(self, kernel: Kernel, options: Sequence[str]) -> Program:
        unit, arch = _unit(kernel, options), target(kernel.arch, self.device.arch)
        if kernel.kind == "host":
            ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)  # For cuTensorMapEncodeTiled, for one.
            build = _library_builder(unit, arch)
            return whole_or_part(unit, lambda text: library_program(build(text)), prelude=prelude)
        function = Function(compile_kernel(unit, arch))

        def bind(launch: Launch) -> Call:
            grid, block, shared, arguments = launch
            return lambda: function(grid, block, *arguments, shared=shared)

        limits = Limits(
            function.max_threads,
            [self._attributes[f"MaxBlockDim{axis}"] for axis in "XYZ"],
            [self._attributes[f"MaxGridDim{axis}"] for axis in "XYZ"],
            self._attributes["MaxSharedMemoryPerBlockOptin"] - function.static_shared,
        )
        return Program(bind, limits, lambda: self._facts([function]))

    def synchronize(self) -> None:
        runtime.deviceSynchronize()

    def flush_cache(self) -> None:
        self._evictor.data.memset_async(0, self._evictor.nbytes)

    def cache_bytes(self) -> int:
        return self._attributes["L2CacheSize"]

    def space(self) -> None:
        self._spacer()
        # Straight after a kernel, one that may start early would be spared the launch gap.
        self._fence.data.memset_async(0, self._fence.nbytes)

    def launch_gap(self) -> float:
        return self._launch_gap

    def peaks(self, problem: Problem, megahertz: int) -> Peaks | None:
        arithmetic = problem.dtype, problem.precision
        return cuda_peaks.peaks(self.device.arch, self._attributes, megahertz, *arithmetic)

    def free_memory(self) -> int:
        return runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()

    def release_memory(self) -> None:
        cupy.get_default_memory_pool().free_all_blocks()

    @contextmanager
    def watch(self) -> Iterator[dict[str, Any]]:
        facts: dict[str, Any] = {}
        cuda_launch.used.clear()
        with triton_watch.watching() as launches:
            yield facts
        facts.update(self._facts([*cuda_launch.used, *launches.values()]))
        if launches:
            facts["configuration"] = "; ".join(one.configuration for one in launches.values())

    def _facts(self, functions: Collection[Function | triton_watch.Launched]) -> dict[str, Any]:
        """Of several launches the largest figures, and the occupancy of the one with most."""
        if not functions:
            return {}
        main = max(functions, key=lambda function: (function.registers, function.shared))
        return {
            "registers": main.registers,
            "spills": max(function.spills for function in functions),
            "shared_memory": max(function.shared for function in functions),
            "compiler": max(function.compiler for function in functions),
            **(self._occupancy(main.handle, main.geometry) if main.geometry else {}),
        }

    def _occupancy(self, handle: int, geometry: cuda_launch.Geometry) -> dict[str, float]:
        blocks, threads = math.prod(geometry.grid), math.prod(geometry.block)
        resident = driver.occupancyMaxActiveBlocksPerMultiprocessor(
            handle, threads, geometry.shared
        )
        warp, most = self._attributes["WarpSize"], self._attributes["MaxThreadsPerMultiProcessor"]
        return {
            "occupancy": round(resident * math.ceil(threads / warp) * warp / most, 4),
            "waves": blocks / max(1, resident * self._attributes["MultiProcessorCount"]),
        }

    def _spinner(self) -> tuple[Array, Call]:
        arguments = np.uint64(self._flags.ctypes.data), np.uint64(HOLD_SECONDS * 1e9)
        return self._flags, partial(_own_kernel("hold", self.device), (1,), (1,), *arguments)

    def _record(self, event: int) -> None:
        if event == START:  # The work may make another stream the current one.
            self._timed = cupy.cuda.get_current_stream()
        self._events[event].record(self._timed)

    def _elapsed(self) -> float:
        self._events[END].synchronize()
        return cupy.cuda.get_elapsed_time(*self._events) / 1e3

    def _differ(self, launch: Launch) -> None:
        _own_kernel("differ", self.device)(launch.grid, launch.block, *launch.arguments)

    @cached_property
    def _flags(self) -> np.ndarray:
        return np.frombuffer(cupy.cuda.alloc_pinned_memory(8), np.int32, 2)

    @cached_property
    def _spacer(self) -> Call:
        return partial(_own_kernel("spacer", self.device), (1,), (1,), self.allocate(4))

    @cached_property
    def _fence(self) -> cupy.ndarray:
        return self.allocate(4)

    @cached_property
    def _launch_gap(self) -> float:
        """The smallest kernel's time between spacers, less its time in a graph."""

        def least(work: Call, calls: int) -> float:
            def repeat() -> None:
                for _ in range(calls):
                    work()

            times = (self.time(repeat, work, hold=True) for _ in range(GAP_TRIES))
            return min(filter(None, times), default=math.nan)

        def spaced() -> None:
            self._spacer()
            self.space()

        def in_a_graph(calls: int) -> float:
            with cuda_streams.Using(stream := cupy.cuda.Stream(non_blocking=True)):
                stream.begin_capture()
                for _ in range(calls):
                    self._spacer()
                graph = stream.end_capture()
            graph.launch()  # The first launch uploads it.
            return least(graph.launch, 1)

        self.space()
        on_a_stream = least(spaced, GAP_CALLS) - least(self.space, GAP_CALLS)
        gap = (on_a_stream - in_a_graph(2 * GAP_CALLS) + in_a_graph(GAP_CALLS)) / GAP_CALLS
        return gap if gap > 0 else 0.0

    @cached_property
    def _evictor(self) -> cupy.ndarray:
        return self.allocate(2 * self.cache_bytes())


def _unit(kernel: Kernel, options: Sequence[str]) -> Unit:
    """The line numbers are for compute-sanitizer and ncu, and change no code."""
    return Unit.of(kernel, ["-lineinfo", *options])


def _library_builder(unit: Unit, arch: str) -> Callable[[str], Binary]:
    return partial(nvcc.compile_library, unit.path, unit.entry, arch, unit.options)


@cache
def _own_kernel(name: str, device: Device) -> Function:
    return Function(nvrtc.compile_cubin(Path(__file__).with_name(f"{name}.cu"), name, device.arch))


@cache
def _opened(index: int) -> Cuda:
    _check_current(index)
    return Cuda(_describe(index))


def _check_current(index: int) -> None:
    if index != (current := runtime.getDevice()):
        raise ValueError(f"the array is on cuda:{index}, and cuda:{current} is current")


def _describe(index: int) -> Device:
    card, uid = runtime.getDeviceProperties(index), nvml.uid_of(_uuid(index))
    return Device(
        "cuda",
        index,
        card["name"].decode(),
        is_gpu=True,
        memory=card["totalGlobalMem"],
        uid=uid,
        is_exclusive=nvml.is_exclusive(uid),
        arch=f"sm_{card['major']}{card['minor']}",
        driver=nvml.driver_version() or str(runtime.driverGetVersion()),
    )


def _uuid(index: int) -> bytes:
    """From the driver, since CuPy reads the 16 bytes as text and stops at a zero."""
    raw = ctypes.create_string_buffer(16)
    ctypes.CDLL("libcuda.so.1").cuDeviceGetUuid_v2(raw, index)
    return raw.raw


def _address(span: Span) -> cupy.cuda.MemoryPointer:
    return span.buffer.data + span.offset


def _bytes(span: Span) -> cupy.ndarray:
    return span.buffer[span.offset : span.offset + span.nbytes]
