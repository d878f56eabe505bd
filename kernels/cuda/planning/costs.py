"""What the parts of a plan cost. They serve only to rank plans, and every plan is right.

A plan counts its own work: instructions, lines of cache and bytes. The clock, the memory's rate and
the number of multiprocessors are the device's. The factors here turn counts into time, and are
fitted to an H100 by benchmarks/fit_costs.py, which rewrites them.
"""

from typing import NamedTuple


class Costs(NamedTuple):
    # Memory. Times for a byte are in units of that at the memory's rated speed.
    read: float = 1.07  # A byte of A or B, once.
    stream: float = 1.01  # The same, if it leaves L2 first.
    write: float = 0.883  # A byte of C, which may stay in L2.
    l2: float = 0.374  # A byte from L2 to a group of multiprocessors, however many of them want it.
    l2_overreach: float = 0.0543  # One that only the unluckiest group reads.
    l2_waste: float = 0.23  # A byte of a cache line that was not asked for.
    idle: float = 0.0564  # More for a byte read, if no multiprocessor but one were asking.
    request: float = 0.0227  # A byte that a block asks for.
    latency: float = 358  # Cycles, here and below unless said otherwise.
    block: float = 6.71  # To start one of the first wave.
    overlap: float = 3.04  # See `slowest`.

    # tiles/specialized.cuh
    specialized_launch: float = 2.61  # Microseconds.
    wgmma: float = 1.07  # For each cycle at the tensor cores' rated speed.
    wgmma_read: float = 0.776  # For 128 bytes of shared memory.
    wgmma_step: float = 174  # The least that a step takes.
    queued: float = 1120  # The latency of a stage while memory is busy.
    tma_line: float = 0.747
    tma_padding: float = 1.74  # A line outside the matrix.
    multicast: float = 300  # To start a team,
    teammate: float = 40  # and for each block of it after the first.
    exchange: float = 142  # To add the parts of k in a cluster,
    exchange_part: float = 117  # for each part,
    exchanged: float = 0.374  # and for each sum that a block sends.
    third_warpgroup: float = 120  # More for each next tile, since it has few registers and stages.
    next_tile: float = 204
    next_block: float = 1100
    rounded: float = 0.0504  # Each element of a tile that is written behind the next.
    stored: float = 0.0417  # Each byte of any other.
    scattered: float = 0.169  # Each element more, if the lines of C are not aligned.

    # tiles/multistage.cuh
    multistage_launch: float = 2.19  # Microseconds.
    multistage_step: float = 217
    multistage_queued: float = 975  # The latency of a stage.
    fma: float = 1.18  # For 128 multiply-adds.
    fma_read: float = 0.192  # For 128 bytes of shared memory.
    mma: float = 2.41  # For each cycle at the tensor cores' rated speed.
    mma_read: float = 0.909
    copy: float = 0.431  # A warp's cp.async of 16 bytes a lane,
    narrow_copy: float = 2.35  # of less,
    plain_copy: float = 5.32  # and of elements that are too small for it.
    ragged_copy: float = 1.67  # More, if its lines straddle those of the cache,
    wasted_copy: float = 2.07  # and for each that would take the rest of those.
    spilled: float = 0.154  # Each sum that goes through shared memory,
    written: float = 0.0992  # and each element of C.

    # scaled.cu, for each step
    fp8_column: float = 2.34  # What one warpgroup takes for a column,
    fp8_chunk: float = 133  # and to wait for a chunk and carry it.
    fp8_carry: float = 0.00869  # What all take together for a sum,
    fp8_row: float = 2.05  # and for a row of a chunk.

    # int4_packed.cu, for each group of 128 terms
    int4_launch: float = 1.71  # Microseconds, once.
    int4_strip: float = 27  # To widen 16 columns,
    int4_row: float = 3.48  # and for each row that they multiply.
    int4_read: float = 0.0114  # A byte of A or of the weights.
    int4_queued: float = 1390  # The latency of a warp's loads.

    # int4_hopper.cu, for each step
    widening: float = 2.73  # For each column of the weights.
    widening_step: float = 268  # The least that a warpgroup takes,
    widening_wait: float = 0.477  # and for each row of A.
    widening_l2: float = 0.0928  # A byte of A from L2, as for memory.

    # three_products_hopper.cu, for each step
    tf32: float = 1.05  # For each cycle at the tensor cores' rated speed.
    tf32_step: float = 300  # The least that a warpgroup takes,
    tf32_column: float = 6  # for each column,
    tf32_across: float = 20  # and more if the lines of A run across k.

    # passes/, each in microseconds and then for a byte of its workspace.
    slices_launch: float = 0.645
    slices: float = 1.31
    repack_launch: float = 0.946
    repack: float = 1.84
    unpack: float = 1.5
    unpack_kept: float = 0.591  # If it stays in L2.
    parts_launch: float = 1.8
    parts: float = 1.5
    split_launch: float = 3.31
    split: float = 3.05
    split_patch: float = 1.22  # Microseconds for each patch that a block takes after its first.

    def slowest(self, *times: float) -> float:
        """Of things that run at once. They never overlap perfectly, so a little over the most."""
        return sum(time**self.overlap for time in times) ** (1 / self.overlap)


FITTED = Costs()
