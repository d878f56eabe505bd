"""What the parts of a plan cost. They serve only to rank plans, and every plan is right.

A plan counts its own work: instructions, lines of cache and bytes. The clock, the memory's rate and
the number of multiprocessors are the device's. The factors here turn counts into time, and are
fitted to an H100 by benchmarks/fit_costs.py, which rewrites them.
"""

from typing import NamedTuple


class Costs(NamedTuple):
    # Memory. Times for a byte are in units of that at the memory's rated speed.
    read: float = 1.15  # A byte of A or B, once.
    stream: float = 1.05  # The same, if it leaves L2 first.
    write: float = 0.489  # A byte of C, which may stay in L2.
    split_write: float = 11.6  # More, if another tile writes the rest of its sector.
    l2: float = 0.354  # A byte from L2 to a group of multiprocessors, however many want it.
    l2_overreach: float = 0.211  # One that only the unluckiest group reads.
    l2_drift: float = 0.298  # More for any of them, once blocks have drifted apart.
    l2_asked: float = 0.003  # The same, for each piece that asks for it.
    l2_shared: float = 0.02  # A byte of an operand that several pieces read.
    l2_fill: float = 0.396  # A byte that enters L2 from memory.
    l2_waste: float = 0.17  # A byte of a cache line that was not asked for.
    l2_ragged: float = 0.214  # A byte of a piece that begins within a sector.
    l2_overlap: float = 44.2  # See `slowest`: of L2 and all else.
    idle: float = 0.123  # More for a byte read, if no multiprocessor but one were asking.
    latency: float = 1100  # Cycles, here and below unless said otherwise.
    block: float = 4.36  # To start one of the first wave.
    overlap: float = 4.39  # See `slowest`: where no other is named.

    # tiles/specialized.cuh
    specialized_launch: float = 2.02  # Microseconds.
    wgmma: float = 1.12  # For each cycle at the tensor cores' rated speed.
    lone_warpgroup: float = 1.08  # A factor for that, if a block has only one.
    wgmma_read: float = 0.732  # For 128 bytes read from shared memory,
    filling: float = 0.875  # and for as many that TMA writes there.
    wgmma_step: float = 251  # The least that a step takes.
    wgmma_overlap: float = 10.1  # See `slowest`: within a step.
    third_step: float = 39.8  # More for a step, with a third warpgroup,
    square_step: float = 41.6  # and if a team shares both operands.
    queued: float = 2750  # The latency of a stage while memory is busy.
    drift_steps: float = 13.2  # With so many, blocks have drifted half as far apart as they will.
    l2_clustered: float = 0.895  # A factor for what a group reads, if the blocks form clusters,
    l2_seated: float = 1.3  # or seated ones, whose reads are counted,
    l2_uneven: float = 1.16  # or if lone blocks fill the groups unevenly.
    l2_parts: float = 0.783  # Another, if a cluster has parts of k,
    l2_long_team: float = 0.506  # if more than two blocks fetch for each other,
    l2_waves: float = 1.09  # and if there are several waves.
    heat: float = 0.163  # A byte that a piece asks of L2, in a product that meets the power cap.
    heat_time: float = 437  # Microseconds of multiplying, with which that counts half.
    first_stages: float = 1.86  # How many stages' loads a tile waits for at its start.
    tma_line: float = 1.19
    tma_padding: float = 3.19  # A line outside the matrix.
    tma_short: float = 4.36  # A line that a block fetches beyond the end of k.
    tma_crowd: float = 0.318  # A request that queues for the same line of the cache.
    multicast: float = 833  # To start a team.
    exchange: float = 121  # To add the parts of k in a cluster,
    exchange_part: float = 282  # for each part,
    exchanged: float = 0.488  # and for each sum that a block sends.
    third_warpgroup: float = 889  # More for each next tile, since it has few registers and stages.
    next_tile: float = 644
    next_block: float = 2120
    rounded: float = 0.0908  # Each element of a tile that is written behind the next.
    next_turn: float = 402  # As `next_tile` and `rounded`, in ping-pong.
    rounded_alone: float = 0.0732
    stored: float = 0.0703  # Each byte of any other.
    scattered: float = 0.15  # Each element more, if the lines of C are not aligned.

    # tiles/multistage.cuh
    multistage_launch: float = 1.28  # Microseconds.
    multistage_step: float = 7.91
    multistage_queued: float = 1900  # The latency of a stage.
    fma: float = 0.822  # For 128 multiply-adds.
    fma_read: float = 0.614  # For 128 bytes of shared memory.
    mma: float = 2.68  # For each cycle at the tensor cores' rated speed.
    mma_read: float = 2.3
    copy: float = 2.54  # A warp's cp.async of 16 bytes a lane,
    narrow_copy: float = 1.56  # of less,
    plain_copy: float = 4.02  # and of elements that are too small for it.
    ragged_copy: float = 3.02  # More, if its lines straddle those of the cache,
    wasted_copy: float = 2.02  # and for each that would take the rest of those.
    copy_wait: float = 1.45  # For each cycle of those, how long its own block waits.
    spilled: float = 0.151  # Each sum that goes through shared memory,
    written_alone: float = 0.394  # More, if it leaves a register by itself, for an unaligned C.
    written: float = 0.308  # and each element of C.
    adding: float = 11.3  # To add the sums of each group of threads, one after the other.

    # _dot_products.cu
    dot_launch: float = 1.33  # Microseconds.
    dot_read: float = 1.02  # A byte of the weights, as for memory.
    dot_queued: float = 2290  # The latency of a thread's loads.
    dot_term: float = 14  # For a block, and each element that a thread loads,
    dot_sum: float = 89.4  # and each sum that it keeps.

    # _few_rows.cu
    few_launch: float = 2.45  # Microseconds,
    few_waves: float = 0.657  # and more if some blocks must wait for others to end.
    few_read: float = 1.11  # A byte of the weights, as for memory.
    few_queued: float = 1170  # The latency of a warp's loads.
    few_along: float = 1.7  # For a block, and each request for weights that run along k,
    few_across: float = 1.9  # or across it,
    few_inputs: float = 1.19  # or for the other operand.
    few_tf32: float = 0.00361  # For each multiply-add of float32,
    few_sum: float = 0.143  # and each sum that a warp hands in.
    few_wait: float = 0.414  # For each cycle of those, how long its own block waits.
    few_overlap: float = 2.89  # See `slowest`.

    # _low_rank.cu
    rank_launch: float = 0.642  # Microseconds.
    rank_write: float = 1.22  # A byte of C, as for memory.
    rank_queued: float = 2200  # The latency of a warp's first loads,
    rank_strip: float = 543  # and of each strip.
    rank_term: float = 2.71  # For a block, and each term of B that it loads.

    # scaled.cu, for each step
    fp8_column: float = 3.14  # What one warpgroup takes for a column,
    fp8_chunk: float = 194  # and to wait for a chunk and carry it.
    fp8_carry: float = 0.000897  # What all take together for a sum,
    fp8_row: float = 2.63  # and for a row of a chunk.

    # int4_packed.cu, for each group of 128 terms
    int4_launch: float = 1.11  # Microseconds, once.
    int4_strip: float = 11.7  # To widen 16 columns,
    int4_row: float = 6.32  # and for each row that they multiply.
    int4_read: float = 0.00282  # A byte of A or of the weights.
    int4_queued: float = 1660  # The latency of a warp's loads.

    # int4_hopper.cu, for each step
    widening: float = 2.98  # For each column of the weights.
    widening_step: float = 375  # The least that a warpgroup takes,
    widening_wait: float = 0.00873  # and for each row of A.
    widening_l2: float = 0.0239  # A byte of A from L2, as for memory.

    # three_products_hopper.cu, for each step
    tf32: float = 1.05  # For each cycle at the tensor cores' rated speed.
    tf32_step: float = 591  # The least that a warpgroup takes,
    tf32_column: float = 7.84  # for each column,
    tf32_across: float = 4.74  # and more if the lines of A run across k.

    # passes/, each in microseconds and then for a byte of its workspace.
    slices_launch: float = 1.01
    slices: float = 1.8
    repack_launch: float = 1.82
    repack: float = 1.19
    unpack: float = 3.62
    unpack_kept: float = 1.95  # If it stays in L2.
    parts_launch: float = 0.467
    parts: float = 1.64
    split_launch: float = 2.46
    split: float = 2.64
    split_patch: float = 4.88  # Microseconds for each patch that a block takes after its first.

    def slowest(self, *times: float) -> float:
        return slowest(self.overlap, *times)


def slowest(overlap: float, *times: float) -> float:
    """Of things that run at once: their sum if `overlap` is 1, and nearer the most as it grows."""
    total = sum(times)
    return total * sum((time / total) ** overlap for time in times) ** (1 / overlap)


FITTED = Costs()
