"""Plans for the kernels that are built on tiles/specialized.cuh."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import ClassVar, NamedTuple

from ..passes.repack import Repack
from ..runtime.driver import Launch
from ..runtime.structs import CLUSTER_WORK, SEATS
from . import schedule
from .costs import Costs, slowest
from .panel import BK, Panel
from .plan import Plan, spell
from .problem import CACHE_LINE, Problem, cdiv
from .seating import GROUP
from .traffic import SECTOR, Traffic

ARCH = "sm_90a"
MOST_STAGES = 16
WGMMA_RATE = 2048  # Multiply-adds in a cycle of a multiprocessor.
OTHER_SHARED_BYTES = 2048  # The barriers, padding, and what the driver keeps for each block.
# If all blocks ask for the same lines of a thin operand, they queue at L2. In the fitted times the
# wait for memory hides that, but not in a warm call. So a team that shares it is favoured.
CROWD = 0.08  # Of its time.
THIN = 128  # Rows.


class Tile(NamedTuple):
    bm: int
    bn: int
    down: int = 1  # A team is down × across tiles, whose blocks share what they fetch.
    across: int = 1

    @property
    def team(self) -> int:
        return self.down * self.across

    @property
    def most_residents(self) -> int:
        """How many blocks may share a multiprocessor, as in hopper.cu."""
        return 2 if self.bm + self.bn <= 192 else 1

    def teams(self, problem: Problem) -> int:
        return problem.tiles(self.bm * self.down, self.bn * self.across)

    def suits(self, problem: Problem) -> bool:
        """False if a part of every team would lie outside C."""
        return problem.m > self.bm * (self.down - 1) and problem.n > self.bn * (self.across - 1)


@dataclass(frozen=True, eq=False)
class SpecializedPlan(Plan):
    PLANES: ClassVar[int]  # The numbers that a stage has for each element.
    ITEMSIZE: ClassVar[int] = 2  # Of those numbers.
    TILING: ClassVar[str] = "Tiling"  # The template that lays out a stage.
    tile: Tile
    a: Repack
    b: Repack
    parts: int = 1  # Of k, each for one team of a cluster.
    residents: int = 1  # How many blocks share a multiprocessor.

    def instance(self, kernel: str, element: str, *more: object) -> str:
        tile, majors = self.tile, (self.a.target.k_major, self.b.target.k_major)
        tiling = spell(self.TILING, element, tile.bm, tile.bn, *majors, self.PLANES)
        pipeline = spell("Pipeline", tiling, self.stages, tile.down, tile.across, self.parts)
        c = self.slices.partial if self.slices.count > 1 else self.problem.c
        return spell(kernel, pipeline, c.by_columns, c.aligned, *more)

    @property
    def choices(self) -> tuple[str, ...]:
        bm, bn, down, across = self.tile
        team = f"team {down}x{across}" * (self.tile.team > 1)
        return (
            f"{bm}x{bn}",
            team,
            f"{self.parts} parts" * (self.parts > 1),
            "paired" * (self.residents > 1),
        )

    @property
    def stays(self) -> bool:
        """Whether a block walks through several tiles."""
        return self.waves > 1

    @property
    def scratch_bytes(self) -> int:
        return self.a.nbytes + self.b.nbytes

    @property
    def piece(self) -> tuple[int, int, int]:
        return self.tile.bm * self.tile.down, self.tile.bn * self.tile.across, self.parts

    @property
    def cluster(self) -> int:
        return self.tile.team * self.parts

    @cached_property
    def jobs(self) -> int:
        """The pieces of work, each for one cluster."""
        return self.tile.teams(self.problem) * self.slices.count

    @cached_property
    def slots(self) -> int:
        """How many clusters run at once."""
        return self.residents * self.gpu.clusters[self.cluster - 1]

    @cached_property
    def waves(self) -> int:
        return cdiv(self.jobs, self.slots)

    @property
    def clusters(self) -> int:
        """The fewest that need no extra wave. How many tiles groups make is not known here."""
        if self.problem.groups:
            return min(self.tile_list.capacity, self.gpu.clusters[self.cluster - 1])
        return cdiv(self.jobs, self.waves)

    @cached_property
    def order(self) -> schedule.Order:
        is_one_wave = self.jobs <= self.gpu.clusters[self.cluster - 1] and not self.problem.groups
        if self.cluster > 1 and is_one_wave and self.residents == 1:
            return schedule.seated(self.gpu, self.grid, self.jobs, self.steps)
        return schedule.banded(self.grid)

    @cached_property
    def steps(self) -> int:
        return cdiv(self.slices.steps, self.parts)

    @property
    def buffer_bytes(self) -> int:
        """The shared memory that the kernel uses beyond its stages."""
        return 0

    @cached_property
    def stage_bytes(self) -> int:
        return (self.planes_of_a * self.tile.bm + self.PLANES * self.tile.bn) * BK * 2

    @property
    def planes_of_a(self) -> int:
        return self.PLANES

    @cached_property
    def stages(self) -> int:
        room = self.gpu.shared_bytes // self.residents - OTHER_SHARED_BYTES - self.buffer_bytes
        return min(room // self.stage_bytes, MOST_STAGES)

    @property
    def shared(self) -> int:
        return self.stages * self.stage_bytes + self.buffer_bytes

    @cached_property
    def streams(self) -> tuple[bool, bool]:
        """Of A and of B. Not if several pieces read it: one that falls behind would find it gone
        from L2, and never catch up. How many read a group's weights is not known here."""
        (a, b), grid = schedule.streaming(self.gpu, self.problem), self.grid
        return (a, b) if self.problem.groups else (a and grid.across == 1, b and grid.down == 1)

    @cached_property
    def panels(self) -> tuple[Panel, Panel]:
        """Of A and of B."""
        bm, bn, down, across = self.tile
        edges, streams = self.edges, self.streams
        return (
            Panel(self.a.target, self.planes_of_a, bm, across, edges[0], streams[0], self.ITEMSIZE),
            Panel(self.b.target, self.PLANES, bn, down, edges[1], streams[1], self.ITEMSIZE),
        )

    @property
    def meets_first(self) -> bool:
        """Blocks that ask for the same whole cache line share one read of L2, so each can fetch
        its first stages alone. For parts of lines they do not, and a large team had better wait."""
        ragged = (panel.sharers > 1 and panel.straddling > 0.5 for panel in self.panels)
        return self.tile.team > 2 and any(ragged)

    @cached_property
    def traffic(self) -> Traffic:
        a, b = self.panels
        shares = (a.spread - 1, b.spread - 1), (a.straddling, b.straddling)
        width = self.tile.bn * self.problem.itemsize
        split = SECTOR / width if width % SECTOR and not self.problem.c.by_columns else 0
        return Traffic.of(
            self.gpu, self.problem, self.grid, self.order, *shares, self.streams, split
        )

    @property
    def microseconds(self) -> float:
        problem, grid = self.problem, self.grid
        rows, pieces = min((problem.m, grid.down), (problem.n, grid.across))
        is_thin = rows <= THIN and pieces == 1 and not problem.is_stacked
        can_be_warm = problem.operand_bytes <= schedule.L2_KEEPS * self.gpu.l2_bytes
        is_favoured = is_thin and can_be_warm and self.tile.team > 1 and self.parts == 1
        return super().microseconds * (1 - CROWD * is_favoured)

    def estimate(self, costs: Costs) -> float:
        gpu, tile = self.gpu, self.tile
        full = min(self.jobs, self.clusters, self.slots)
        last = self.jobs - (self.waves - 1) * full
        waves = self._wave(costs, max(last, 1))
        if self.waves > 1:
            waves += (self.waves - 1) * self._wave(costs, full)
        short = (tile.bm / tile.across + tile.bn / tile.down) * (-self.problem.k % BK) / BK
        cycles = costs.block * full * self.cluster + self._ends(costs)
        if self.waves > 1:
            cycles = cycles + (self.waves - 1) * self._between_tiles(costs)
        cycles = cycles + costs.tma_short * short * self.waves * self.residents
        # Several short lines lie in one of the cache, and each piece asks for each of them alone.
        in_one = CACHE_LINE // (self.problem.k * self.problem.itemsize)
        cycles = cycles + costs.tma_crowd * max(in_one - 1, 0) * max(
            self.grid.down, self.grid.across
        )
        return (
            costs.specialized_launch
            + waves
            + self._throttling(costs)
            + cycles / gpu.megahertz
            + self.slices.microseconds(gpu, costs)
        )

    @property
    def hides_writing(self) -> bool:
        """Whether a tile is written while the next is summed."""
        return False

    def _throttling(self, costs: Costs) -> float:
        """Microseconds. In a long product the clock falls, and the more so the more L2 works."""
        multiplying = self.waves * self.steps * self.math / self.gpu.megahertz
        return costs.heat * self.traffic.asked * multiplying / (multiplying + costs.heat_time)

    def _between_tiles(self, costs: Costs) -> float:
        """Cycles from a multiprocessor's last step of one tile to its first of the next."""
        bm, bn, *_ = self.tile
        if self.hides_writing:
            return costs.next_tile + costs.rounded * bm * bn + costs.third_warpgroup * (bm > 128)
        return self._ends(costs) + (costs.next_tile if self.stays else costs.next_block)

    def _wave(self, costs: Costs, clusters: int) -> float:
        """Microseconds for the steps of so many clusters that run at once."""
        sharers = cdiv(clusters, self.gpu.clusters[self.cluster - 1])
        reading = (self.traffic.read + self.traffic.streamed) * self.gpu.megahertz
        memory_load = min(reading / (self.waves * self.steps * sharers * self.math), 1)
        step = slowest(
            costs.wgmma_overlap,
            *self._multiplying(costs, sharers),
            sharers * self._loading(costs),
            costs.queued * memory_load / (self.stages - 1),
        )
        bm, _, down, across = self.tile
        step = step + costs.third_step * (bm > 128)
        step = step + costs.square_step * (down > 1 and across > 1)
        busy = self.steps * step / self.gpu.megahertz
        drift = self.steps / (self.steps + costs.drift_steps)
        return self.traffic.beside(costs, busy, clusters / self.jobs, self._sharing(costs), drift)

    def _sharing(self, costs: Costs) -> float:
        factors = (
            (costs.l2_seated if self.order.seats else costs.l2_clustered, self.cluster > 1),
            (costs.l2_uneven, self.cluster == 1 and self.clusters % GROUP > 0),
            (costs.l2_parts, self.parts > 1),
            (costs.l2_long_team, max(self.tile.down, self.tile.across) > 2),
            (costs.l2_waves, self.waves > 1),
        )
        return prod(factor for factor, applies in factors if applies)

    @property
    def math(self) -> float:
        """Cycles for a block's step at the tensor cores' rated speed."""
        return (2 * self.PLANES - 1) * self.tile.bm * self.tile.bn * BK / WGMMA_RATE

    def _multiplying(self, costs: Costs, sharers: int) -> tuple[float, ...]:
        """Cycles of each thing that may limit a step of so many blocks on a multiprocessor."""
        (bm, bn, *_), math = self.tile, sharers * self.math
        reads = sharers * (2 * self.PLANES - 1) * bm // 64 * (64 + bn)
        return (
            costs.wgmma * math * (costs.lone_warpgroup if bm == 64 else 1),
            costs.wgmma_read * reads + costs.filling * sharers * self.stage_bytes / CACHE_LINE,
            costs.wgmma_step,
        )

    def _loading(self, costs: Costs) -> float:
        """Cycles for a stage to enter the slowest multiprocessor."""
        a, b = self.panels
        inside, outside = a.lines + b.lines, a.outside + b.outside
        return costs.tma_line * inside + costs.tma_padding * outside

    def _ends(self, costs: Costs) -> float:
        """Cycles to start a tile and to write it."""
        tile, problem = self.tile, self.problem
        elements = min(tile.bm, problem.m) * min(tile.bn, problem.n) / self.parts
        itemsize = 4 if self.slices.count > 1 else problem.itemsize
        writing = elements * (costs.stored * itemsize + costs.scattered * (not problem.c.aligned))
        sent = tile.bm * tile.bn * (1 - 1 / self.parts)
        exchange = costs.exchange + costs.exchange_part * self.parts + costs.exchanged * sent
        return (
            costs.multicast * (tile.team > 1)
            + costs.first_stages * self._loading(costs)
            + exchange * (self.parts > 1)
            + writing
        )

    def launch(self, a: int, b: int, output: bytes, work: bytes, *more: bytes) -> Launch:
        """`a` and `b` are the addresses of what TMA reads."""
        seats = self.order.seats or bytes(range(SEATS))
        work = CLUSTER_WORK.pack(work, seats, *self.streams, self.meets_first)
        return Launch(
            self.entry, (self.cluster, len(self.order.seats) or self.clusters),
            self.map_of_a(a), self.panels[1].map(b), output, work, *more,
            shared=self.shared, cluster=self.cluster,
        )  # fmt: skip

    def map_of_a(self, address: int) -> bytes:
        return self.panels[0].map(address)
