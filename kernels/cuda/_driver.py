"""What the launchers need from the driver and CuPy does not wrap: clusters, overlap, TMA."""

import ctypes
import struct
from ctypes import c_char_p, c_uint, c_uint64, c_void_p
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import cupy

from pytest_gpumm.backends.cuda_launch import function
from pytest_gpumm.errors import LaunchError

# From cuda.h.
CLUSTER_DIMENSION, PROGRAMMATIC_STREAM_SERIALIZATION = 4, 6
UINT16, PROMOTE_128B = 1, 2
SWIZZLES = {32: 1, 64: 2, 128: 3}
ATTRIBUTE = struct.Struct("i4x3I52x")
CONFIGURATION = struct.Struct("7IPPI4x")
MAP_BYTES, MAP_ALIGNMENT = 128, 64
NO_MAP = bytes(MAP_BYTES)


class Gpu(NamedTuple):
    capability: int  # 90 for sm_90.
    multiprocessors: int
    shared_bytes: int  # The most that a block may have.
    l2_bytes: int


class Entry(NamedTuple):
    """A kernel in a source file, or an instance of a template there."""

    source: Path
    name: str
    arch: str = ""  # Empty: the device's own.


def current_gpu() -> Gpu:
    device = cupy.cuda.runtime.getDevice()
    cupy.cuda.runtime.setDevice(device)  # The driver needs a context, and a new thread has none.
    return _describe(device)


def launch(
    gpu: Gpu,
    entry: Entry,
    blocks: int,
    threads: tuple[int, int],
    *arguments: bytes,
    shared: int = 0,
    cluster: int = 1,
) -> None:
    """Launch on the current stream. The kernel must call `await_previous_kernel` (ptx.cuh)."""
    kernel = function(entry.source, entry.name, arch=entry.arch)
    kernel.reserve_shared(shared)
    attributes, count = _attributes(gpu.capability >= 90, cluster)
    stream = cupy.cuda.get_current_stream().ptr
    configuration = CONFIGURATION.pack(
        blocks, 1, 1, *threads, 1, shared, stream, ctypes.addressof(attributes), count
    )
    pointers = (c_char_p * len(arguments))(*arguments)
    _check(_library().cuLaunchKernelEx(configuration, c_void_p(kernel.handle), pointers, None))


@lru_cache(maxsize=256)
def tensor_map(
    address: int, sizes: tuple[int, int, int], pitch: int, box: tuple[int, int]
) -> bytes:
    """Describe planes of lines of 16-bit elements to TMA, which swizzles the lines of a box.

    `sizes` and `box` start with the innermost extent. Lines are `pitch` elements apart.
    """
    room = ctypes.create_string_buffer(MAP_BYTES + MAP_ALIGNMENT)
    start = ctypes.addressof(room) + -ctypes.addressof(room) % MAP_ALIGNMENT
    strides = (c_uint64 * 2)(2 * pitch, 2 * pitch * sizes[1])
    status = _library().cuTensorMapEncodeTiled(
        c_void_p(start), UINT16, 3, c_void_p(address), (c_uint64 * 3)(*sizes), strides,
        (c_uint * 3)(*box, 1), (c_uint * 3)(1, 1, 1), 0, SWIZZLES[2 * box[0]], PROMOTE_128B, 0,
    )  # fmt: skip
    _check(status)
    return ctypes.string_at(start, MAP_BYTES)


@cache
def _describe(index: int) -> Gpu:
    device = cupy.cuda.Device(index)
    names = ("MultiProcessorCount", "MaxSharedMemoryPerBlockOptin", "L2CacheSize")
    attributes = device.attributes
    return Gpu(int(device.compute_capability), *(attributes[name] for name in names))


@cache
def _attributes(overlap: bool, cluster: int) -> tuple[ctypes.Array[ctypes.c_char], int]:
    wanted = [(PROGRAMMATIC_STREAM_SERIALIZATION, 1, 0, 0)] if overlap else []
    if cluster > 1:
        wanted.append((CLUSTER_DIMENSION, cluster, 1, 1))
    packed = b"".join(ATTRIBUTE.pack(*attribute) for attribute in wanted)
    return ctypes.create_string_buffer(packed), len(wanted)


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _check(status: int) -> None:
    if status:
        name = c_char_p()
        _library().cuGetErrorName(status, ctypes.byref(name))
        raise LaunchError(f"the driver returned {(name.value or b'an error').decode()} ({status})")
