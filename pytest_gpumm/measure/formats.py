"""Number formats. Operands are held as their bits, which any array library can compare."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..backends.base import Array


@dataclass(frozen=True)
class Format:
    name: str
    bits: Any  # The unsigned type of the same width.
    roundoff: float  # Half the distance from 1 to the next value; 0 for integers.
    tiny: float  # The smallest step between values.
    largest: float
    quiet_nan: int  # Its low six bits are free for a payload. An unlikely value, for integers.

    def marker(self, payload: int) -> Any:
        """A NaN that can be told from every other."""
        return self.bits(self.quiet_nan | payload)

    def encode(self, values: Array) -> Array:
        """Round to nearest, ties to even."""
        if self.name != "bfloat16":
            return values.astype(self.name).view(self.bits)
        wide = values.astype(np.float32).view(np.uint32)
        return ((wide + np.uint32(0x7FFF) + ((wide >> 16) & 1)) >> 16).astype(np.uint16)

    def decode(self, bits: Array) -> Array:
        if self.name == "bfloat16":
            return (bits.astype(np.uint32) << 16).view(np.float32).astype(np.float64)
        return bits.view(self.name).astype(np.float64)


FORMATS = {
    format.name: format
    for format in (
        Format("float32", np.uint32, 2**-24, 2**-149, 3.4e38, 0x7FC5A5C0),
        Format("float16", np.uint16, 2**-11, 2**-24, 65504, 0x7E40),
        Format("bfloat16", np.uint16, 2**-8, 2**-133, 3.3e38, 0x7FC0),
        Format("float64", np.uint64, 2**-53, 2**-1022, 1.7e308, 0x7FF85A5A5A5A5AC0),
        Format("int32", np.uint32, 0, 2**-10, 2**31 - 1, 0x7FC5A5C0),
    )
}
