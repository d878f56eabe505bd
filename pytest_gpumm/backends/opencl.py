"""OpenCL devices through PyOpenCL: GPUs of any make, and the CPU through PoCL."""

import ctypes
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import psutil
import pyopencl as cl
from pyopencl import array as cl_array
from pyopencl.tools import ImmediateAllocator

from ..compilers.fallback import Unit, whole_or_part
from ..errors import CannotRun, LaunchError
from ..model import Device, Kernel, Problem
from ..phases import phase
from ..platforms import PLATFORMS
from . import backend_class, nvml, opencl_launch
from .base import (
    HOLD_SECONDS,
    LARGE_CACHE,
    Array,
    Backend,
    Call,
    Hold,
    Launch,
    Limits,
    Peaks,
    Program,
    Span,
    View,
    check_type,
)
from .host_caches import last_cache_bytes
from .opencl_launch import is_cpu

CL_DEVICE_UUID_KHR = 0x106A
DELAY_SECONDS = 2e-3
STAGING_BYTES = 16 << 20
AMD_QUERIES = "cl_amd_device_attribute_query"
EXTENSIONS = {"float64": "cl_khr_fp64"}


class OpenCL(Backend):
    timer = "markers on a held queue"

    def __init__(self, device: Device, queue: cl.CommandQueue | None = None) -> None:
        super().__init__(device)
        self._twin: Backend | None = None
        if queue is None:
            context = cl.Context([list(_devices().values())[device.index]])
            profiling = cl.command_queue_properties.PROFILING_ENABLE
            queue = cl.CommandQueue(context, properties=profiling)
            self._twin = _twin_of(device)
            self.xp = self._twin.xp if self._twin else np
        self.queue, self._context, self._device = queue, queue.context, queue.device

    @staticmethod
    def discover() -> list[Device]:
        if not (found := _devices()):
            raise CannotRun(f"no OpenCL driver: {PLATFORMS['opencl'].install}")
        if list(found) == ["cpu"]:
            _try_compiler(found["cpu"])
        return [_describe(device, index, uid) for index, (uid, device) in enumerate(found.items())]

    @classmethod
    def of(cls, array: Array) -> Backend:
        check_type(array, cl_array.Array)
        if array.queue is None:
            raise ValueError("an array must have a queue")
        if array.offset:
            raise ValueError(
                f"an array must start where its buffer starts, and the one of shape {array.shape} "
                f"starts {array.offset} bytes in. Pass a copy"
            )
        return _opened(array.queue)

    def address(self, array: cl_array.Array) -> object:
        return array.base_data

    def require(self, dtype: str) -> None:
        if dtype in EXTENSIONS and EXTENSIONS[dtype] not in self._device.extensions:
            raise CannotRun(f"{self.device.model} has no {EXTENSIONS[dtype]}")

    def allocate(self, nbytes: int) -> cl.Buffer:
        if nbytes > (largest := self._device.max_mem_alloc_size):
            raise MemoryError(f"a buffer can have {largest:,} bytes, and one needs {nbytes:,}")
        with _python_memory_error():  # A plain buffer would get its memory only when it is used.
            return ImmediateAllocator(self.queue)(nbytes)

    def upload(self, span: Span, host: np.ndarray) -> None:
        with _python_memory_error():
            cl.enqueue_copy(self.queue, span.buffer, host, dst_offset=span.offset)

    def download(self, span: Span, host: np.ndarray) -> None:
        cl.enqueue_copy(self.queue, host, span.buffer, src_offset=span.offset)

    def write(self, span: Span, data: Array) -> None:
        if isinstance(data, np.ndarray):
            return self.upload(span, data)
        for piece, host, part in self._staged(span, data.reshape(-1).view(np.uint8)):
            self.upload(piece, part.get(out=host))

    def read(self, span: Span, xp: ModuleType) -> Array:
        if xp is np:
            return super().read(span, xp)
        for piece, host, part in self._staged(span, data := xp.empty(span.nbytes, np.uint8)):
            self.download(piece, host)
            part.data.copy_from_host(host.ctypes.data, host.size)
        return data

    def copy(self, target: Span, source: Span) -> None:
        cl.enqueue_copy(
            self.queue,
            target.buffer,
            source.buffer,
            src_offset=source.offset,
            dst_offset=target.offset,
            byte_count=source.nbytes,
        )

    def pointer(self, span: Span) -> cl.Buffer:
        if not span.offset:
            return span.buffer
        # It reaches to the end of the allocation, so a write past the matrix lands in the guard.
        return span.buffer.get_sub_region(span.offset, span.buffer.size - span.offset)

    def array(self, view: View) -> cl_array.Array:
        data = self.pointer(view.span)
        return cl_array.Array(self.queue, view.shape, view.dtype, data=data, strides=view.strides)

    def assign(self, view: View, result: Array) -> None:
        if view.is_laid_out_as(result):
            self.copy(view.span, Span(result.base_data, result.offset, result.nbytes))
        else:
            host = np.empty(view.span.nbytes, np.uint8)
            np.ndarray(view.shape, view.dtype, host, strides=view.strides)[...] = result.get()
            self.upload(view.span, host)

    def compile(self, kernel: Kernel, options: Sequence[str]) -> Program:
        unit = Unit.of(kernel, options)
        build = partial(opencl_launch.function, self.queue, unit.path, unit.entry, *options)
        function = whole_or_part(unit, lambda text: build(text=text))
        started = set()

        def bind(launch: Launch) -> Call:
            required = function.required_block
            if any(required) and (*launch.block, 1, 1)[:3] != required:
                raise LaunchError(
                    f"it requires a block of {required}, and got {launch.block}. Add this line:\n"
                    f"  // gpumm: block = {', '.join(map(str, required)).removesuffix(', 1')}"
                )
            arguments = [
                cl.LocalMemory(launch.shared) if argument is None else argument
                for argument in launch.arguments
            ]
            geometry = launch.grid, launch.block

            def call() -> None:
                if self.device.is_gpu or geometry in started:
                    function(launch.grid, launch.block, *arguments)
                else:
                    self._await_start(function.with_event(launch.grid, launch.block, *arguments))
                    started.add(geometry)

            return call

        limits = Limits(
            function.max_threads,
            self._device.max_work_item_sizes,
            [2**31 - 1] * 3,
            self._device.local_mem_size - function.static_shared,
        )
        facts = {"shared_memory": function.static_shared, "compiler": self._device.version}
        return Program(bind, limits, lambda: facts)

    def synchronize(self) -> None:
        self.queue.finish()

    @contextmanager
    def hold(self) -> Iterator[Hold]:
        hold, gate, once = Hold(), cl.UserEvent(self._context), threading.Lock()

        def release(expired: bool) -> None:
            if once.acquire(blocking=False):
                hold.expired = expired
                gate.set_status(cl.command_execution_status.COMPLETE)

        delay = self._delay if self.device.is_gpu else None
        cl.enqueue_barrier(self.queue, wait_for=[gate])
        if delay:
            delay()
        watchdog = threading.Timer(HOLD_SECONDS, release, [True])
        watchdog.start()
        try:
            yield hold
        finally:
            watchdog.cancel()
            release(expired=False)
        self.synchronize()

    def time(self, work: Call, prelude: Call, hold: bool) -> float | None:
        # Markers, because a library queues several commands and returns only the last event.
        with self.hold() if hold else nullcontext(Hold()) as held:
            prelude()
            start = cl.enqueue_marker(self.queue)
            if not hold:
                start.wait()
            work()
            end = cl.enqueue_marker(self.queue)
        end.wait()
        return None if held.expired else (end.profile.end - start.profile.end) / 1e9

    def flush_cache(self) -> None:
        self.copy(*(Span(self._evictor, start, LARGE_CACHE) for start in (0, LARGE_CACHE)))

    def cache_bytes(self) -> int:
        # The size that a GPU's driver states is mostly that of the first level.
        if self._twin:
            return self._twin.cache_bytes()
        return LARGE_CACHE if self.device.is_gpu else last_cache_bytes()

    def space(self) -> None:
        self._spacer()

    def peaks(self, problem: Problem, megahertz: int) -> Peaks | None:
        return self._twin.peaks(problem, megahertz) if self._twin else None

    def free_memory(self) -> int:
        """OpenCL itself tells only the total."""
        if not self.device.is_gpu:
            return psutil.virtual_memory().available
        if AMD_QUERIES in self._device.extensions:
            with suppress(cl.Error):
                kib: Any = self._device.get_info(cl.device_info.GLOBAL_FREE_MEMORY_AMD)
                return kib[0] << 10
        if (free := nvml.free_memory(self.device.uid)) is None:
            return self.device.memory
        return free + (0 if self.xp is np else self.xp.get_default_memory_pool().free_bytes())

    def processor_seconds(self) -> float:
        return 0.0 if self.device.is_gpu else time.process_time() - time.thread_time()

    def release_memory(self) -> None:
        opencl_launch.release_workspaces()
        if self.xp is not np:
            self.xp.get_default_memory_pool().free_all_blocks()

    def _differ(self, launch: Launch) -> None:
        self._own_kernel("differ")(launch.grid, launch.block, *launch.arguments)

    def _own_kernel(self, name: str) -> opencl_launch.Function:
        return opencl_launch.function(self.queue, Path(__file__).with_name(f"{name}.cl"), name)

    def _staged(self, span: Span, data: Array) -> Iterator[tuple[Span, np.ndarray, Array]]:
        """Bytes go between OpenCL and CuPy through the host: each piece's place in all three."""
        for start in range(0, span.nbytes, STAGING_BYTES):
            part = data[start : start + STAGING_BYTES]
            yield (
                Span(span.buffer, span.offset + start, part.size),
                self._staging[: part.size],
                part,
            )

    @cached_property
    def _staging(self) -> np.ndarray:
        """Pinned for both drivers. Each takes the other's pinned memory for pageable."""
        buffer = cl.Buffer(self._context, cl.mem_flags.ALLOC_HOST_PTR, STAGING_BYTES)
        how: Any = (cl.map_flags.READ | cl.map_flags.WRITE, 0, (STAGING_BYTES,), np.uint8)
        host = cl.enqueue_map_buffer(self.queue, buffer, *how)[0]
        self.xp.cuda.runtime.hostRegister(host.ctypes.data, STAGING_BYTES, 0)
        return host

    def _await_start(self, event: cl.Event) -> None:
        """PoCL makes machine code on a kernel's first launch. That is not the kernel's time."""
        self.queue.flush()
        with phase("starting the kernel"):
            while event.command_execution_status > cl.command_execution_status.RUNNING:
                time.sleep(0.001)

    @cached_property
    def _delay(self) -> Call:
        """A driver hands held commands to the GPU one by one, more slowly than short kernels run.

        This kernel goes first, and lasts until the driver has handed over the rest.
        """
        kernel = self._own_kernel("delay")
        run, steps = partial(kernel.with_event, (1,), (1,), self._word), 100_000
        (event := run(np.uint32(steps))).wait()
        seconds = max(event.profile.end - event.profile.start, 1000) / 1e9
        return partial(run, np.uint32(steps * DELAY_SECONDS / seconds))

    @cached_property
    def _spacer(self) -> Call:
        return partial(self._own_kernel("delay"), (1,), (1,), self._word, np.uint32(0))

    @cached_property
    def _word(self) -> cl.Buffer:
        """`hold` makes it beforehand: to allocate on a held queue crashes NVIDIA's driver."""
        return self.allocate(4)

    @cached_property
    def _evictor(self) -> cl.Buffer:
        return self.allocate(2 * LARGE_CACHE)


