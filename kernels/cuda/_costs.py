"""What the steps of a plan cost, in microseconds or in bytes per microsecond.

These, and the times beside each tile, are a least-squares fit to an H100 over many shapes. They
serve only to rank plans. On another GPU they rank them less well, and every plan is still right.
"""

from ._driver import Gpu

L2_RATE = 5.9e6
DRAM_RATE = 3.3e6
TRAFFIC_RATE = 28.9e6  # Every read from L2, repeats included, delays a product a little.
L2_KEEPS = 0.5  # The share of L2 that stays filled from one call to the next.
DOUBLED = 4.4  # The extra weight, against L2's size, of a byte that many blocks read.

MULTISTAGE_LAUNCH = 1.4
ALONE = 1.15  # How much longer a step takes with no other block to hide its waits.
NARROW_COPY = 0.0083  # Per thread, for each cp.async of less than 16 bytes.
PLAIN_COPY = 0.017  # Per thread, for each element too small for cp.async.
RAGGED_COPY = 0.01  # Per thread, for each 16 bytes of lines that straddle cache lines.
WASTE = 0.011  # The same, for each 16 bytes of a cache line that another tile takes.

SPECIALIZED_LAUNCH = 1.7
TMA_LINE = 0.00069  # For each cache line that a multiprocessor asks for.
SCATTERED_STORE = 2.1e-05  # Per element of a tile that TMA does not write.
ALIGN_LAUNCH = 2.6
ALIGN_PASSES = 2.2  # Over the operand, at the rate of memory.
SPLIT_LAUNCHES = 6.1
SPLIT_PASSES = 3.2

SLICES_LAUNCH = 1.8
SLICES_RATE = 2.1e6


def memory_rate(gpu: Gpu, nbytes: float) -> float:
    """For data of this size that is used again and again."""
    missed = min(max(nbytes / (L2_KEEPS * gpu.l2_bytes) - 1, 0), 1)
    return 1 / ((1 - missed) / L2_RATE + missed / DRAM_RATE)


def slowest(*times: float) -> float:
    """Of things that run at once. They never overlap perfectly, so it is a little over the most."""
    return sum(time**4 for time in times) ** 0.25
