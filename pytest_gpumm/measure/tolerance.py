"""How far a right kernel may be from the float64 reference. docs/correctness.md says why."""

import math
from typing import NamedTuple

from ..model import Problem
from .formats import FORMATS

FLOAT32_ROUNDOFF = FORMATS["float32"].roundoff
TF32_PRODUCT_ERROR = 2**-9  # Each factor may be cut off after 10 bits.


class Tolerance(NamedTuple):
    """|C − R| ≤ of_scale·S + of_result·|R| + floor, where S = |A|·|B|."""

    of_scale: float
    of_result: float
    floor: float


def exact(problem: Problem) -> Tolerance:
    """Less than any step between two values of C's type."""
    return Tolerance(0, 0, FORMATS[problem.out_dtype].tiny / 2)


def rounded(problem: Problem, same_sign: bool = False) -> Tolerance:
    """Rounding errors of signed terms cancel as fast as S grows; those of one sign do not."""
    k, out = problem.shape.k, FORMATS[problem.out_dtype]
    units = 32 + 2 * math.sqrt(k) * same_sign
    if FORMATS[problem.dtype].roundoff > FLOAT32_ROUNDOFF or problem.precision != "full":
        # Tensor cores cut their running sum off instead of rounding it, always towards zero.
        units += k / 4 if same_sign else math.sqrt(k)
    roundoff = _roundoff_of_sums(problem)
    of_scale = units * roundoff + TF32_PRODUCT_ERROR * (problem.precision == "tf32")
    return Tolerance(of_scale, out.roundoff if out.roundoff > roundoff else 0, out.tiny)


def _roundoff_of_sums(problem: Problem) -> float:
    if problem.precision == "float16":
        return FORMATS["float16"].roundoff
    return min(FORMATS[problem.dtype].roundoff, FLOAT32_ROUNDOFF)
