"""What the parts of a plan cost. They serve only to rank plans, and every plan is right.

A plan counts its own work: instructions, lines of cache and bytes. The clock, the memory's rate and
the number of multiprocessors are the device's. The factors here turn counts into time, and are
fitted to an H100 by benchmarks/fit_costs.py, which rewrites them.
"""

from typing import NamedTuple


class Costs(NamedTuple):
    # Memory. Times for a byte are in units of that at the memory's rated speed.
    read: float = 1.09  # A byte of A or B, once.
    stream: float = 1.02  # The same, if it leaves L2 first.
    write: float = 0.623  # A byte of C, which may stay in L2.
    l2: float = 0.661  # A byte from L2 to a group of multiprocessors, however many want it.
    l2_overreach: float = 0.0449  # One that only the unluckiest group reads.
    l2_clustered: float = 0.815  # A factor for both, if the blocks form clusters,
    l2_streamed: float = 1.21  # and if an operand leaves L2 first.
    l2_waste: float = 0.185  # A byte of a cache line that was not asked for.
    l2_ragged: float = 0.186  # A byte of a piece that begins within a sector.
    l2_overlap: float = 7.24  # See `slowest`: of L2 and all else.
    idle: float = 0.119  # More for a byte read, if no multiprocessor but one were asking.
    request: float = 0.0129  # A byte that a block asks for.
    latency: float = 546  # Cycles, here and below unless said otherwise.
    block: float = 5.75  # To start one of the first wave.
    overlap: float = 3.55  # See `slowest`: where no other is named.

    # tiles/specialized.cuh
    specialized_launch: float = 2.42  # Microseconds.
    wgmma: float = 1.04  # For each cycle at the tensor cores' rated speed.
    wgmma_read: float = 0.659  # For 128 bytes read from shared memory,
    filling: float = 0.411  # and for as many that TMA writes there.
    wgmma_step: float = 189  # The least that a step takes.
    wgmma_overlap: float = 5.3  # See `slowest`: within a step.
    third_step: float = 61.2  # More for a step, with a third warpgroup,
    team_step: float = 2.55  # and for each other block of its team.
    queued: float = 2320  # The latency of a stage while memory is busy.
    tma_line: float = 1.32
    tma_padding: float = 1.59  # A line outside the matrix.
    multicast: float = 633  # To start a team,
    teammate: float = 15.8  # and for each block of it after the first.
    exchange: float = 160  # To add the parts of k in a cluster,
    exchange_part: float = 105  # for each part,
    exchanged: float = 0.372  # and for each sum that a block sends.
    third_warpgroup: float = 129  # More for each next tile, since it has few registers and stages.
    next_tile: float = 299
    next_block: float = 1440
    rounded: float = 0.0925  # Each element of a tile that is written behind the next.
    stored: float = 0.0512  # Each byte of any other.
    scattered: float = 0.15  # Each element more, if the lines of C are not aligned.

    # tiles/multistage.cuh
    multistage_launch: float = 1.79  # Microseconds.
    multistage_step: float = 285
    multistage_queued: float = 766  # The latency of a stage.
    fma: float = 1.38  # For 128 multiply-adds.
    fma_read: float = 0.101  # For 128 bytes of shared memory.
    mma: float = 2.63  # For each cycle at the tensor cores' rated speed.
    mma_read: float = 1.24
    copy: float = 0.659  # A warp's cp.async of 16 bytes a lane,
    narrow_copy: float = 3.92  # of less,
    plain_copy: float = 5.64  # and of elements that are too small for it.
    ragged_copy: float = 4.45  # More, if its lines straddle those of the cache,
    wasted_copy: float = 2.73  # and for each that would take the rest of those.
    spilled: float = 0.172  # Each sum that goes through shared memory,
    written_alone: float = 0.672  # More, if it leaves a register by itself, for an unaligned C.
    written: float = 0.162  # and each element of C.

    # scaled.cu, for each step
    fp8_column: float = 2.72  # What one warpgroup takes for a column,
    fp8_chunk: float = 149  # and to wait for a chunk and carry it.
    fp8_carry: float = 0.00458  # What all take together for a sum,
    fp8_row: float = 2.3  # and for a row of a chunk.

    # int4_packed.cu, for each group of 128 terms
    int4_launch: float = 1.47  # Microseconds, once.
    int4_strip: float = 20.7  # To widen 16 columns,
    int4_row: float = 4.1  # and for each row that they multiply.
    int4_read: float = 0.00542  # A byte of A or of the weights.
    int4_queued: float = 1450  # The latency of a warp's loads.

    # int4_hopper.cu, for each step
    widening: float = 2.89  # For each column of the weights.
    widening_step: float = 292  # The least that a warpgroup takes,
    widening_wait: float = 0.289  # and for each row of A.
    widening_l2: float = 0.0498  # A byte of A from L2, as for memory.

    # three_products_hopper.cu, for each step
    tf32: float = 0.885  # For each cycle at the tensor cores' rated speed.
    tf32_step: float = 515  # The least that a warpgroup takes,
    tf32_column: float = 9.62  # for each column,
    tf32_across: float = 34.3  # and more if the lines of A run across k.

    # passes/, each in microseconds and then for a byte of its workspace.
    slices_launch: float = 0.76
    slices: float = 2.04
    repack_launch: float = 1.1
    repack: float = 2.07
    unpack: float = 1.5
    unpack_kept: float = 0.693  # If it stays in L2.
    parts_launch: float = 0.5
    parts: float = 1.34
    split_launch: float = 2.88
    split: float = 2.86
    split_patch: float = 1.55  # Microseconds for each patch that a block takes after its first.

    def slowest(self, *times: float) -> float:
        return slowest(self.overlap, *times)


def slowest(overlap: float, *times: float) -> float:
    """Of things that run at once: their sum if `overlap` is 1, and nearer the most as it grows."""
    return sum(time**overlap for time in times) ** (1 / overlap)


FITTED = Costs()
