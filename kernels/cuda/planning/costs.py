"""What the parts of a plan cost. They serve only to rank plans, and every plan is right.

A plan counts its own work: instructions, lines of cache and bytes. The clock, the memory's rate and
the number of multiprocessors are the device's. The factors here turn counts into time, and are
fitted to an H100 by benchmarks/fit_costs.py, which rewrites them.
"""

from typing import NamedTuple


class Costs(NamedTuple):
    # Memory. Times for a byte are in units of that at the memory's rated speed.
    read: float = 1.08  # A byte of A or B, once.
    stream: float = 1.02  # The same, if it leaves L2 first.
    write: float = 0.673  # A byte of C, which may stay in L2.
    l2: float = 0.533  # A byte from L2 to a group of multiprocessors, however many of them want it.
    l2_overreach: float = 0.0536  # One that only the unluckiest group reads.
    l2_waste: float = 0.214  # A byte of a cache line that was not asked for.
    l2_ragged: float = 0.0956  # A byte of a piece that begins within one of a line's four sectors.
    l2_clustered: float = (
        0.869  # What is left of `l2` and `l2_overreach`, if the blocks form clusters.
    )
    l2_overlap: float = 3.87  # As `overlap`, beside all else.
    idle: float = 0.073  # More for a byte read, if no multiprocessor but one were asking.
    request: float = 0.0165  # A byte that a block asks for.
    latency: float = 710  # Cycles, here and below unless said otherwise.
    block: float = 4.28  # To start one of the first wave.
    overlap: float = 3.04  # See `slowest`.

    # tiles/specialized.cuh
    specialized_launch: float = 2.61  # Microseconds.
    wgmma: float = 1.04  # For each cycle at the tensor cores' rated speed.
    wgmma_read: float = 0.558  # For 128 bytes of shared memory.
    wgmma_step: float = 179  # The least that a step takes.
    third_step: float = 61.2  # More for a step, with a third warpgroup,
    team_step: float = 2.84  # and for each other block of its team.
    queued: float = 1650  # The latency of a stage while memory is busy.
    tma_line: float = 0.99
    tma_padding: float = 1.16  # A line outside the matrix.
    multicast: float = 478  # To start a team,
    teammate: float = 32.1  # and for each block of it after the first.
    exchange: float = 142  # To add the parts of k in a cluster,
    exchange_part: float = 103  # for each part,
    exchanged: float = 0.465  # and for each sum that a block sends.
    third_warpgroup: float = 114  # More for each next tile, since it has few registers and stages.
    next_tile: float = 262
    next_block: float = 1290
    rounded: float = 0.0753  # Each element of a tile that is written behind the next.
    stored: float = 0.0515  # Each byte of any other.
    scattered: float = 0.148  # Each element more, if the lines of C are not aligned.

    # tiles/multistage.cuh
    multistage_launch: float = 2.07  # Microseconds.
    multistage_step: float = 239
    multistage_queued: float = 857  # The latency of a stage.
    fma: float = 1.18  # For 128 multiply-adds.
    fma_read: float = 0.104  # For 128 bytes of shared memory.
    mma: float = 2.36  # For each cycle at the tensor cores' rated speed.
    mma_read: float = 1.03
    copy: float = 0.366  # A warp's cp.async of 16 bytes a lane,
    narrow_copy: float = 4.1  # of less,
    plain_copy: float = 5.34  # and of elements that are too small for it.
    ragged_copy: float = 3.5  # More, if its lines straddle those of the cache,
    wasted_copy: float = 2.39  # and for each that would take the rest of those.
    spilled: float = 0.146  # Each sum that goes through shared memory,
    written_alone: float = 0.51  # More, if it leaves a register by itself, for an unaligned C.
    written: float = 0.143  # and each element of C.

    # scaled.cu, for each step
    fp8_column: float = 2.63  # What one warpgroup takes for a column,
    fp8_chunk: float = 116  # and to wait for a chunk and carry it.
    fp8_carry: float = 0.00601  # What all take together for a sum,
    fp8_row: float = 2.07  # and for a row of a chunk.

    # int4_packed.cu, for each group of 128 terms
    int4_launch: float = 1.53  # Microseconds, once.
    int4_strip: float = 20.6  # To widen 16 columns,
    int4_row: float = 4.17  # and for each row that they multiply.
    int4_read: float = 0.00699  # A byte of A or of the weights.
    int4_queued: float = 1370  # The latency of a warp's loads.

    # int4_hopper.cu, for each step
    widening: float = 2.81  # For each column of the weights.
    widening_step: float = 282  # The least that a warpgroup takes,
    widening_wait: float = 0.37  # and for each row of A.
    widening_l2: float = 0.063  # A byte of A from L2, as for memory.

    # three_products_hopper.cu, for each step
    tf32: float = 0.882  # For each cycle at the tensor cores' rated speed.
    tf32_step: float = 460  # The least that a warpgroup takes,
    tf32_column: float = 7.67  # for each column,
    tf32_across: float = 34.4  # and more if the lines of A run across k.

    # passes/, each in microseconds and then for a byte of its workspace.
    slices_launch: float = 0.711
    slices: float = 1.37
    repack_launch: float = 1.2
    repack: float = 1.79
    unpack: float = 1.5
    unpack_kept: float = 0.658  # If it stays in L2.
    parts_launch: float = 0.386
    parts: float = 1.59
    split_launch: float = 2.5
    split: float = 2.77
    split_patch: float = 1.38  # Microseconds for each patch that a block takes after its first.

    def slowest(self, *times: float) -> float:
        """Of things that run at once. They never overlap perfectly, so a little over the most."""
        return sum(time**self.overlap for time in times) ** (1 / self.overlap)


FITTED = Costs()
