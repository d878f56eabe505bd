"""What the parts of a plan cost. They serve only to rank plans, and every plan is right.

A plan counts its own work: instructions, lines of cache and bytes. The clock, the memory's rate and
the number of multiprocessors are the device's. The factors here turn counts into time, and are
fitted to an H100 by benchmarks/fit_costs.py, which rewrites them.
"""

from typing import NamedTuple


class Costs(NamedTuple):
    # Memory. Times for a byte are in units of that at the memory's rated speed.
    read: float = 1.07  # A byte of A or B, once.
    stream: float = 1.02  # The same, if it leaves L2 first.
    write: float = 0.64  # A byte of C, which may stay in L2.
    l2: float = 0.585  # A byte from L2 to a group of multiprocessors, however many want it.
    l2_overreach: float = 0.0437  # One that only the unluckiest group reads.
    l2_clustered: float = 0.874  # A factor for both, if the blocks form clusters,
    l2_streamed: float = 1.21  # and if an operand leaves L2 first.
    l2_waste: float = 0.205  # A byte of a cache line that was not asked for.
    l2_ragged: float = 0.194  # A byte of a piece that begins within a sector.
    l2_overlap: float = 4.96  # See `slowest`: of L2 and all else.
    idle: float = 0.118  # More for a byte read, if no multiprocessor but one were asking.
    request: float = 0.0119  # A byte that a block asks for.
    latency: float = 538  # Cycles, here and below unless said otherwise.
    block: float = 5.87  # To start one of the first wave.
    overlap: float = 3.19  # See `slowest`: where no other is named.

    # tiles/specialized.cuh
    specialized_launch: float = 2.43  # Microseconds.
    wgmma: float = 1.09  # For each cycle at the tensor cores' rated speed.
    lone_warpgroup: float = 1.09  # A factor for that, if a block has only one.
    wgmma_read: float = 0.773  # For 128 bytes read from shared memory,
    filling: float = 0.427  # and for as many that TMA writes there.
    wgmma_step: float = 202  # The least that a step takes.
    wgmma_overlap: float = 4.78  # See `slowest`: within a step.
    third_step: float = 66.7  # More for a step, with a third warpgroup,
    team_step: float = 2.6  # and for each other block of its team.
    queued: float = 1810  # The latency of a stage while memory is busy.
    tma_line: float = 1.24
    tma_padding: float = 1.58  # A line outside the matrix.
    multicast: float = 580  # To start a team,
    teammate: float = 16  # and for each block of it after the first.
    exchange: float = 160  # To add the parts of k in a cluster,
    exchange_part: float = 103  # for each part,
    exchanged: float = 0.446  # and for each sum that a block sends.
    third_warpgroup: float = 128  # More for each next tile, since it has few registers and stages.
    next_tile: float = 295
    next_block: float = 1430
    rounded: float = 0.0844  # Each element of a tile that is written behind the next.
    stored: float = 0.045  # Each byte of any other.
    scattered: float = 0.149  # Each element more, if the lines of C are not aligned.

    # tiles/multistage.cuh
    multistage_launch: float = 1.82  # Microseconds.
    multistage_step: float = 271
    multistage_queued: float = 765  # The latency of a stage.
    fma: float = 1.32  # For 128 multiply-adds.
    fma_read: float = 0.1  # For 128 bytes of shared memory.
    mma: float = 2.59  # For each cycle at the tensor cores' rated speed.
    mma_read: float = 1.22
    copy: float = 0.643  # A warp's cp.async of 16 bytes a lane,
    narrow_copy: float = 3.84  # of less,
    plain_copy: float = 5.5  # and of elements that are too small for it.
    ragged_copy: float = 4.34  # More, if its lines straddle those of the cache,
    wasted_copy: float = 2.66  # and for each that would take the rest of those.
    spilled: float = 0.166  # Each sum that goes through shared memory,
    written_alone: float = 0.67  # More, if it leaves a register by itself, for an unaligned C.
    written: float = 0.162  # and each element of C.

    # scaled.cu, for each step
    fp8_column: float = 2.66  # What one warpgroup takes for a column,
    fp8_chunk: float = 148  # and to wait for a chunk and carry it.
    fp8_carry: float = 0.00458  # What all take together for a sum,
    fp8_row: float = 2.31  # and for a row of a chunk.

    # int4_packed.cu, for each group of 128 terms
    int4_launch: float = 1.5  # Microseconds, once.
    int4_strip: float = 20.8  # To widen 16 columns,
    int4_row: float = 4.16  # and for each row that they multiply.
    int4_read: float = 0.00543  # A byte of A or of the weights.
    int4_queued: float = 1440  # The latency of a warp's loads.

    # int4_hopper.cu, for each step
    widening: float = 2.85  # For each column of the weights.
    widening_step: float = 295  # The least that a warpgroup takes,
    widening_wait: float = 0.291  # and for each row of A.
    widening_l2: float = 0.0499  # A byte of A from L2, as for memory.

    # three_products_hopper.cu, for each step
    tf32: float = 0.908  # For each cycle at the tensor cores' rated speed.
    tf32_step: float = 479  # The least that a warpgroup takes,
    tf32_column: float = 9.76  # for each column,
    tf32_across: float = 34.3  # and more if the lines of A run across k.

    # passes/, each in microseconds and then for a byte of its workspace.
    slices_launch: float = 0.769
    slices: float = 1.53
    repack_launch: float = 1.09
    repack: float = 2
    unpack: float = 1.5
    unpack_kept: float = 0.693  # If it stays in L2.
    parts_launch: float = 0.516
    parts: float = 1.36
    split_launch: float = 2.81
    split: float = 2.66
    split_patch: float = 1.55  # Microseconds for each patch that a block takes after its first.

    def slowest(self, *times: float) -> float:
        return slowest(self.overlap, *times)


def slowest(overlap: float, *times: float) -> float:
    """Of things that run at once: their sum if `overlap` is 1, and nearer the most as it grows."""
    return sum(time**overlap for time in times) ** (1 / overlap)


FITTED = Costs()
