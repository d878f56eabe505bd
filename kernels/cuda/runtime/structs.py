"""The kernels' arguments as bytes. A test holds each struct's size to that of its C++ twin."""

from struct import Struct

INT, POINTER = Struct("i").pack, Struct("P").pack

DIVISOR = Struct("3I")  # tiles/schedule.cuh
WORK = Struct("6i2I" + 4 * f"{DIVISOR.size}s" + "4iPi4x")
SEATS = 72  # tiles/specialized.cuh
CLUSTER_WORK = Struct(f"{WORK.size}s{SEATS}s???5x")
MATRIX = Struct("Pqqqiii4x")  # tiles/operands.cuh
VECTORS = Struct("PPii")  # tiles/epilogue.cuh
OUTPUT = Struct(f"Pqi??2xq{VECTORS.size}s")
REPACK = Struct(f"{MATRIX.size}sPq")  # tiles/patch.cuh
TENSOR_MAP = Struct("128x")  # ptx/sm90.cuh
RANGE = Struct("fI")  # passes/range.cuh
OPERAND = Struct(f"{REPACK.size}sP")  # passes/split.cu


def divisor(value: int) -> bytes:
    """Granlund and Montgomery's multiplier and shift for dividing by `value`."""
    shift = (value - 1).bit_length()
    return DIVISOR.pack(value, ((1 << shift) - value << 32) // value + 1, shift)
