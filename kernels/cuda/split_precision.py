"""float32 results at float32 accuracy, from three float16 products on tensor cores.

Each row of A and column of B is scaled by a power of two into float16's range. Each element is
then split as high + low / 2048, two float16 numbers that together hold 23 of its 24 bits, and

    A·B ≈ high·high + (high·low + low·high) / 2048.

With u = 2⁻²⁴, the splitting and the dropped low·low cost each term at most 8u of its size. Tensor
cores truncate as they add, so the main product moves into ordinary float32 sums every 64 terms.
The idea is Ootomo and Yokota's.

The guard: an element below 2⁻²⁶ of its row's largest may lose bits, and put an error of up to 2⁻²⁰
into a scaled sum. Such elements are counted, and a result stands only if it is large enough for
their errors to stay near 4u of it. An Inf or a NaN leaves a NaN, which fails too. After any
failure, or at once if such elements are many, the block computes its tile from six bfloat16
products, which have float32's whole range (tiles/full_range.cuh). All of this happens on the device
and on the clock.

Limited by the tensor cores at a third of their float16 rate, and by a pass over the operands.
"""

# gpumm: dtype = float32
# gpumm: layout = nn, nt, tn, tt
# gpumm: arch = sm_90a

from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from pathlib import Path

import cupy

from .passes.repack import Repack
from .passes.slices import Slices
from .planning.costs import Costs
from .planning.panel import BK
from .planning.plan import multiply, spell
from .planning.problem import Problem, cdiv, round_up
from .planning.specialized import ARCH, SpecializedPlan, Tile
from .runtime.driver import LARGEST_CLUSTER, Entry, Gpu, Launch
from .runtime.structs import INT, OPERAND, POINTER, RANGE, divisor

SOURCE = Path(__file__).with_name("split_precision.cu")
SPLIT_SOURCE = Path(__file__).parent / "passes/split.cu"
TILES = (
    Tile(128, 128, 1, 2),
    Tile(128, 128, 2, 1),
    Tile(128, 128),
    Tile(128, 96),
    Tile(128, 64),
    Tile(128, 64, 1, 2),
    Tile(128, 32),
)
RANGE_PADDING = 256  # As in passes/range.cuh.
PATCH, PATCH_ROWS = 8192, (32, 16, 8)  # Its elements, and the rows that it may have: see split.cu.
FULL_RANGE_BYTES = 2 * 3 * 2 * 128 * BK * 2  # Two stages of three planes of both operands.


class SplitPrecisionPlan(SpecializedPlan):
    PLANES = 2

    @cached_property
    def entry(self) -> Entry:
        vectors = (self.a.source.vector(itemsize=4), self.b.source.vector(itemsize=4))
        return Entry(
            SOURCE, self.instance("split_precision", "float16", *vectors), ARCH, self.problem.macros
        )

    @cached_property
    def splitter(self) -> Entry:
        majors = (self.a.target.k_major, self.b.target.k_major)
        name = spell("split", *majors, self.patches_of_a_block > 1)
        macros = (f"-DPATCH_ROWS={self.patch_rows}", *self.problem.macros)
        return Entry(SPLIT_SOURCE, name, ARCH, macros)

    @cached_property
    def patch_rows(self) -> int:
        """Thinner and longer patches spare a block from reading its part of k twice. But across k
        their lines are short, so there a block first takes two, and parks one."""
        along_k = self.a.target.k_major and self.b.target.k_major
        choices, kept = (PATCH_ROWS, 1) if along_k else (PATCH_ROWS[:2], 2)
        most = kept * LARGEST_CLUSTER * PATCH / self.problem.k
        return next((rows for rows in choices if rows <= most), choices[-1])

    @property
    def patch_terms(self) -> int:
        return PATCH // self.patch_rows

    @property
    def patches_of_a_block(self) -> int:
        return cdiv(self.problem.k, self.patch_terms * LARGEST_CLUSTER)

    @property
    def shared(self) -> int:
        return max(super().shared, FULL_RANGE_BYTES)

    @property
    def entries(self) -> list[Entry]:
        return [*super().entries, self.splitter]

    @cached_property
    def offsets(self) -> list[int]:
        """In the scratch memory: of A's planes, B's, A's ranges, B's, and the end."""
        sides, each = (self.problem.m, self.problem.n), RANGE.size * self.problem.batches
        ranges = (each * round_up(side + RANGE_PADDING, PATCH_ROWS[0]) for side in sides)
        return list(accumulate([0, self.a.nbytes, self.b.nbytes, *ranges]))

    @property
    def scratch_bytes(self) -> int:
        return self.offsets[-1]

    def estimate(self, costs: Costs) -> float:
        moving = costs.split * self.scratch_bytes / self.gpu.memory_rate
        in_turn = costs.split_patch * (self.patches_of_a_block - 1)
        return costs.split_launch + moving + in_turn + super().estimate(costs)

    def product(self, a: int, b: int, output: bytes, work: bytes, scratch: int) -> list[Launch]:
        a_planes, b_planes, rows, columns, _ = (scratch + offset for offset in self.offsets)
        operands = (
            OPERAND.pack(self.a.packed(a, a_planes), rows),
            OPERAND.pack(self.b.packed(b, b_planes), columns),
        )
        more = (POINTER(rows), POINTER(columns), self.a.source.packed(a), self.b.source.packed(b))
        return [self._split(*operands), self.launch(a_planes, b_planes, output, work, *more)]

    def _split(self, a: bytes, b: bytes) -> Launch:
        parts = cdiv(self.problem.k, self.patch_terms * self.patches_of_a_block)
        of_a, of_b = (cdiv(side, self.patch_rows) for side in (self.problem.m, self.problem.n))
        arguments = (a, b, INT(of_a), divisor(parts))
        grid = ((of_a + of_b) * parts, self.problem.batches)
        return Launch(self.splitter, grid, *arguments, cluster=parts)


def plans(gpu: Gpu, problem: Problem) -> Iterator[SplitPrecisionPlan]:
    if (
        gpu.capability != 90
        or problem.dtype != "float32"
        or problem.groups
        or problem.batches >= 2**16
    ):
        return
    a, b = (Repack.of(matrix, itemsize=4, planes=2) for matrix in (problem.a, problem.b))
    for tile in TILES:
        if tile.suits(problem):
            for slices in Slices.choices(gpu, problem, BK, tile.teams(problem) * tile.team):
                plan = SplitPrecisionPlan(gpu, problem, slices, tile, a, b)
                # Over several waves a team of the same tiles is up to 10 % quicker.
                team = tile._replace(across=2)
                is_outdone = tile.team == 1 and team in TILES and team.suits(problem)
                if not is_outdone or plan.waves == 1 or problem.is_stacked:
                    yield plan


def matmul(a: cupy.ndarray, b: cupy.ndarray, out: cupy.ndarray) -> None:
    multiply(plans, a, b, out)
