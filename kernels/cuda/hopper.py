"""Hopper's own way: TMA moves the operands, wgmma reads them from shared memory, nobody waits.

In each block a producer thread keeps a ring of stages full, and consumer warpgroups do nothing but
multiply. Sums are float32 and are rounded once. The rest keeps every multiprocessor busy:

- Tiles come in many sizes, so that a middling C is close to a whole number of waves.
- With several waves a block stays, and writes a finished tile while it sums the next.
- If k is short as well, one warpgroup writes a tile while the other sums the next (ping-pong).
- With few tiles, the blocks of a cluster each take a part of k and add up through shared memory.
- Neighbouring tiles may form a team, to which TMA delivers what they share in one read of L2.

TMA needs lines that start at multiples of 16 bytes. Other operands are first copied into such
lines, on the clock. Large products are limited by the tensor cores and the card's power, and thin
ones by reading the weights.
"""

# gpumm: dtype = float16, bfloat16
# gpumm: layout = nn, nt, tn, tt
# gpumm: arch = sm_90a

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from pathlib import Path

import cupy

from .passes.repack import ALIGN_LINES, Repack, align_lines
from .passes.slices import Slices
from .planning.costs import Costs
from .planning.panel import BK, strip_width
from .planning.plan import multiply
from .planning.problem import Matrix, Problem, cdiv, round_up
from .planning.schedule import Edge
from .planning.specialized import ARCH, SpecializedPlan, Tile
from .runtime.driver import LARGEST_CLUSTER, Entry, Gpu, Launch, tensor_map
from .runtime.structs import OUTPUT, TENSOR_MAP

SOURCE = Path(__file__).with_name("hopper.cu")
WIDTHS = {
    64: range(16, 257, 8),
    128: range(16, 257, 8),
    192: range(32, 193, 8),
}
TEAMS = ((1, 1), (2, 1), (1, 2), (2, 2), (4, 1), (1, 4), (4, 2), (2, 4))
PARTS = (2, 3, 4, 8)
MOST_PING_PONG_STEPS = 32  # With more it gains nothing.
BOX_BYTES = 64 * 128  # As in tiles/writer.cuh.


class HopperPlan(SpecializedPlan):
    PLANES = 1

    @cached_property
    def stays(self) -> bool:
        is_long = self.waves > 1 or self.problem.groups > 0
        return is_long and self.parts == self.slices.count == self.residents == 1

    @cached_property
    def entry(self) -> Entry:
        if self.stays:
            name = self.instance("many_tiles", self.problem.dtype)
        else:
            name = self.instance("one_tile", self.problem.dtype, self.slices.count > 1)
        return Entry(SOURCE, name, ARCH, self.problem.macros)

    @property
    def entries(self) -> list[Entry]:
        return super().entries + [ALIGN_LINES] * bool(self.scratch_bytes)

    @cached_property
    def edges(self) -> tuple[Edge, Edge]:
        if self.problem.groups:
            return Edge(), Edge()
        (bm, bn, down, across), by_columns = self.tile, self.problem.c.by_columns
        return (
            _edge(self.a.target, bm, across, along_c=by_columns),
            _edge(self.b.target, bn, down, along_c=not by_columns),
        )

    @property
    def clusters(self) -> int:
        return super().clusters if self.stays else self.jobs

    @property
    def buffer_bytes(self) -> int:
        return 2 * self.tile.bm // 64 * BOX_BYTES if self.stays else 0

    @cached_property
    def fewest_stages(self) -> int:
        """At the end they hold the boxes of C, and after those what the other parts have sent."""
        share = 16 * cdiv(self.tile.bn, 16 * self.parts)
        inbox = (self.parts - 1) * self.tile.bm * share * 4
        return max(2, cdiv(share, 64) + cdiv(inbox, self.stage_bytes))

    @property
    def fits(self) -> bool:
        if self.problem.groups and not self.stays:
            return False
        return self.stages >= max(self.fewest_stages, 3) and self.clusters < 2**16

    @property
    def hides_writing(self) -> bool:
        return self.stays

    def estimate(self, costs: Costs) -> float:
        copying = costs.repack_launch + costs.repack * self.scratch_bytes / self.gpu.memory_rate
        return super().estimate(costs) + (copying if self.scratch_bytes else 0)

    def product(self, a: int, b: int, output: bytes, work: bytes, scratch: int) -> list[Launch]:
        more = (work, self.map_of_c(output)) if self.takes_map_of_c else (work,)
        if not self.scratch_bytes:
            return [self.launch(a, b, output, *more)]
        copies = (scratch, scratch + self.a.nbytes)
        aligned = (copies[0] if self.a.planes else a, copies[1] if self.b.planes else b)
        return [*self.copy((a, b), copies), self.launch(*aligned, output, *more)]

    @property
    def takes_map_of_c(self) -> bool:
        return self.stays

    def map_of_c(self, output: bytes) -> bytes:
        c, (address, *_) = self.problem.c, OUTPUT.unpack(output)
        if not c.aligned:
            return TENSOR_MAP.pack()
        sizes = (c.width, c.lines, self.problem.batches)
        return tensor_map(address, sizes, c.pitch, (64, 64), c.stack_stride)

    def copy(self, sources: tuple[int, int], copies: tuple[int, int]) -> list[Launch]:
        return [align_lines(self.a, self.b, sources, copies)]


