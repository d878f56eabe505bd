"""fp8 with a scale for each tensor, row or block, on hopper.py's ring of stages.

A line of 128 bytes holds 128 terms, so a step is one block of scales. Tensor cores keep only 13
bits of an fp8 sum, so each step is summed in scratch registers and then carried into float32, times
its block's scales. Scales for a tensor or a row wait for the epilogue.

wgmma takes fp8 only along k, which is the layout nt. Other operands are first copied into that
form, on the clock. Large products are limited by the tensor cores and the card's power, and thin
ones by reading the weights.
"""

# gpumm: op = scaled_tensor, scaled_row, scaled_block
# gpumm: dtype = float8_e4m3fn, float8_e5m2
# gpumm: layout = nn, nt, tn, tt
# gpumm: arch = sm_90a

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from cupy import ndarray as Array

from pytest_gpumm.backends.base import Replay
from pytest_gpumm.errors import CannotRun

from . import hopper
from .passes.repack import Repack
from .planning.costs import Costs
from .planning.operations import check_vector, run, single
from .planning.problem import ALIGNMENT, Matrix, Outline, Problem, cdiv, round_up
from .planning.schedule import Edge
from .planning.specialized import ARCH, Tile
from .runtime.driver import Entry, Gpu, Launch
from .runtime.structs import INT, POINTER

SOURCE = Path(__file__).with_name("scaled.cu")
ALONG_K = Entry(Path(__file__).parent / "passes/bytes.cu", "along_k")
SQUARE = 64  # As in bytes.cu.
BLOCK = 128
DTYPES = ("float8_e4m3fn", "float8_e5m2")
# A thread holds its sums, and scratch for as many again, or else for half of them at a time.
WIDEST_CHUNK = {64: 192, 128: 192, 192: 128}


@dataclass(frozen=True, eq=False)
class ScaledPlan(hopper.HopperPlan):
    """Its `problem` has pairs of terms for elements, and its `a` and `b` come from bytes."""

    fp8: str = ""
    takes_map_of_c = True

    @cached_property
    def entry(self) -> Entry:
        has_blocks = not self.problem.epilogue
        name = self.instance(
            "scaled", self.problem.dtype, self.fp8, chunks(self.tile), has_blocks, self.stays
        )
        return Entry(SOURCE, name, ARCH, self.problem.macros)

    @cached_property
    def edges(self) -> tuple[Edge, Edge]:
        """A chunk must stay within its block of scales."""
        of_a, of_b = super().edges
        return of_a, of_b if self.problem.epilogue else Edge()

    @property
    def buffer_bytes(self) -> int:
        return self.tile.bm // 64 * cdiv(self.tile.bn, 64) * hopper.BOX_BYTES if self.stays else 0

    @cached_property
    def fewest_stages(self) -> int:
        return 2 if self.stays else super().fewest_stages

    @property
    def entries(self) -> list[Entry]:
        return [self.entry] + [ALONG_K] * (self.a.planes + self.b.planes)

    def _wave(self, costs: Costs, clusters: int) -> float:
        """A warpgroup multiplies a chunk, waits for it and carries it, one after the other."""
        (bm, bn, *_), count = self.tile, chunks(self.tile)
        each = self.steps / self.gpu.megahertz
        return costs.slowest(
            super()._wave(costs, clusters),
            each * (costs.fp8_column * bn + costs.fp8_chunk * count),
            each * bm * (costs.fp8_carry * bn + costs.fp8_row * count),
        )

    def copy(self, sources: tuple[int, int], copies: tuple[int, int]) -> list[Launch]:
        jobs = zip((self.a, self.b), sources, copies, strict=True)
        return [_along_k(*job) for job in jobs if job[0].planes]


def plans(gpu: Gpu, problem: Problem) -> Iterator[ScaledPlan]:
    if gpu.capability != 90:
        raise CannotRun(f"its fp8 kernels need sm_90, and this is sm_{gpu.capability}")
    widths = {
        bm: [bn for bn in usual if _suits(problem, Tile(bm, bn))]
        for bm, usual in hopper.WIDTHS.items()
    }
    # Block scales differ for rows and columns, so only the others may be swapped.
    for turned in (problem, problem.transpose())[: 2 if problem.epilogue else 1]:
        a, b = _in_pairs(turned.a, turned.k), _in_pairs(turned.b, turned.k)
        pairs = turned._replace(dtype="bfloat16", k=cdiv(turned.k, 2), a=a.target, b=b.target)
        for tile in hopper.tiles(pairs, widths):
            for slices, parts in hopper.cuts(gpu, pairs, tile):
                plan = ScaledPlan(gpu, pairs, slices, tile, a, b, parts, fp8=problem.dtype)
                if slices.count == 1 and plan.fits:
                    yield plan