@contextmanager
def _python_memory_error() -> Iterator[None]:
    try:
        yield
    except cl.MemoryError as error:
        raise MemoryError(str(error)) from None


@cache
def _opened(queue: cl.CommandQueue) -> OpenCL:
    return OpenCL(_describe(queue.device, 0, _uid(queue.device, 0)), queue)


def _describe(device: cl.Device, index: int, uid: str) -> Device:
    # PoCL states a fraction of the host's memory, and another one on each start.
    memory = psutil.virtual_memory().total if is_cpu(device) else device.global_mem_size
    model, driver = " ".join(device.name.split()), device.driver_version
    found = Device("opencl", index, model, not is_cpu(device), memory, uid, driver=driver)
    if AMD_QUERIES in device.extensions and (board := " ".join(device.board_name_amd.split())):
        return replace(found, model=f"{board} ({model})", chip=model)  # Many cards share a chip.
    return replace(found, is_exclusive=nvml.is_exclusive(uid))


def _devices() -> dict[str, cl.Device]:
    """Each physical device once, GPUs first. A card or the CPU may have several drivers."""
    # Unless PoCL pins its threads, they share one core in some runs and not in others.
    if hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) == os.cpu_count():
        os.environ.setdefault("POCL_AFFINITY", "1")
    found: dict[str, cl.Device] = {}
    with suppress(cl.Error):
        for platform in cl.get_platforms():
            with suppress(cl.Error):
                for position, device in enumerate(platform.get_devices()):
                    found.setdefault(_uid(device, position), device)
    return dict(sorted(found.items(), key=lambda item: is_cpu(item[1])))


