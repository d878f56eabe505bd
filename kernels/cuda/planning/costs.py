"""What the parts of a plan cost. They serve only to rank plans, and every plan is right.

A plan counts its own work: instructions, lines of cache and bytes. The clock, the memory's rate and
the number of multiprocessors are the device's. The factors here turn counts into time, and are
fitted to an H100 by benchmarks/fit_costs.py, which rewrites them.
"""

from typing import NamedTuple


class Costs(NamedTuple):
    # Memory. Times for a byte are in units of that at the memory's rated speed.
    read: float = 1.12  # A byte of A or B, once.
    stream: float = 1.06  # The same, if it leaves L2 first.
    write: float = 0.427  # A byte of C, which may stay in L2.
    split_write: float = 8.74  # More, if another tile writes the rest of its sector.
    l2: float = 0.285  # A byte from L2 to a group of multiprocessors, however many want it.
    l2_overreach: float = 0.0251  # One that only the unluckiest group reads.
    l2_drift: float = 0.394  # More for any of them, once blocks have drifted apart,
    l2_drift_of_a: float = 0.046  # and then for each byte of A that is asked for.
    l2_fill: float = 0.299  # A byte that enters L2 from memory.
    l2_waste: float = 0.168  # A byte of a cache line that was not asked for.
    l2_ragged: float = 0.171  # A byte of a piece that begins within a sector.
    l2_overlap: float = 19.2  # See `slowest`: of L2 and all else.
    idle: float = 0.0858  # More for a byte read, if no multiprocessor but one were asking.
    latency: float = 476  # Cycles, here and below unless said otherwise.
    block: float = 5.66  # To start one of the first wave.
    overlap: float = 3.43  # See `slowest`: where no other is named.

    # tiles/specialized.cuh
    specialized_launch: float = 2.38  # Microseconds.
    wgmma: float = 1.11  # For each cycle at the tensor cores' rated speed.
    lone_warpgroup: float = 1.15  # A factor for that, if a block has only one.
    wgmma_read: float = 1.11  # For 128 bytes read from shared memory,
    filling: float = 0.201  # and for as many that TMA writes there.
    wgmma_step: float = 219  # The least that a step takes.
    wgmma_overlap: float = 7.44  # See `slowest`: within a step.
    third_step: float = 32  # More for a step, with a third warpgroup,
    team_step: float = 0.617  # for each other block of its team,
    square_step: float = 30.2  # and if the team shares both operands.
    queued: float = 2530  # The latency of a stage while memory is busy.
    drift_steps: float = 8.36  # With so many, blocks have drifted half as far apart as they will.
    l2_clustered: float = 0.601  # A factor for what a group reads, if the blocks form clusters,
    l2_seated: float = 1.28  # or seated ones, whose reads are counted and not expected.
    l2_parts: float = 0.608  # Another, if a cluster has parts of k,
    l2_long_team: float = 0.415  # if more than two blocks fetch for each other,
    l2_waves: float = 1.4  # and if there are several waves.
    first_stages: float = 1.19  # How many stages' loads a tile waits for at its start.
    tma_line: float = 1.14
    tma_padding: float = 2.72  # A line outside the matrix.
    tma_short: float = 4.2  # A line that a block fetches beyond the end of k.
    multicast: float = 598  # To start a team.
    exchange: float = 93.6  # To add the parts of k in a cluster,
    exchange_part: float = 204  # for each part,
    exchanged: float = 0.495  # and for each sum that a block sends.
    third_warpgroup: float = 735  # More for each next tile, since it has few registers and stages.
    next_tile: float = 307
    next_block: float = 1630
    rounded: float = 0.106  # Each element of a tile that is written behind the next.
    stored: float = 0.0667  # Each byte of any other.
    scattered: float = 0.158  # Each element more, if the lines of C are not aligned.

    # tiles/multistage.cuh
    multistage_launch: float = 1.82  # Microseconds.
    multistage_step: float = 248
    multistage_queued: float = 922  # The latency of a stage.
    fma: float = 1.21  # For 128 multiply-adds.
    fma_read: float = 0.0566  # For 128 bytes of shared memory.
    mma: float = 2.51  # For each cycle at the tensor cores' rated speed.
    mma_read: float = 1.11
    copy: float = 3.21  # A warp's cp.async of 16 bytes a lane,
    narrow_copy: float = 4.08  # of less,
    plain_copy: float = 6.09  # and of elements that are too small for it.
    ragged_copy: float = 7.36  # More, if its lines straddle those of the cache,
    wasted_copy: float = 2.56  # and for each that would take the rest of those.
    spilled: float = 0.198  # Each sum that goes through shared memory,
    written_alone: float = 0.625  # More, if it leaves a register by itself, for an unaligned C.
    written: float = 0.212  # and each element of C.

    # dot_products.cu
    dot_launch: float = 2.06  # Microseconds.
    dot_read: float = 1.02  # A byte of the weights, as for memory.
    dot_queued: float = 1840  # The latency of a thread's loads.
    dot_term: float = 10.1  # For a block, and each element that a thread loads,
    dot_sum: float = 66  # and each sum that it keeps.

    # scaled.cu, for each step
    fp8_column: float = 2.74  # What one warpgroup takes for a column,
    fp8_chunk: float = 167  # and to wait for a chunk and carry it.
    fp8_carry: float = 0.00455  # What all take together for a sum,
    fp8_row: float = 2.15  # and for a row of a chunk.

    # int4_packed.cu, for each group of 128 terms
    int4_launch: float = 1.61  # Microseconds, once.
    int4_strip: float = 17  # To widen 16 columns,
    int4_row: float = 4.89  # and for each row that they multiply.
    int4_read: float = 0.00367  # A byte of A or of the weights.
    int4_queued: float = 1660  # The latency of a warp's loads.

    # int4_hopper.cu, for each step
    widening: float = 2.82  # For each column of the weights.
    widening_step: float = 328  # The least that a warpgroup takes,
    widening_wait: float = 0.0742  # and for each row of A.
    widening_l2: float = 0.0304  # A byte of A from L2, as for memory.

    # three_products_hopper.cu, for each step
    tf32: float = 0.983  # For each cycle at the tensor cores' rated speed.
    tf32_step: float = 486  # The least that a warpgroup takes,
    tf32_column: float = 9.24  # for each column,
    tf32_across: float = 18.3  # and more if the lines of A run across k.

    # passes/, each in microseconds and then for a byte of its workspace.
    slices_launch: float = 0.968
    slices: float = 1.31
    repack_launch: float = 0.96
    repack: float = 1.98
    unpack: float = 2.69
    unpack_kept: float = 1.39  # If it stays in L2.
    parts_launch: float = 0.43
    parts: float = 2.01
    split_launch: float = 2.99
    split: float = 2.76
    split_patch: float = 11  # Microseconds for each patch that a block takes after its first.

    def slowest(self, *times: float) -> float:
        return slowest(self.overlap, *times)


def slowest(overlap: float, *times: float) -> float:
    """Of things that run at once: their sum if `overlap` is 1, and nearer the most as it grows."""
    total = sum(times)
    return total * sum((time / total) ** overlap for time in times) ** (1 / overlap)


FITTED = Costs()
