"""What the parts of a plan cost. They serve only to rank plans, and every plan is right.

A plan counts its own work: instructions, lines of cache and bytes. The clock, the memory's rate and
the number of multiprocessors are the device's. The factors here turn counts into time, and are
fitted to an H100 by benchmarks/fit_costs.py, which rewrites them.
"""

from typing import NamedTuple


class Costs(NamedTuple):
    # Memory. Times for a byte are in units of that at the memory's rated speed.
    read: float = 1.13  # A byte of A or B, once.
    stream: float = 1.06  # The same, if it leaves L2 first.
    reread: float = 0.00346  # More for that, if several pieces need it.
    write: float = 0.382  # A byte of C, which may stay in L2.
    split_write: float = 8.8  # More, if another tile writes the rest of its sector.
    l2: float = 0.215  # A byte from L2 to a group of multiprocessors, however many want it.
    l2_overreach: float = 0.1  # One that only the unluckiest group reads.
    l2_drift: float = 0.37  # More for any of them, once blocks have drifted apart,
    l2_drift_of_a: float = 0.0458  # and then for each byte of A that is asked for.
    l2_fill: float = 0.32  # A byte that enters L2 from memory.
    l2_waste: float = 0.17  # A byte of a cache line that was not asked for.
    l2_ragged: float = 0.193  # A byte of a piece that begins within a sector.
    l2_overlap: float = 15.9  # See `slowest`: of L2 and all else.
    idle: float = 0.0832  # More for a byte read, if no multiprocessor but one were asking.
    latency: float = 338  # Cycles, here and below unless said otherwise.
    block: float = 5.37  # To start one of the first wave.
    overlap: float = 3.47  # See `slowest`: where no other is named.

    # tiles/specialized.cuh
    specialized_launch: float = 2.39  # Microseconds.
    wgmma: float = 1.11  # For each cycle at the tensor cores' rated speed.
    lone_warpgroup: float = 1.15  # A factor for that, if a block has only one.
    wgmma_read: float = 1.08  # For 128 bytes read from shared memory,
    filling: float = 0.254  # and for as many that TMA writes there.
    wgmma_step: float = 216  # The least that a step takes.
    wgmma_overlap: float = 7.81  # See `slowest`: within a step.
    third_step: float = 33.4  # More for a step, with a third warpgroup,
    team_step: float = 0.395  # for each other block of its team,
    square_step: float = 31  # and if the team shares both operands.
    queued: float = 2500  # The latency of a stage while memory is busy.
    drift_steps: float = 8.03  # With so many, blocks have drifted half as far apart as they will.
    l2_clustered: float = 0.846  # A factor for what a group reads, if the blocks form clusters,
    l2_seated: float = 1.7  # or seated ones, whose reads are counted,
    l2_uneven: float = 1.41  # or if lone blocks fill the groups unevenly.
    l2_parts: float = 0.626  # Another, if a cluster has parts of k,
    l2_long_team: float = 0.433  # if more than two blocks fetch for each other,
    l2_waves: float = 1.36  # and if there are several waves.
    first_stages: float = 1.12  # How many stages' loads a tile waits for at its start.
    tma_line: float = 1.16
    tma_padding: float = 2.83  # A line outside the matrix.
    tma_short: float = 3.62  # A line that a block fetches beyond the end of k.
    tma_crowd: float = 0.6  # A request that queues for the same line of the cache.
    multicast: float = 600  # To start a team.
    exchange: float = 89.1  # To add the parts of k in a cluster,
    exchange_part: float = 201  # for each part,
    exchanged: float = 0.486  # and for each sum that a block sends.
    third_warpgroup: float = 754  # More for each next tile, since it has few registers and stages.
    next_tile: float = 304
    next_block: float = 1700
    rounded: float = 0.11  # Each element of a tile that is written behind the next.
    next_turn: float = 150  # As `next_tile` and `rounded`, in ping-pong.
    rounded_alone: float = 0.09
    stored: float = 0.0691  # Each byte of any other.
    scattered: float = 0.165  # Each element more, if the lines of C are not aligned.

    # tiles/multistage.cuh
    multistage_launch: float = 1.85  # Microseconds.
    multistage_step: float = 259
    multistage_queued: float = 875  # The latency of a stage.
    fma: float = 1.27  # For 128 multiply-adds.
    fma_read: float = 0.051  # For 128 bytes of shared memory.
    mma: float = 2.53  # For each cycle at the tensor cores' rated speed.
    mma_read: float = 1.17
    copy: float = 3.14  # A warp's cp.async of 16 bytes a lane,
    narrow_copy: float = 3.82  # of less,
    plain_copy: float = 5.97  # and of elements that are too small for it.
    ragged_copy: float = 7.21  # More, if its lines straddle those of the cache,
    wasted_copy: float = 2.23  # and for each that would take the rest of those.
    spilled: float = 0.184  # Each sum that goes through shared memory,
    written_alone: float = 0.626  # More, if it leaves a register by itself, for an unaligned C.
    written: float = 0.225  # and each element of C.
    adding: float = 11.5  # To add the sums of each group of threads, one after the other.

    # _dot_products.cu
    dot_launch: float = 2.1  # Microseconds.
    dot_read: float = 1.02  # A byte of the weights, as for memory.
    dot_queued: float = 1860  # The latency of a thread's loads.
    dot_term: float = 10.1  # For a block, and each element that a thread loads,
    dot_sum: float = 73.4  # and each sum that it keeps.

    # _low_rank.cu
    rank_launch: float = 2.2  # Microseconds.
    rank_write: float = 1.05  # A byte of C, as for memory.
    rank_queued: float = 700  # The latency of a warp's first loads,
    rank_strip: float = 250  # and of each strip.
    rank_term: float = 5  # For a block, and each term of B that it loads.

    # scaled.cu, for each step
    fp8_column: float = 2.66  # What one warpgroup takes for a column,
    fp8_chunk: float = 175  # and to wait for a chunk and carry it.
    fp8_carry: float = 0.00383  # What all take together for a sum,
    fp8_row: float = 2.2  # and for a row of a chunk.

    # int4_packed.cu, for each group of 128 terms
    int4_launch: float = 1.7  # Microseconds, once.
    int4_strip: float = 15.6  # To widen 16 columns,
    int4_row: float = 5.1  # and for each row that they multiply.
    int4_read: float = 0.00346  # A byte of A or of the weights.
    int4_queued: float = 1690  # The latency of a warp's loads.

    # int4_hopper.cu, for each step
    widening: float = 2.81  # For each column of the weights.
    widening_step: float = 329  # The least that a warpgroup takes,
    widening_wait: float = 0.0589  # and for each row of A.
    widening_l2: float = 0.0279  # A byte of A from L2, as for memory.

    # three_products_hopper.cu, for each step
    tf32: float = 0.994  # For each cycle at the tensor cores' rated speed.
    tf32_step: float = 488  # The least that a warpgroup takes,
    tf32_column: float = 9.26  # for each column,
    tf32_across: float = 16.8  # and more if the lines of A run across k.

    # passes/, each in microseconds and then for a byte of its workspace.
    slices_launch: float = 0.934
    slices: float = 1.32
    repack_launch: float = 0.944
    repack: float = 1.92
    unpack: float = 2.77
    unpack_kept: float = 1.44  # If it stays in L2.
    parts_launch: float = 0.466
    parts: float = 2.03
    split_launch: float = 3.03
    split: float = 2.78
    split_patch: float = 11  # Microseconds for each patch that a block takes after its first.

    def slowest(self, *times: float) -> float:
        return slowest(self.overlap, *times)


def slowest(overlap: float, *times: float) -> float:
    """Of things that run at once: their sum if `overlap` is 1, and nearer the most as it grows."""
    total = sum(times)
    return total * sum((time / total) ** overlap for time in times) ** (1 / overlap)


FITTED = Costs()
