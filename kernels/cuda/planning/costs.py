"""What the parts of a plan cost. They serve only to rank plans, and every plan is right.

A plan counts its own work: instructions, lines of cache and bytes. The clock, the memory's rate and
the number of multiprocessors are the device's. The factors here turn counts into time, and are
fitted to an H100 by benchmarks/fit_costs.py, which rewrites them.
"""

from typing import NamedTuple


class Costs(NamedTuple):
    # Memory. Times for a byte are in units of that at the memory's rated speed.
    read: float = 1.19  # A byte of A or B, once.
    stream: float = 1.06  # The same, if it leaves L2 first.
    write: float = 0.247  # A byte of C, which may stay in L2.
    split_write: float = 13.4  # More, if another tile writes the rest of its sector.
    l2: float = 0.283  # A byte from L2 to a group of multiprocessors, however many want it.
    l2_overreach: float = 0.196  # One that only the unluckiest group reads.
    l2_drift: float = 0.418  # More for any of them, once blocks have drifted apart.
    l2_asked: float = 0.00371  # The same, for each piece that asks for it.
    l2_shared: float = 0.0348  # A byte of an operand that several pieces read.
    l2_fill: float = 0.267  # A byte that enters L2 from memory.
    l2_waste: float = 0.158  # A byte of a cache line that was not asked for.
    l2_ragged: float = 0.221  # A byte of a piece that begins within a sector.
    l2_overlap: float = 38.7  # See `slowest`: of L2 and all else.
    idle: float = 0.097  # More for a byte read, if no multiprocessor but one were asking.
    latency: float = 1610  # Cycles, here and below unless said otherwise.
    block: float = 5.39  # To start one of the first wave.
    overlap: float = 3.98  # See `slowest`: where no other is named.

    # tiles/specialized.cuh
    specialized_launch: float = 2.09  # Microseconds.
    wgmma: float = 1.15  # For each cycle at the tensor cores' rated speed.
    lone_warpgroup: float = 1.14  # A factor for that, if a block has only one.
    wgmma_read: float = 0.755  # For 128 bytes read from shared memory,
    filling: float = 0.93  # and for as many that TMA writes there.
    wgmma_step: float = 243  # The least that a step takes.
    wgmma_overlap: float = 19.5  # See `slowest`: within a step.
    third_step: float = 34.4  # More for a step, with a third warpgroup,
    square_step: float = 32.4  # and if a team shares both operands.
    queued: float = 2920  # The latency of a stage while memory is busy.
    drift_steps: float = 10.9  # With so many, blocks have drifted half as far apart as they will.
    l2_clustered: float = 0.666  # A factor for what a group reads, if the blocks form clusters,
    l2_seated: float = 1.42  # or seated ones, whose reads are counted,
    l2_uneven: float = 1.17  # or if lone blocks fill the groups unevenly.
    l2_parts: float = 0.662  # Another, if a cluster has parts of k,
    l2_long_team: float = 0.407  # if more than two blocks fetch for each other,
    l2_waves: float = 1.43  # and if there are several waves.
    heat: float = 0.101  # A byte that a piece asks of L2, in a product that meets the power cap.
    heat_time: float = 710  # Microseconds of multiplying, with which that counts half.
    first_stages: float = 2.16  # How many stages' loads a tile waits for at its start.
    tma_line: float = 1.23
    tma_padding: float = 3.58  # A line outside the matrix.
    tma_short: float = 3.42  # A line that a block fetches beyond the end of k.
    tma_crowd: float = 0.325  # A request that queues for the same line of the cache.
    multicast: float = 828  # To start a team.
    exchange: float = 127  # To add the parts of k in a cluster,
    exchange_part: float = 202  # for each part,
    exchanged: float = 0.461  # and for each sum that a block sends.
    third_warpgroup: float = 1600  # More for each next tile, since it has few registers and stages.
    next_tile: float = 720
    next_block: float = 2430
    rounded: float = 0.0997  # Each element of a tile that is written behind the next.
    next_turn: float = 331  # As `next_tile` and `rounded`, in ping-pong.
    rounded_alone: float = 0.0944
    scattered_alone: float = 0.0854  # More there, if the lines of C are not aligned.
    stored: float = 0.0633  # Each byte of any other.
    scattered: float = 0.298  # Each element more, if the lines of C are not aligned.

    # tiles/multistage.cuh
    multistage_launch: float = 1.1  # Microseconds.
    multistage_step: float = 8.04
    multistage_queued: float = 1800  # The latency of a stage.
    fma: float = 0.75  # For 128 multiply-adds.
    fma_read: float = 0.668  # For 128 bytes of shared memory.
    mma: float = 2.7  # For each cycle at the tensor cores' rated speed.
    mma_read: float = 2.75
    copy: float = 3.04  # A warp's cp.async of 16 bytes a lane,
    narrow_copy: float = 2.83  # of less,
    plain_copy: float = 5.34  # and of elements that are too small for it.
    ragged_copy: float = 2.8  # More, if its lines straddle those of the cache,
    wasted_copy: float = 3.44  # and for each that would take the rest of those.
    copy_wait: float = 1.04  # For each cycle of those, how long its own block waits.
    spilled: float = 0.0842  # Each sum that goes through shared memory,
    written_alone: float = 0.909  # More, if it leaves a register by itself, for an unaligned C.
    written: float = 0.272  # and each element of C.
    adding: float = 11.8  # To add the sums of each group of threads, one after the other.

    # _dot_products.cu
    dot_launch: float = 0.978  # Microseconds.
    dot_read: float = 1.05  # A byte of the weights, as for memory.
    dot_queued: float = 2090  # The latency of a thread's loads.
    dot_term: float = 13.5  # For a block, and each element that a thread loads,
    dot_sum: float = 97.4  # and each sum that it keeps.

    # _few_rows.cu
    few_launch: float = 1.05  # Microseconds,
    few_waves: float = 0.382  # and more if some blocks must wait for others to end.
    few_read: float = 0.945  # A byte of the weights, as for memory.
    few_queued: float = 1680  # The latency of a warp's loads.
    few_along: float = 2.07  # For a block, and each request for weights that run along k,
    few_across: float = 2.02  # or across it,
    few_inputs: float = 0.781  # or for the other operand.
    few_tf32: float = 0.0021  # For each multiply-add of float32,
    few_sum: float = 0.308  # and each sum that a warp hands in.
    few_code: float = 4.06  # To fetch the instructions, for each row that a turn loads.
    few_wait: float = 0.469  # For each cycle of those, how long its own block waits.
    few_overlap: float = 2.2  # See `slowest`.

    # _low_rank.cu
    rank_launch: float = 0.801  # Microseconds.
    rank_write: float = 1.09  # A byte of C, as for memory.
    rank_queued: float = 1900  # The latency of a warp's first loads,
    rank_strip: float = 644  # and of each strip.
    rank_term: float = 2.56  # For a block, and each term of B that it loads.

    # scaled.cu, for each step
    fp8_column: float = 3.04  # What one warpgroup takes for a column,
    fp8_chunk: float = 191  # and to wait for a chunk and carry it.
    fp8_carry: float = 0.000899  # What all take together for a sum,
    fp8_row: float = 2.55  # and for a row of a chunk.

    # int4_packed.cu, for each group of 128 terms
    int4_launch: float = 0.8  # Microseconds, once.
    int4_strip: float = 10.4  # To widen 16 columns,
    int4_row: float = 7.39  # and for each row that they multiply.
    int4_read: float = 0.00282  # A byte of A or of the weights.
    int4_queued: float = 1530  # The latency of a warp's loads.

    # int4_hopper.cu, for each step
    widening: float = 3.09  # For each column of the weights.
    widening_step: float = 382  # The least that a warpgroup takes,
    widening_wait: float = 0.00864  # and for each row of A.
    widening_l2: float = 0.0239  # A byte of A from L2, as for memory.

    # three_products_hopper.cu, for each step
    tf32: float = 1.2  # For each cycle at the tensor cores' rated speed.
    tf32_step: float = 591  # The least that a warpgroup takes,
    tf32_column: float = 8.7  # for each column,
    tf32_across: float = 4.66  # and more if the lines of A run across k.

    # passes/, each in microseconds and then for a byte of its workspace.
    slices_launch: float = 0.992
    slices: float = 1.11
    repack_launch: float = 1.52
    repack: float = 1.77
    unpack: float = 3.62
    unpack_kept: float = 1.95  # If it stays in L2.
    parts_launch: float = 0.535
    parts: float = 1.38
    split_launch: float = 3.05
    split: float = 2.83
    split_patch: float = 4.76  # Microseconds for each patch that a block takes after its first.

    def slowest(self, *times: float) -> float:
        return slowest(self.overlap, *times)


def slowest(overlap: float, *times: float) -> float:
    """Of things that run at once: their sum if `overlap` is 1, and nearer the most as it grows."""
    total = sum(times)
    return total * sum((time / total) ** overlap for time in times) ** (1 / overlap)


FITTED = Costs()
