"""What the parts of a plan cost. They serve only to rank plans, and every plan is right.

A plan counts its own work: instructions, lines of cache and bytes. The clock, the memory's rate and
the number of multiprocessors are the device's. The factors here turn counts into time, and are
fitted to an H100 by benchmarks/fit_costs.py, which rewrites them.
"""

from typing import NamedTuple


class Costs(NamedTuple):
    # Memory. Times for a byte are in units of that at the memory's rated speed.
    read: float = 1.16  # A byte of A or B, once.
    stream: float = 1.06  # The same, if it leaves L2 first.
    write: float = 0.503  # A byte of C, which may stay in L2.
    split_write: float = 12.6  # More, if another tile writes the rest of its sector.
    l2: float = 0.399  # A byte from L2 to a group of multiprocessors, however many want it.
    l2_overreach: float = 0.206  # One that only the unluckiest group reads.
    l2_drift: float = 0.294  # More for any of them, once blocks have drifted apart,
    l2_drift_of_a: float = 0.0368  # and then for each byte of A that is asked for.
    l2_fill: float = 0.348  # A byte that enters L2 from memory.
    l2_waste: float = 0.181  # A byte of a cache line that was not asked for.
    l2_ragged: float = 0.22  # A byte of a piece that begins within a sector.
    l2_overlap: float = 23.3  # See `slowest`: of L2 and all else.
    idle: float = 0.11  # More for a byte read, if no multiprocessor but one were asking.
    latency: float = 1200  # Cycles, here and below unless said otherwise.
    block: float = 4.12  # To start one of the first wave.
    overlap: float = 4.28  # See `slowest`: where no other is named.

    # tiles/specialized.cuh
    specialized_launch: float = 1.98  # Microseconds.
    wgmma: float = 1.14  # For each cycle at the tensor cores' rated speed.
    lone_warpgroup: float = 1.13  # A factor for that, if a block has only one.
    wgmma_read: float = 1.06  # For 128 bytes read from shared memory,
    filling: float = 0.45  # and for as many that TMA writes there.
    wgmma_step: float = 252  # The least that a step takes.
    wgmma_overlap: float = 9.55  # See `slowest`: within a step.
    third_step: float = 35.9  # More for a step, with a third warpgroup,
    square_step: float = 39.4  # and if a team shares both operands.
    queued: float = 2810  # The latency of a stage while memory is busy.
    drift_steps: float = 24.9  # With so many, blocks have drifted half as far apart as they will.
    l2_clustered: float = 0.807  # A factor for what a group reads, if the blocks form clusters,
    l2_seated: float = 1.26  # or seated ones, whose reads are counted,
    l2_uneven: float = 1.12  # or if lone blocks fill the groups unevenly.
    l2_parts: float = 0.816  # Another, if a cluster has parts of k,
    l2_long_team: float = 0.558  # if more than two blocks fetch for each other,
    l2_waves: float = 1.23  # and if there are several waves.
    first_stages: float = 1.97  # How many stages' loads a tile waits for at its start.
    tma_line: float = 1.21
    tma_padding: float = 3.23  # A line outside the matrix.
    tma_short: float = 4.93  # A line that a block fetches beyond the end of k.
    tma_crowd: float = 0.512  # A request that queues for the same line of the cache.
    multicast: float = 847  # To start a team.
    exchange: float = 90.6  # To add the parts of k in a cluster,
    exchange_part: float = 295  # for each part,
    exchanged: float = 0.495  # and for each sum that a block sends.
    third_warpgroup: float = 946  # More for each next tile, since it has few registers and stages.
    next_tile: float = 689
    next_block: float = 2200
    rounded: float = 0.0859  # Each element of a tile that is written behind the next.
    next_turn: float = 439  # As `next_tile` and `rounded`, in ping-pong.
    rounded_alone: float = 0.069
    stored: float = 0.0704  # Each byte of any other.
    scattered: float = 0.146  # Each element more, if the lines of C are not aligned.

    # tiles/multistage.cuh
    multistage_launch: float = 1.23  # Microseconds.
    multistage_step: float = 125
    multistage_queued: float = 1580  # The latency of a stage.
    fma: float = 0.833  # For 128 multiply-adds.
    fma_read: float = 0.583  # For 128 bytes of shared memory.
    mma: float = 2.73  # For each cycle at the tensor cores' rated speed.
    mma_read: float = 2.1
    copy: float = 4.09  # A warp's cp.async of 16 bytes a lane,
    narrow_copy: float = 2.62  # of less,
    plain_copy: float = 7.01  # and of elements that are too small for it.
    ragged_copy: float = 4.7  # More, if its lines straddle those of the cache,
    wasted_copy: float = 3.52  # and for each that would take the rest of those.
    spilled: float = 0.162  # Each sum that goes through shared memory,
    written_alone: float = 0.334  # More, if it leaves a register by itself, for an unaligned C.
    written: float = 0.301  # and each element of C.
    adding: float = 11.5  # To add the sums of each group of threads, one after the other.

    # _dot_products.cu
    dot_launch: float = 1.32  # Microseconds.
    dot_read: float = 1.03  # A byte of the weights, as for memory.
    dot_queued: float = 2280  # The latency of a thread's loads.
    dot_term: float = 13.8  # For a block, and each element that a thread loads,
    dot_sum: float = 90  # and each sum that it keeps.

    # _low_rank.cu
    rank_launch: float = 0.632  # Microseconds.
    rank_write: float = 1.24  # A byte of C, as for memory.
    rank_queued: float = 2240  # The latency of a warp's first loads,
    rank_strip: float = 537  # and of each strip.
    rank_term: float = 2.4  # For a block, and each term of B that it loads.

    # scaled.cu, for each step
    fp8_column: float = 3.06  # What one warpgroup takes for a column,
    fp8_chunk: float = 201  # and to wait for a chunk and carry it.
    fp8_carry: float = 0.00155  # What all take together for a sum,
    fp8_row: float = 2.62  # and for a row of a chunk.

    # int4_packed.cu, for each group of 128 terms
    int4_launch: float = 1.07  # Microseconds, once.
    int4_strip: float = 14.3  # To widen 16 columns,
    int4_row: float = 6.04  # and for each row that they multiply.
    int4_read: float = 0.00289  # A byte of A or of the weights.
    int4_queued: float = 1690  # The latency of a warp's loads.

    # int4_hopper.cu, for each step
    widening: float = 3.16  # For each column of the weights.
    widening_step: float = 382  # The least that a warpgroup takes,
    widening_wait: float = 0.0159  # and for each row of A.
    widening_l2: float = 0.0244  # A byte of A from L2, as for memory.

    # three_products_hopper.cu, for each step
    tf32: float = 1.09  # For each cycle at the tensor cores' rated speed.
    tf32_step: float = 622  # The least that a warpgroup takes,
    tf32_column: float = 8.31  # for each column,
    tf32_across: float = 5.67  # and more if the lines of A run across k.

    # passes/, each in microseconds and then for a byte of its workspace.
    slices_launch: float = 0.967
    slices: float = 1.97
    repack_launch: float = 1.47
    repack: float = 1.68
    unpack: float = 3.31
    unpack_kept: float = 1.97  # If it stays in L2.
    parts_launch: float = 0.442
    parts: float = 1.51
    split_launch: float = 2.49
    split: float = 2.73
    split_patch: float = 3.36  # Microseconds for each patch that a block takes after its first.

    def slowest(self, *times: float) -> float:
        return slowest(self.overlap, *times)


def slowest(overlap: float, *times: float) -> float:
    """Of things that run at once: their sum if `overlap` is 1, and nearer the most as it grows."""
    total = sum(times)
    return total * sum((time / total) ** overlap for time in times) ** (1 / overlap)


FITTED = Costs()
