"""What the parts of a plan cost. They serve only to rank plans, and every plan is right.

A plan counts its own work: instructions, lines of cache and bytes. The clock, the memory's rate and
the number of multiprocessors are the device's. The factors here turn counts into time, and are
fitted to an H100 by benchmarks/fit_costs.py, which rewrites them.
"""

from typing import NamedTuple


class Costs(NamedTuple):
    # Memory. Times for a byte are in units of that at the memory's rated speed.
    read: float = 1.09  # A byte of A or B, once.
    stream: float = 1.04  # The same, if it leaves L2 first.
    write: float = 0.806  # A byte of C, which may stay in L2.
    l2: float = 0.368  # A byte from L2 to a group of multiprocessors, however many of them want it.
    l2_overreach: float = 0.0551  # One that only the unluckiest group reads.
    l2_waste: float = 0.232  # A byte of a cache line that was not asked for.
    idle: float = 0.055  # More for a byte read, if no multiprocessor but one were asking.
    request: float = 0.0207  # A byte that a block asks for.
    latency: float = 660  # Cycles, here and below unless said otherwise.
    block: float = 6.94  # To start one of the first wave.
    overlap: float = 3.06  # See `slowest`.

    # tiles/specialized.cuh
    specialized_launch: float = 2.68  # Microseconds.
    wgmma: float = 1.06  # For each cycle at the tensor cores' rated speed.
    wgmma_read: float = 0.745  # For 128 bytes of shared memory.
    wgmma_step: float = 174  # The least that a step takes.
    queued: float = 1370  # The latency of a stage while memory is busy.
    tma_line: float = 0.783
    tma_padding: float = 1.05  # A line outside the matrix.
    multicast: float = 235  # To start a team,
    teammate: float = 45.3  # and for each block of it after the first.
    exchange: float = 129  # To add the parts of k in a cluster,
    exchange_part: float = 93.6  # for each part,
    exchanged: float = 0.38  # and for each sum that a block sends.
    third_warpgroup: float = 114  # More for each next tile, since it has few registers and stages.
    next_tile: float = 196
    next_block: float = 1090
    rounded: float = 0.0589  # Each element of a tile that is written behind the next.
    stored: float = 0.0454  # Each byte of any other.
    scattered: float = 0.161  # Each element more, if the lines of C are not aligned.

    # tiles/multistage.cuh
    multistage_launch: float = 2.18  # Microseconds.
    multistage_step: float = 214
    multistage_queued: float = 998  # The latency of a stage.
    fma: float = 1.23  # For 128 multiply-adds.
    fma_read: float = 0.1  # For 128 bytes of shared memory.
    mma: float = 2.33  # For each cycle at the tensor cores' rated speed.
    mma_read: float = 1.01
    copy: float = 0.323  # A warp's cp.async of 16 bytes a lane,
    narrow_copy: float = 2.98  # of less,
    plain_copy: float = 3.81  # and of elements that are too small for it.
    ragged_copy: float = 2.16  # More, if its lines straddle those of the cache,
    wasted_copy: float = 1.64  # and for each that would take the rest of those.
    spilled: float = 0.108  # Each sum that goes through shared memory,
    written: float = 0.129  # and each element of C.

    # scaled.cu, for each step
    fp8_column: float = 2.5  # What one warpgroup takes for a column,
    fp8_chunk: float = 107  # and to wait for a chunk and carry it.
    fp8_carry: float = 0.00727  # What all take together for a sum,
    fp8_row: float = 2.15  # and for a row of a chunk.

    # int4_packed.cu, for each group of 128 terms
    int4_launch: float = 1.7  # Microseconds, once.
    int4_strip: float = 24.4  # To widen 16 columns,
    int4_row: float = 3.86  # and for each row that they multiply.
    int4_read: float = 0.00889  # A byte of A or of the weights.
    int4_queued: float = 1330  # The latency of a warp's loads.

    # int4_hopper.cu, for each step
    widening: float = 2.73  # For each column of the weights.
    widening_step: float = 269  # The least that a warpgroup takes,
    widening_wait: float = 0.458  # and for each row of A.
    widening_l2: float = 0.0767  # A byte of A from L2, as for memory.

    # three_products_hopper.cu, for each step
    tf32: float = 0.902  # For each cycle at the tensor cores' rated speed.
    tf32_step: float = 450  # The least that a warpgroup takes,
    tf32_column: float = 7.68  # for each column,
    tf32_across: float = 34.5  # and more if the lines of A run across k.

    # passes/, each in microseconds and then for a byte of its workspace.
    slices_launch: float = 0.693
    slices: float = 1.27
    repack_launch: float = 0.988
    repack: float = 1.58
    unpack: float = 1.5
    unpack_kept: float = 0.645  # If it stays in L2.
    parts_launch: float = 0.486
    parts: float = 1.49
    split_launch: float = 2.87
    split: float = 2.67
    split_patch: float = 1.34  # Microseconds for each patch that a block takes after its first.

    def slowest(self, *times: float) -> float:
        """Of things that run at once. They never overlap perfectly, so a little over the most."""
        return sum(time**self.overlap for time in times) ** (1 / self.overlap)


FITTED = Costs()