def chunks(tile: Tile) -> int:
    return cdiv(tile.bn, WIDEST_CHUNK[tile.bm])


def _suits(problem: Problem, tile: Tile) -> bool:
    """Whether its sums fit in the registers, and each chunk lies within one block of scales."""
    width = tile.bn // chunks(tile)
    fits = width % 16 == 0 and tile.bn + width <= 2 * WIDEST_CHUNK[tile.bm]
    return fits and bool(problem.epilogue or BLOCK % width == 0)


def _in_pairs(source: Matrix, k: int) -> Repack:
    is_aligned = source.vector_bytes == ALIGNMENT and source.outer_stride >= k and k % 2 == 0
    is_fit = source.k_major and is_aligned
    pitch = source.outer_stride if is_fit else round_up(k, 128 if k > 1024 else ALIGNMENT)
    target = Matrix(True, source.rows, cdiv(k, 2), pitch // 2, 1, ALIGNMENT)
    return Repack(source, target, planes=0 if is_fit else 1)


def _along_k(job: Repack, source: int, copy: int) -> Launch:
    pitch = 2 * job.target.outer_stride
    grid = (cdiv(job.target.outer, SQUARE) * cdiv(pitch, SQUARE), 1)
    arguments = (job.source.packed(source), INT(job.source.k_major), POINTER(copy), POINTER(pitch))
    return Launch(ALONG_K, grid, *arguments)


def pose(
    epilogue: str, a: Outline, b: Outline, scale_a: Outline, scale_b: Outline, out: Outline
) -> Problem:
    """With no `epilogue`, the scales are those of blocks."""
    if a[2] != b[2] or a[2].name not in DTYPES or out[2].name != "bfloat16":
        raise TypeError(f"a and b must share one of {', '.join(DTYPES)}, and out be bfloat16")
    problem = single((*a[:2], out[2], a[3]), (*b[:2], out[2], b[3]), out)
    m, n, k = problem.m, problem.n, problem.k
    if epilogue:
        lengths = (m, n) if epilogue == "RowScales" else (1, 1)
        check_vector("scale_a", scale_a, lengths[0], "float32")
        check_vector("scale_b", scale_b, lengths[1], "float32")
    else:
        _check_by_columns("scale_a", scale_a, m, cdiv(k, BLOCK))
        _check_by_columns("scale_b", scale_b, cdiv(k, BLOCK), cdiv(n, BLOCK))
    left, right = Matrix.of((m, k), a[1], 1, a[3]), Matrix.of((n, k), b[1][::-1], 1, b[3])
    return problem._replace(dtype=a[2].name, a=left, b=right, epilogue=epilogue)


def _check_by_columns(name: str, scales: Outline, rows: int, columns: int) -> None:
    shape, strides, dtype, _ = scales
    steps = zip(shape, strides, (4, 4 * rows), strict=False)
    is_dense = all(size == 1 or step == wanted for size, step, wanted in steps)
    if shape != (rows, columns) or dtype.name != "float32" or not is_dense:
        raise ValueError(f"{name} must be {rows} × {columns} float32, stored by columns")


_TENSOR, _ROW, _BLOCK = (partial(pose, name) for name in ("TensorScales", "RowScales", ""))


def scaled_tensor(a: Array, b: Array, scale_a: Array, scale_b: Array, out: Array) -> Replay:
    return run(plans, _TENSOR, a, b, scale_a, scale_b, out)


def scaled_row(a: Array, b: Array, scale_a: Array, scale_b: Array, out: Array) -> Replay:
    return run(plans, _ROW, a, b, scale_a, scale_b, out)


def scaled_block(a: Array, b: Array, scale_a: Array, scale_b: Array, out: Array) -> Replay:
    return run(plans, _BLOCK, a, b, scale_a, scale_b, out)