class PingPongPlan(HopperPlan):
    """For blocks that stay, with a short k. A warpgroup has the registers for 128 × 192 sums."""

    @cached_property
    def entry(self) -> Entry:
        name = self.instance("ping_pong", self.problem.dtype)
        return Entry(SOURCE, name, ARCH, self.problem.macros)

    @property
    def choices(self) -> tuple[str, ...]:
        return *super().choices, "ping-pong"

    @property
    def fits(self) -> bool:
        bm, bn, *_ = self.tile
        is_short = self.stays and self.steps <= MOST_PING_PONG_STEPS and not self.problem.groups
        return bm == 128 and bn <= 192 and is_short and super().fits

    def _between_tiles(self, costs: Costs) -> float:
        each = costs.rounded_alone + costs.scattered_alone * (not self.problem.c.aligned)
        return costs.next_turn + each * self.tile.bm * self.tile.bn


def _edge(matrix: Matrix, rows: int, sharers: int, along_c: bool) -> Edge:
    """For tiles of so many `rows`. Along the lines of any matrix, they start at multiples of 8."""
    if matrix.rows > rows:
        return Edge(last=round_up(matrix.rows, 1 if matrix.k_major and not along_c else 8) - rows)
    return Edge(spare=(rows - matrix.rows) // sharers if matrix.k_major else 0)


def plans(gpu: Gpu, problem: Problem) -> Iterator[HopperPlan]:
    if gpu.capability != 90 or problem.itemsize != 2:
        return
    # A tile's height is a multiple of 64 and its width one of 8, so try C both ways round.
    for turned in (problem, problem.transpose()):
        a, b = Repack.if_unaligned(turned.a), Repack.if_unaligned(turned.b)
        if problem.is_stacked and (a.planes or b.planes):
            return
        if problem.groups and not turned.transposed:  # Only a tile's width can follow its group.
            continue
        for tile in tiles(turned):
            if problem.groups and not _suits_groups(tile):
                continue
            for slices, parts in cuts(gpu, turned, tile):
                for residents in _residents(gpu, turned, tile, slices.count * parts):
                    choices = (gpu, turned, slices, tile, a, b, parts, residents)
                    both = (HopperPlan(*choices), PingPongPlan(*choices))
                    yield from (plan for plan in both if plan.fits)


def _suits_groups(tile: Tile) -> bool:
    """A team shares one group's rows. A tile narrows by 16 columns at a time, and three
    warpgroups lack the registers for that."""
    return tile.across == 1 and tile.down <= 2 and tile.bn % 16 == 0 and tile.bm <= 128


def _residents(gpu: Gpu, problem: Problem, tile: Tile, cuts: int) -> range:
    """How many blocks may share a multiprocessor. None for tiles that could not be the quickest,
    since estimating thousands of plans would hold up the first call at each shape."""
    waves = tile.teams(problem) * tile.team * cuts / gpu.multiprocessors
    most = tile.most_residents if tile.team == 1 else 1
    is_small = tile.bm * tile.bn < min(problem.m, 128) * min(problem.n, 96)
    too_small = is_small and waves > most and not problem.is_stacked
    too_large = waves < 0.4 and (tile.bn > 64 or tile.bm > 64 or tile.team > 1)
    return range(1, 1 if too_small or too_large else most + 1)


def tiles(problem: Problem, sizes: Mapping[int, Sequence[int]] = WIDTHS) -> Iterator[Tile]:
    for (bm, widths), (down, across) in product(sizes.items(), TEAMS):
        # Of the widths that need equally many tiles, the least will do, or the least whole strips.
        least = {
            (cdiv(problem.n, bn * across), _strips(problem, bn)): bn
            for bn in widths[::-1]
            if _strips(problem, bn) >= 16
        }
        for bn in sorted(least.values()):
            tile = Tile(bm, bn, down, across)
            if bm <= max(problem.m + 63, min(sizes)) and tile.suits(problem):
                yield tile


def _strips(problem: Problem, bn: int) -> int:
    return BK if problem.b.k_major else strip_width(bn)


def cuts(gpu: Gpu, problem: Problem, tile: Tile) -> Iterator[tuple[Slices, int]]:
    """The ways to cut k: not at all, within a cluster, or into slices for a second launch."""
    whole, teams = Slices.cut(problem, BK, 1), tile.teams(problem)
    yield whole, 1
    for parts in PARTS:
        none_empty = (parts - 1) * cdiv(whole.steps, parts) < whole.steps
        cluster = parts * tile.team
        residents = tile.most_residents if cluster < LARGEST_CLUSTER else 1
        if (
            none_empty
            and cluster <= LARGEST_CLUSTER
            and teams <= residents * gpu.clusters[cluster - 1]
        ):
            yield whole, parts
    slices = Slices.cut(problem, BK, max(gpu.clusters[tile.team - 1] // teams, 1))
    if slices.count > 2:
        yield slices, 1


def matmul(a: cupy.ndarray, b: cupy.ndarray, out: cupy.ndarray) -> None:
    multiply(plans, a, b, out)
