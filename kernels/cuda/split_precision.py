"""float32 results at float32 accuracy, from three float16 products on tensor cores.

Each row of A and column of B is scaled by a power of two into float16's range. Each element is
then split as high + low / 2048, two float16 numbers that together hold 23 of its 24 bits, and

    A·B ≈ high·high + (high·low + low·high) / 2048.

With u = 2⁻²⁴, the splitting and the dropped low·low cost each term at most 8u of its size. Tensor
cores truncate as they add, so the main product moves into ordinary float32 sums every 64 terms.
The idea is Ootomo and Yokota's.

The guard: an element below 2⁻²⁷ of its row's largest loses bits, and may put an error of up to 2⁻²⁰
into a scaled sum. Such elements are counted, and a result stands only if it is large enough for
their errors to stay near 4u of it. An Inf, a NaN or an overflow leaves a NaN, which fails too.
After any failure a last kernel, which otherwise returns at once, computes all of C again in plain
float32. All of this happens on the device and on the clock.

Limited by the tensor cores at a third of their float16 rate, and by two passes over the operands.
"""

# gpumm: dtype = float32
# gpumm: layout = nn, nt, tn, tt
# gpumm: arch = sm_90a

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import cupy

from . import _costs, split_k
from ._driver import Entry, Gpu, launch
from ._plan import multiply, spell
from ._problem import LONG, POINTER, Problem, cdiv, round_up
from ._repack import PATCH_THREADS, Repack
from ._specialized import ARCH, SpecializedPlan, Tile

SOURCE = Path(__file__).with_name("split_precision.cu")
CLEAR, FIND_PEAKS, SPLIT = (Entry(SOURCE, name, ARCH) for name in ("clear", "find_peaks", "split"))
TILES = (
    Tile(128, 128, 2, 1, step=0.789, ends=2.5),
    Tile(128, 128, 1, 2, step=0.782, ends=2.6),
    Tile(128, 64, 1, 1, step=0.378, ends=1.4),
    Tile(64, 128, 1, 1, step=0.332, ends=1.9),
    Tile(64, 64, 1, 1, step=0.23, ends=0.96),
)
RANGE_BYTES = 8
RANGE_PADDING = 256  # The longest side of a cluster.


class SplitPrecisionPlan(SpecializedPlan):
    PLANES = 2

    @cached_property
    def entry(self) -> Entry:
        return Entry(SOURCE, spell("three_products", self.tiling("float16")), ARCH)

    @cached_property
    def plain(self) -> split_k.SplitKPlan:
        """For rejected inputs. Adding slices would be one more launch for the others."""
        uncut = (plan for plan in split_k.plans(self.gpu, self.problem) if plan.slices.parts == 1)
        return min(uncut, key=lambda plan: plan.microseconds)

    @cached_property
    def range_bytes(self) -> tuple[int, int, int]:
        """For the rows, the columns and the flag."""
        m, n = (round_up(size, RANGE_PADDING) for size in (self.problem.m, self.problem.n))
        return RANGE_BYTES * m, RANGE_BYTES * n, RANGE_BYTES

    @property
    def workspace(self) -> int:
        return super().workspace + sum(self.range_bytes)

    @property
    def microseconds(self) -> float:
        splitting = _costs.SPLIT_LAUNCHES + _costs.SPLIT_PASSES * self.pass_microseconds()
        return splitting + self.product_microseconds(scatters=False)

    def run(self, a: int, b: int, c: int) -> None:
        memory = cupy.cuda.alloc(self.workspace - self.slices.workspace)
        a_planes, b_planes = memory.ptr, memory.ptr + self.a.nbytes
        rows = b_planes + self.b.nbytes
        columns = rows + self.range_bytes[0]
        rejected = columns + self.range_bytes[1]

        words = sum(self.range_bytes) // RANGE_BYTES
        launch(self.gpu, CLEAR, cdiv(words, 256), (256, 1), POINTER(rows), LONG(words))
        operands = (_operand(self.a, a, a_planes, rows), _operand(self.b, b, b_planes, columns))
        for entry in (FIND_PEAKS, SPLIT):
            launch(self.gpu, entry, self.a.patches + self.b.patches, PATCH_THREADS, *operands)
        self.launch(a_planes, b_planes, c, POINTER(rows), POINTER(columns), POINTER(rejected))
        left, right = (b, a) if self.plain.problem.transposed else (a, b)
        self.plain.run_if(rejected, left, right, c)


def _operand(repack: Repack, source: int, planes: int, ranges: int) -> bytes:
    return repack.packed(source, planes) + POINTER(ranges) + LONG(repack.target.k_major)


def plans(gpu: Gpu, problem: Problem) -> Iterator[SplitPrecisionPlan]:
    if gpu.capability == 90 and problem.dtype == "float32":
        a, b = (Repack.of(matrix, itemsize=4, planes=2) for matrix in (problem.a, problem.b))
        yield from SplitPrecisionPlan.over(gpu, problem, TILES, a, b)


def matmul(a: cupy.ndarray, b: cupy.ndarray, out: cupy.ndarray) -> None:
    multiply(plans, a, b, out)
