"""What the parts of a plan cost. They serve only to rank plans, and every plan is right.

A plan counts its own work: instructions, lines of cache and bytes. The clock, the memory's rate and
the number of multiprocessors are the device's. The factors here turn counts into time, and are
fitted to an H100 by benchmarks/fit_costs.py, which rewrites them.
"""

from typing import NamedTuple


class Costs(NamedTuple):
    # Memory. Times for a byte are in units of that at the memory's rated speed.
    read: float = 1.1  # A byte of A or B, once.
    stream: float = 1.04  # The same, if it leaves L2 first.
    write: float = 0.693  # A byte of C, which may stay in L2.
    l2: float = 0.599  # A byte from L2 to a group of multiprocessors, however many want it.
    l2_overreach: float = 0.0439  # One that only the unluckiest group reads.
    l2_clustered: float = 0.838  # What is left of both, if the blocks form clusters.
    l2_waste: float = 0.184  # A byte of a cache line that was not asked for.
    l2_ragged: float = 0.185  # A byte of a piece that begins within a sector.
    l2_overlap: float = 4.7  # As `overlap`, beside all else.
    idle: float = 0.116  # More for a byte read, if no multiprocessor but one were asking.
    request: float = 0.0133  # A byte that a block asks for.
    latency: float = 526  # Cycles, here and below unless said otherwise.
    block: float = 6.36  # To start one of the first wave.
    overlap: float = 3.38  # See `slowest`.

    # tiles/specialized.cuh
    specialized_launch: float = 2.49  # Microseconds.
    wgmma: float = 1.07  # For each cycle at the tensor cores' rated speed.
    wgmma_read: float = 0.666  # For 128 bytes of shared memory.
    wgmma_step: float = 191  # The least that a step takes.
    third_step: float = 59.1  # More for a step, with a third warpgroup,
    team_step: float = 2.5  # and for each other block of its team.
    queued: float = 1650  # The latency of a stage while memory is busy.
    tma_line: float = 1.13
    tma_padding: float = 1.41  # A line outside the matrix.
    multicast: float = 493  # To start a team,
    teammate: float = 16.1  # and for each block of it after the first.
    exchange: float = 157  # To add the parts of k in a cluster,
    exchange_part: float = 98.6  # for each part,
    exchanged: float = 0.423  # and for each sum that a block sends.
    third_warpgroup: float = 126  # More for each next tile, since it has few registers and stages.
    next_tile: float = 267
    next_block: float = 1410
    rounded: float = 0.0773  # Each element of a tile that is written behind the next.
    stored: float = 0.0455  # Each byte of any other.
    scattered: float = 0.146  # Each element more, if the lines of C are not aligned.

    # tiles/multistage.cuh
    multistage_launch: float = 1.89  # Microseconds.
    multistage_step: float = 271
    multistage_queued: float = 774  # The latency of a stage.
    fma: float = 1.29  # For 128 multiply-adds.
    fma_read: float = 0.1  # For 128 bytes of shared memory.
    mma: float = 2.5  # For each cycle at the tensor cores' rated speed.
    mma_read: float = 1.23
    copy: float = 0.618  # A warp's cp.async of 16 bytes a lane,
    narrow_copy: float = 3.73  # of less,
    plain_copy: float = 5.08  # and of elements that are too small for it.
    ragged_copy: float = 4.23  # More, if its lines straddle those of the cache,
    wasted_copy: float = 2.56  # and for each that would take the rest of those.
    spilled: float = 0.154  # Each sum that goes through shared memory,
    written_alone: float = 0.674  # More, if it leaves a register by itself, for an unaligned C.
    written: float = 0.161  # and each element of C.

    # scaled.cu, for each step
    fp8_column: float = 2.69  # What one warpgroup takes for a column,
    fp8_chunk: float = 146  # and to wait for a chunk and carry it.
    fp8_carry: float = 0.00464  # What all take together for a sum,
    fp8_row: float = 2.35  # and for a row of a chunk.

    # int4_packed.cu, for each group of 128 terms
    int4_launch: float = 1.59  # Microseconds, once.
    int4_strip: float = 21  # To widen 16 columns,
    int4_row: float = 4.15  # and for each row that they multiply.
    int4_read: float = 0.00547  # A byte of A or of the weights.
    int4_queued: float = 1420  # The latency of a warp's loads.

    # int4_hopper.cu, for each step
    widening: float = 2.85  # For each column of the weights.
    widening_step: float = 295  # The least that a warpgroup takes,
    widening_wait: float = 0.295  # and for each row of A.
    widening_l2: float = 0.0502  # A byte of A from L2, as for memory.

    # three_products_hopper.cu, for each step
    tf32: float = 0.864  # For each cycle at the tensor cores' rated speed.
    tf32_step: float = 465  # The least that a warpgroup takes,
    tf32_column: float = 8.9  # for each column,
    tf32_across: float = 34.5  # and more if the lines of A run across k.

    # passes/, each in microseconds and then for a byte of its workspace.
    slices_launch: float = 0.745
    slices: float = 1.42
    repack_launch: float = 1.04
    repack: float = 1.89
    unpack: float = 1.5
    unpack_kept: float = 0.691  # If it stays in L2.
    parts_launch: float = 0.54
    parts: float = 1.33
    split_launch: float = 2.88
    split: float = 2.66
    split_patch: float = 1.54  # Microseconds for each patch that a block takes after its first.

    def slowest(self, *times: float) -> float:
        """Of things that run at once. They never overlap perfectly, so a little over the most."""
        return sum(time**self.overlap for time in times) ** (1 / self.overlap)


FITTED = Costs()