def _try_compiler(device: cl.Device) -> None:
    """PoCL's wheel lists processors that are newer than its compiler, and then builds nothing."""
    try:
        cl.Program(cl.Context([device]), "__kernel void nothing() {}").build()
    except cl.Error:
        raise CannotRun(
            f"the driver {device.driver_version} cannot compile for this CPU: "
            "install a newer PoCL (on Debian: apt install pocl-opencl-icd)"
        ) from None


def _uid(device: cl.Device, position: int) -> str:
    if is_cpu(device):
        return "cpu"
    if "cl_khr_device_uuid" in device.extensions:
        raw = ctypes.create_string_buffer(16)
        query = opencl_launch.loader().clGetDeviceInfo
        handle, size = ctypes.c_void_p(device.int_ptr), ctypes.c_size_t(16)
        if query(handle, CL_DEVICE_UUID_KHR, size, raw, None) == 0:
            return nvml.uid_of(raw.raw)
    return f"{device.vendor} {device.name} {position}"


def _twin_of(device: Device) -> Backend | None:
    """The same card through CUDA, which knows its limits, and checks large results far sooner."""
    if device.is_gpu:
        with suppress(CannotRun):
            cuda = backend_class("cuda")
            for twin in cuda.discover():
                if twin.uid == device.uid:
                    return cuda(twin)
    return None
