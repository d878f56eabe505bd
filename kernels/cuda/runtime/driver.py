"""What the launchers need from the driver and CuPy does not wrap: clusters, overlap and TMA."""

import ctypes
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import cupy
from cuda.bindings import driver as cu

from pytest_gpumm.backends import cuda_launch
from pytest_gpumm.errors import LaunchError

from .structs import TENSOR_MAP

LARGEST_CLUSTER = 8  # That every GPU with clusters can run.


class Gpu(NamedTuple):
    capability: int  # 90 for sm_90.
    multiprocessors: int
    shared_bytes: int  # The most that a block may have.
    l2_bytes: int
    megahertz: int
    memory_rate: int  # Bytes per microsecond.
    # How many clusters of 1, 2, ... blocks run at once, a block to a multiprocessor. A cluster
    # stays within one group of those, and the groups differ from one card to the next.
    clusters: tuple[int, ...] = ()

    @property
    def has_quick_tf32(self) -> bool:
        """Whether three TF32 products are quicker than one in plain arithmetic."""
        return self.capability in (80, 90)


class Entry(NamedTuple):
    """A kernel in a source file, or an instance of a template there."""

    source: Path
    name: str
    arch: str = ""  # Empty: the device's own.
    macros: tuple[str, ...] = ()

    def load(self) -> cuda_launch.Function:
        return cuda_launch.function(self.source, self.name, *self.macros, arch=self.arch)


TOUCH = Entry(Path(__file__).with_name("probe.cu"), "touch")


class Launch:
    """A launch with its arguments packed, to be made any number of times.

    From sm_90 on it may overlap the kernel before, so it must call `await_previous_kernel`
    (ptx/common.cuh). A block has the threads of the kernel's launch bounds, in `rows` rows.
    """

    def __init__(
        self,
        entry: Entry,
        grid: tuple[int, int],
        *arguments: bytes,
        shared: int = 0,
        cluster: int = 1,
        rows: int = 1,
    ) -> None:
        self._entry, self._geometry = entry, (grid, rows, shared, cluster)
        self._arguments = (ctypes.c_char_p * len(arguments))(*arguments)

    def __call__(self, stream: int) -> None:
        # Each result describes the kernels that its call loads, and depends on their files.
        kernel, (grid, _, shared, _) = self._entry.load(), self._geometry
        kernel.note_launch(grid[0] * grid[1], kernel.max_threads, shared)
        self.again(stream)

    def again(self, stream: int) -> None:
        configuration, handle = _configure(self._kernel, stream, *self._geometry)
        check(cu.cuLaunchKernelEx(configuration, handle, ctypes.addressof(self._arguments), 0))

    @cached_property
    def _kernel(self) -> cuda_launch.Function:
        return self._entry.load()


def current_device() -> int:
    device = cupy.cuda.runtime.getDevice()
    cupy.cuda.runtime.setDevice(device)  # The driver needs a context, and a new thread has none.
    return device


def current_gpu() -> Gpu:
    return _describe(current_device())


def tensor_map(
    address: int,
    sizes: tuple[int, int, int],
    pitch: int,
    box: tuple[int, int],
    apart: int = 0,
    ahead: bool = False,
    itemsize: int = 2,
) -> bytes:
    """Describe planes of lines of elements to TMA, which swizzles the lines of a box.

    `sizes` and `box` start with the innermost extent. Lines are `pitch` elements apart, and planes
    are `apart`, or else follow each other. If L2 reads `ahead`, it takes 256 bytes at a time.
    """
    strides = (pitch, apart or pitch * sizes[1])
    kind, *layout = _tensor_layout(sizes, strides, box, ahead, itemsize)
    encoded = check(cu.cuTensorMapEncodeTiled(kind, 3, address, *layout))
    return ctypes.string_at(encoded.getPtr(), TENSOR_MAP.size)


