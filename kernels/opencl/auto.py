"""Any shape and layout: fit the tile to the problem, and split k if tiles cannot fill the device.

Large problems are limited by the instruction issue rate, small ones by the cost of a launch.
"""

# gpumm: dtype = float32
# gpumm: layout = nn, nt, tn, tt

from pathlib import Path
from typing import NamedTuple

import numpy as np
from pyopencl import Device, device_type
from pyopencl.array import Array

from pytest_gpumm.backends.opencl_launch import function, workspace

SOURCE = Path(__file__).with_name("auto.cl")

ITEMS_PER_UNIT = 512  # Enough to hide a compute unit's waits for memory.
SMALL_WORK = 1 << 21  # With fewer multiply-adds for each compute unit, latency decides the time.
MIN_DEPTH = 128  # A slice with fewer terms does little but write its sums.
LAUNCH_IN_TERMS = 512  # Adding up the slices takes about as long as this many terms.


def cdiv(size: int, step: int) -> int:
    return -(-size // step)


class Tile(NamedTuple):
    """How a work group is laid out. The fields are the macros of the source."""

    BM: int
    BN: int
    BK: int
    TM: int
    TN: int
    TEAMS: int = 1

    @property
    def items(self) -> int:
        return self.BM // self.TM * self.BN // self.TN * self.TEAMS

    def groups(self, m: int, n: int) -> int:
        return cdiv(m, self.BM) * cdiv(n, self.BN)

    def area(self, m: int, n: int) -> int:
        """The elements computed, with those that overhang C."""
        return self.groups(m, n) * self.BM * self.BN


LARGE = Tile(128, 128, 8, 8, 8)
MEDIUM = Tile(64, 64, 16, 8, 4)
WIDE = Tile(16, 64, 16, 4, 4)
TALL = Tile(64, 16, 16, 4, 4)
SMALL = Tile(16, 32, 32, 4, 4, TEAMS=4)


def choose_tile(device: Device, m: int, n: int, k: int) -> Tile:
    units = device.max_compute_units
    if WIDE.groups(m, n) <= units and m * n * k <= units * SMALL_WORK:
        return SMALL
    if min(m, n) <= 32 or m * n * k <= units * SMALL_WORK:
        return TALL if n <= 32 < m else WIDE
    # A CPU has too few registers for the large tile's sums.
    fits = device.type & device_type.GPU and LARGE.items <= device.max_work_group_size
    fills = LARGE.groups(m, n) >= 1.5 * units
    wastes = LARGE.area(m, n) > 1.1 * MEDIUM.area(m, n)
    return LARGE if fits and fills and not wastes else MEDIUM


def choose_depth(device: Device, tile: Tile, m: int, n: int, k: int) -> int:
    """How many terms one work group sums."""
    room = device.max_compute_units * ITEMS_PER_UNIT // (tile.groups(m, n) * tile.items)
    slices = max(1, min(room, k // MIN_DEPTH))
    depth = cdiv(k, slices * tile.BK) * tile.BK
    return depth if k - depth > LAUNCH_IN_TERMS * tile.TEAMS else k


def matmul(a: Array, b: Array, out: Array) -> None:
    if not (a.flags.forc and b.flags.forc and out.flags.c_contiguous):
        raise ValueError("a and b must be contiguous by rows or by columns, and out by rows")
    (m, k), n, queue = a.shape, b.shape[1], out.queue
    assert queue is not None
    tile = choose_tile(queue.device, m, n, k)
    depth = choose_depth(queue.device, tile, m, n, k)
    slices = cdiv(k, depth)

    layout = {"A_ALONG_K": a.flags.c_contiguous, "B_ALONG_K": not b.flags.c_contiguous}
    options = [f"-D{name}={value:d}" for name, value in (tile._asdict() | layout).items()]
    sums = out.data if slices == 1 else workspace(queue, slices * out.nbytes)
    multiply = function(queue, SOURCE, "multiply", *options)
    sizes = map(np.int32, (m, n, k, depth))
    multiply((tile.groups(m, n), slices), (tile.items,), a.data, b.data, sums, *sizes)
    if slices > 1:
        add_slices = function(queue, SOURCE, "add_slices", *options)
        sizes = map(np.int32, (out.size, slices))
        add_slices((cdiv(out.size, tile.items),), (tile.items,), sums, out.data, *sizes)
