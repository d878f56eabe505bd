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
    write: float = 0.493  # A byte of C, which may stay in L2.
    split_write: float = 11.6  # More, if another tile writes the rest of its sector.
    l2: float = 0.361  # A byte from L2 to a group of multiprocessors, however many want it.
    l2_overreach: float = 0.211  # One that only the unluckiest group reads.
    l2_drift: float = 0.294  # More for any of them, once blocks have drifted apart.
    l2_fill: float = 0.395  # A byte that enters L2 from memory.
    l2_waste: float = 0.17  # A byte of a cache line that was not asked for.
    l2_ragged: float = 0.214  # A byte of a piece that begins within a sector.
    l2_overlap: float = 43.3  # See `slowest`: of L2 and all else.
    idle: float = 0.125  # More for a byte read, if no multiprocessor but one were asking.
    latency: float = 1090  # Cycles, here and below unless said otherwise.
    block: float = 4.32  # To start one of the first wave.
    overlap: float = 4.43  # See `slowest`: where no other is named.

    # tiles/specialized.cuh
    specialized_launch: float = 2.02  # Microseconds.
    wgmma: float = 1.12  # For each cycle at the tensor cores' rated speed.
    lone_warpgroup: float = 1.08  # A factor for that, if a block has only one.
    wgmma_read: float = 0.738  # For 128 bytes read from shared memory,
    filling: float = 0.867  # and for as many that TMA writes there.
    wgmma_step: float = 251  # The least that a step takes.
    wgmma_overlap: float = 10.1  # See `slowest`: within a step.
    third_step: float = 39.9  # More for a step, with a third warpgroup,
    square_step: float = 41.7  # and if a team shares both operands.
    queued: float = 2760  # The latency of a stage while memory is busy.
    drift_steps: float = 13.9  # With so many, blocks have drifted half as far apart as they will.
    l2_clustered: float = 0.897  # A factor for what a group reads, if the blocks form clusters,
    l2_seated: float = 1.29  # or seated ones, whose reads are counted,
    l2_uneven: float = 1.16  # or if lone blocks fill the groups unevenly.
    l2_parts: float = 0.788  # Another, if a cluster has parts of k,
    l2_long_team: float = 0.512  # if more than two blocks fetch for each other,
    l2_waves: float = 1.09  # and if there are several waves.
    heat: float = 0.159  # A byte that a piece asks of L2, in a product that meets the power cap.
    heat_time: float = 427  # Microseconds of multiplying, with which that counts half.
    first_stages: float = 1.85  # How many stages' loads a tile waits for at its start.
    tma_line: float = 1.19
    tma_padding: float = 3.2  # A line outside the matrix.
    tma_short: float = 4.44  # A line that a block fetches beyond the end of k.
    tma_crowd: float = 0.418  # A request that queues for the same line of the cache.
    multicast: float = 834  # To start a team.
    exchange: float = 114  # To add the parts of k in a cluster,
    exchange_part: float = 285  # for each part,
    exchanged: float = 0.488  # and for each sum that a block sends.
    third_warpgroup: float = 890  # More for each next tile, since it has few registers and stages.
    next_tile: float = 647
    next_block: float = 2130
    rounded: float = 0.0905  # Each element of a tile that is written behind the next.
    next_turn: float = 407  # As `next_tile` and `rounded`, in ping-pong.
    rounded_alone: float = 0.0728
    stored: float = 0.0703  # Each byte of any other.
    scattered: float = 0.147  # Each element more, if the lines of C are not aligned.

    # tiles/multistage.cuh
    multistage_launch: float = 1.28  # Microseconds.
    multistage_step: float = 20.7
    multistage_queued: float = 1860  # The latency of a stage.
    fma: float = 0.828  # For 128 multiply-adds.
    fma_read: float = 0.603  # For 128 bytes of shared memory.
    mma: float = 2.68  # For each cycle at the tensor cores' rated speed.
    mma_read: float = 2.27
    copy: float = 2.84  # A warp's cp.async of 16 bytes a lane,
    narrow_copy: float = 1.69  # of less,
    plain_copy: float = 4.5  # and of elements that are too small for it.
    ragged_copy: float = 3.25  # More, if its lines straddle those of the cache,
    wasted_copy: float = 2.24  # and for each that would take the rest of those.
    copy_wait: float = 1.2  # A factor for all those: a block waits so long, and others may work.
    spilled: float = 0.153  # Each sum that goes through shared memory,
    written_alone: float = 0.39  # More, if it leaves a register by itself, for an unaligned C.
    written: float = 0.309  # and each element of C.
    adding: float = 11.2  # To add the sums of each group of threads, one after the other.

    # _dot_products.cu
    dot_launch: float = 1.32  # Microseconds.
    dot_read: float = 1.03  # A byte of the weights, as for memory.
    dot_queued: float = 2300  # The latency of a thread's loads.
    dot_term: float = 14  # For a block, and each element that a thread loads,
    dot_sum: float = 90  # and each sum that it keeps.

    # _low_rank.cu
    rank_launch: float = 0.631  # Microseconds.
    rank_write: float = 1.23  # A byte of C, as for memory.
    rank_queued: float = 2220  # The latency of a warp's first loads,
    rank_strip: float = 543  # and of each strip.
    rank_term: float = 2.54  # For a block, and each term of B that it loads.

    # scaled.cu, for each step
    fp8_column: float = 3.15  # What one warpgroup takes for a column,
    fp8_chunk: float = 194  # and to wait for a chunk and carry it.
    fp8_carry: float = 0.00125  # What all take together for a sum,
    fp8_row: float = 2.62  # and for a row of a chunk.

    # int4_packed.cu, for each group of 128 terms
    int4_launch: float = 1.12  # Microseconds, once.
    int4_strip: float = 13.4  # To widen 16 columns,
    int4_row: float = 6.11  # and for each row that they multiply.
    int4_read: float = 0.00287  # A byte of A or of the weights.
    int4_queued: float = 1650  # The latency of a warp's loads.

    # int4_hopper.cu, for each step
    widening: float = 2.98  # For each column of the weights.
    widening_step: float = 375  # The least that a warpgroup takes,
    widening_wait: float = 0.013  # and for each row of A.
    widening_l2: float = 0.0242  # A byte of A from L2, as for memory.

    # three_products_hopper.cu, for each step
    tf32: float = 1.05  # For each cycle at the tensor cores' rated speed.
    tf32_step: float = 593  # The least that a warpgroup takes,
    tf32_column: float = 7.86  # for each column,
    tf32_across: float = 5.26  # and more if the lines of A run across k.

    # passes/, each in microseconds and then for a byte of its workspace.
    slices_launch: float = 1.01
    slices: float = 1.81
    repack_launch: float = 1.85
    repack: float = 1.2
    unpack: float = 3.96
    unpack_kept: float = 2.68  # If it stays in L2.
    parts_launch: float = 0.476
    parts: float = 1.63
    split_launch: float = 2.44
    split: float = 2.66
    split_patch: float = 4.66  # Microseconds for each patch that a block takes after its first.

    def slowest(self, *times: float) -> float:
        return slowest(self.overlap, *times)


def slowest(overlap: float, *times: float) -> float:
    """Of things that run at once: their sum if `overlap` is 1, and nearer the most as it grows."""
    total = sum(times)
    return total * sum((time / total) ** overlap for time in times) ** (1 / overlap)


FITTED = Costs()
