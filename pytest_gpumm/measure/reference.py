"""What C must be, in float64."""

from collections.abc import Callable, Mapping
from types import ModuleType

import numpy as np

from ..backends.base import Array, to_host
from ..errors import Crashed
from ..model import Problem
from .blocks import blocks
from .formats import FORMATS

LONGEST_PANEL = 1 << 14
HOST_CHECK_ELEMENTS = 1 << 19


def expected(problem: Problem, inputs: Mapping[str, Array], xp: ModuleType) -> Array:
    decode = FORMATS[problem.dtype].decode
    if not problem.operation.sums:
        values = (decode(inputs[name]) for name in problem.operation.inputs)
        result = problem.operation.reference(xp, problem.shape, *values)
        return xp.ascontiguousarray(result, dtype=np.float64)
    result = _product(problem, inputs, decode, xp)
    if xp is not np:
        _confirm_on_host(problem, inputs, result)
    return result


def scale(problem: Problem, inputs: Mapping[str, Array], xp: ModuleType) -> Array:
    """S = |A|·|B|, to which the rounding errors of any order of summation are proportional."""
    return _product(problem, inputs, lambda bits: abs(FORMATS[problem.dtype].decode(bits)), xp)


def _product(
    problem: Problem, inputs: Mapping[str, Array], values: Callable[[Array], Array], xp: ModuleType
) -> Array:
    m, n, k = problem.shape
    result = xp.zeros((m, n))
    for terms in blocks(k, max(n, min(m, LONGEST_PANEL))):
        b = values(inputs["b"][terms])
        for rows in blocks(m, max(n, len(b))):
            a = values(inputs["a"][rows, terms])
            result[rows] += problem.operation.reference(xp, problem.shape, a, b)
    return result


def _confirm_on_host(problem: Problem, inputs: Mapping[str, Array], result: Array) -> None:
    """The device and its vendor's library are on trial too, so they cannot be the only judge."""
    m, _, k = problem.shape
    decode = FORMATS[problem.dtype].decode
    rows, columns = slice(0, m, max(1, (m - 1) // 2)), slice(-1 - HOST_CHECK_ELEMENTS // k, None)
    a, b = decode(to_host(inputs["a"][rows])), decode(to_host(inputs["b"][:, columns]))
    if not (abs(to_host(result[rows, columns]) - a @ b) <= 1e-12 * (abs(a) @ abs(b))).all():
        raise Crashed("the device's float64 reference disagrees with the host's. Is the card well?")