def check(returned: tuple[Any, ...]) -> Any:
    """The last value that a call of the driver returned, if it succeeded."""
    if status := returned[0]:
        raise LaunchError(f"the driver returned {status.name} ({status.value})")
    return returned[-1]


@lru_cache(maxsize=4096)
def _tensor_layout(
    sizes: tuple[int, int, int],
    strides: tuple[int, int],
    box: tuple[int, int],
    ahead: bool,
    itemsize: int,
) -> tuple[Any, ...]:
    return (
        getattr(cu.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_UINT{8 * itemsize}"),
        [cu.cuuint64_t(size) for size in sizes],
        [cu.cuuint64_t(itemsize * stride) for stride in strides],
        [cu.cuuint32_t(size) for size in (*box, 1)],
        [cu.cuuint32_t(1)] * 3,
        cu.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(cu.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{itemsize * box[0]}B"),
        getattr(cu.CUtensorMapL2promotion, f"CU_TENSOR_MAP_L2_PROMOTION_L2_{128 << ahead}B"),
        cu.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )


@lru_cache(maxsize=4096)
def _configure(
    kernel: cuda_launch.Function,
    stream: int,
    grid: tuple[int, int],
    rows: int,
    shared: int,
    cluster: int,
) -> tuple[Any, Any]:
    kernel.reserve_shared(shared)
    overlap = int(cupy.cuda.Device().compute_capability) >= 90
    block = (kernel.max_threads // rows, rows)
    attributes = [_overlapping()] * overlap + [_clustered(cluster)] * (cluster > 1)
    return _configuration(grid, block, shared, attributes, stream), cu.CUfunction(kernel.handle)


def _configuration(
    grid: tuple[int, int], block: tuple[int, int], shared: int, attributes: list[Any], stream: int
) -> Any:
    made = cu.CUlaunchConfig()
    made.gridDimX, made.gridDimY, made.gridDimZ = *grid, 1
    made.blockDimX, made.blockDimY, made.blockDimZ = *block, 1
    made.sharedMemBytes, made.hStream = shared, cu.CUstream(stream)
    made.attrs, made.numAttrs = attributes, len(attributes)
    return made


def _overlapping() -> Any:
    attribute = cu.CUlaunchAttribute()
    attribute.id = cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
    attribute.value.programmaticStreamSerializationAllowed = 1
    return attribute


def _clustered(blocks: int) -> Any:
    attribute = cu.CUlaunchAttribute()
    attribute.id = cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
    size = attribute.value.clusterDim
    size.x, size.y, size.z = blocks, 1, 1
    return attribute


@cache
def _describe(index: int) -> Gpu:
    def ask(name: str) -> int:
        attribute = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return check(cu.cuDeviceGetAttribute(attribute, check(cu.cuDeviceGet(index))))

    gpu = Gpu(
        10 * ask("COMPUTE_CAPABILITY_MAJOR") + ask("COMPUTE_CAPABILITY_MINOR"),
        ask("MULTIPROCESSOR_COUNT"),
        ask("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        ask("L2_CACHE_SIZE"),
        ask("CLOCK_RATE") // 1000,
        2 * ask("MEMORY_CLOCK_RATE") // 1000 * ask("GLOBAL_MEMORY_BUS_WIDTH") // 8,
    )
    return gpu._replace(clusters=_count_clusters(gpu)) if gpu.capability == 90 else gpu


def _count_clusters(gpu: Gpu) -> tuple[int, ...]:
    probe = TOUCH.load()
    cuda_launch.used.discard(probe)  # It is no part of the product that a result describes.
    probe.reserve_shared(gpu.shared_bytes)
    counts = [gpu.multiprocessors]
    for blocks in range(2, LARGEST_CLUSTER + 1):
        asked = _configuration((blocks, 1), (128, 1), gpu.shared_bytes, [_clustered(blocks)], 0)
        counts.append(check(cu.cuOccupancyMaxActiveClusters(cu.CUfunction(probe.handle), asked)))
    return tuple(counts)
