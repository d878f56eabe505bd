"""What all matrix products share: their trials, their reference in panels, and their hints."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import permutations, product
from typing import Any

from ..dtypes import FLOATS, TYPES
from ..errors import Crashed
from ..model import COLUMN_MAJOR, LAYOUTS, Problem
from . import bounds
from .base import Operand, Operation
from .blocks import blocks
from .trials import INTEGERS, NORMAL, UNIFORM, Array, Dice, Evidence, Expected, Inputs

SCALED = "inputs of very different sizes"
NAN_AND_INF = "one NaN in A and one Inf in B"
NAN = "a NaN in the inputs"

SUMMED = (*FLOATS, "int32", "int8")
PLAIN_DTYPE = "bfloat16"
ALL = slice(None)
LONGEST_PANEL = 1 << 14
HOST_CHECK_ELEMENTS = 1 << 19
DEVIATIONS = 8  # No sum of signed terms strays further.
FEWEST_RATIOS, FACTOR_MARGIN = 8, 0.001  # So many that agree so well are no chance.

_IMPRECISE = {
    "tf32": "That is at most a TF32-sized error. Are the inputs rounded? TF32 keeps 10 bits.",
    "float16": "Are sums, or the parts of a split sum, kept in 16 bits? Keep them in float32.",
}

Part = Callable[[Any, Any], Array]  # Of a factor, by its last two indices.
Suspects = Iterator[tuple[str, Array]]  # Faults, each with what it would make of the evidence.


class Product(Operation):
    layouts = LAYOUTS
    works_in_blocks = True
    usual_shapes: Sequence[Sequence[int]] = (
        *((20, 20, 20), (32, 32, 32), (256, 256, 512), (65, 65, 8192), (67, 45, 131)),
    )
    large_shapes: Sequence[Sequence[int]] = ((1024, 1024, 1024), (4096, 4096, 4096))
    # Every order of the sizes; two orders in whole tiles; a long ragged k; two vectors; then a
    # long n and a long m, in steps that each change one size.
    extra_shapes: Sequence[Sequence[int]] = (
        *permutations((23, 75, 261)),
        *((192, 128, 64), (64, 192, 128), (9, 11, 10007), (1, 37, 53), (37, 1, 53)),
        *((5, 2099, 19), (5, 3, 19), (2099, 3, 19), (2099, 3, 7), (5, 3, 7)),
    )

    def __init__(
        self,
        name: str,
        dtypes: Sequence[str],
        inputs: Mapping[str, str | Operand] = {},
        sizes: str = "m, n, k",
        output: str | Operand = "m, n",
        flops: str = "2 * m * n * k",
    ) -> None:
        inputs = {"a": "m, k", "b": Operand("k, n", weights=True), **inputs}
        shapes = self.usual_shapes
        super().__init__(
            name, sizes, inputs, output, self.sums, flops=flops, shapes=shapes, dtypes=dtypes
        )

    def is_transposed(self, operand: str, layout: str) -> bool:
        letters = "ttt" if layout == COLUMN_MAJOR else f"{layout}n"
        return dict(zip("abc", letters, strict=True)).get(operand) == "t"

    def out_dtype(self, dtype: str) -> str:
        return super().out_dtype("int32" if dtype == "int8" else dtype)

    def plain(self, problem: Problem) -> Problem:
        from .matmul import matmul  # It is built on this file.

        return matmul.problem(problem.shape, PLAIN_DTYPE, problem.layout)

    # Trials.

    def trials(self, problem: Problem) -> Sequence[str]:
        """Integers come first: if they pass and the next fail, the fault is one of precision."""
        a, b = (TYPES[problem.dtype_of(name)] for name in "ab")
        if a.is_integer:
            return (INTEGERS, NORMAL, UNIFORM) if a.size == 1 else (INTEGERS, NORMAL)
        has_infinity = b.has_infinity and not b.is_integer
        return INTEGERS, NORMAL, SCALED, UNIFORM, NAN_AND_INF if has_infinity else NAN

    def is_exact(self, problem: Problem, trial: str) -> bool:
        return trial == INTEGERS or TYPES[problem.dtype].is_integer

    def draw(self, problem: Problem, trial: str, name: str, dice: Dice) -> Array:
        k, dtype = problem.shape.k, TYPES[problem.dtype_of(name)]
        if trial == INTEGERS:
            limit = self.small_integers(problem)
            largest = limit**2 * DEVIATIONS * math.sqrt(k) if self.shrinks(problem) else 1
            return dice.integers(-limit, limit) * shrink(problem, largest)
        if dtype.is_integer:  # As large as cannot overflow, which sums in floats would round.
            limit = max(1, math.isqrt(2**30 // k))
            least = 0 if trial == UNIFORM else -min(limit, int(dtype.largest) + 1)
            return dice.integers(least, min(limit, int(dtype.largest)))
        if trial == UNIFORM:
            return dice.uniform() * shrink(problem, k / 4)
        if trial == SCALED:
            return self._of_many_sizes(problem, name, dice)
        largest = DEVIATIONS * math.sqrt(k) if self.shrinks(problem) else 1
        values = dice.normal() * shrink(problem, largest)
        if trial in (NAN, NAN_AND_INF):
            first, *rest = map(int, dice.on_host(name).integers(0, problem.extent(name)))
            if dice.rows.start <= first < dice.rows.stop:
                is_inf = name == "b" and trial == NAN_AND_INF
                values[first - dice.rows.start, *rest] = math.inf if is_inf else math.nan
        return values

    def shrinks(self, problem: Problem) -> bool:
        """Whether A and B must be small for their sums to fit C, which may saturate or not."""
        return _is_byte_float(problem.out_dtype) and not TYPES[problem.dtype].is_integer

    def small_integers(self, problem: Problem) -> int:
        return 1 if problem.precision == "float16" else 2 if is_narrow(problem) else 4

    def _of_many_sizes(self, problem: Problem, name: str, dice: Dice) -> Array:
        """Powers of two on A's rows, B's columns and the terms. The last ones cancel in C."""
        terms = powers(problem, dice, "k")
        down, across = (
            (powers(problem, dice, "m"), terms)
            if name == "a"
            else (1 / terms, powers(problem, dice, "n"))
        )
        largest = 4 ** reach(problem) * DEVIATIONS * math.sqrt(problem.shape.k)
        rows = dice.rows if len(dice.shape) == 2 else ALL
        return dice.normal() * (down[rows, None] * shrink(problem, largest)) * across

    # The reference.

    def left(self, inputs: Inputs, *index: Any) -> Array:
        return inputs["a"][index]

    def right(self, inputs: Inputs, *index: Any) -> Array:
        return inputs["b"][index]

    def parts(self, problem: Problem, inputs: Inputs) -> Iterator[tuple[Any, Part, Part]]:
        """Each part of C that is one product, or a stack of them, with its two factors."""
        yield ALL, lambda *at: self.left(inputs, *at), lambda *at: self.right(inputs, *at)

    def sums(self, problem: Problem, inputs: Inputs, absolute: bool = False) -> Array:
        """The product; or with `absolute` S, to which its rounding errors are proportional."""
        result = inputs.xp.zeros(problem.extent("c"))
        for where, left, right in self.parts(problem, inputs):
            part = result[where]
            *stack, m, n = part.shape
            for terms in blocks(problem.shape.k, *stack, max(n, min(m, LONGEST_PANEL))):
                b = abs(right(terms, ALL)) if absolute else right(terms, ALL)
                for rows in blocks(m, *stack, max(n, b.shape[-2])):
                    a = left(rows, terms)
                    part[..., rows, :] += (abs(a) if absolute else a) @ b
        if not absolute and inputs.is_on_device:
            _confirm_on_host(inputs, part, left, right, problem.shape.k)
        return result

    def tolerance(self, problem: Problem, trial: str) -> bounds.Tolerance:
        return bounds.of_sums(problem, problem.shape.k, same_sign=trial == UNIFORM)

    def expect(self, problem: Problem, trial: str, inputs: Inputs) -> Expected:
        result = self.sums(problem, inputs)
        if self.is_exact(problem, trial):
            for rows in blocks(*result.shape):
                result[rows] = inputs.rounded(result[rows])
            return Expected(result, bounds.exact(problem))
        scale = result.copy() if trial == UNIFORM else self.sums(problem, inputs, absolute=True)
        for rows in blocks(*result.shape):
            scale[rows] = self.tolerance(problem, trial).allowed(scale[rows], result[rows])
        return Expected(result, scale)

    def scalars(self, problem: Problem, takes_alpha: bool, takes_beta: bool) -> list[Any]:
        if not self.has_scalars:
            return []
        alpha, beta = (-1, -2) if TYPES[problem.dtype].is_integer else (1.5, -0.5)
        pairs = product([alpha, 1, 0] if takes_alpha else [1], [beta, 1, 0] if takes_beta else [0])
        return [pair for pair in pairs if pair != (1, 0)]

    def with_scalars(
        self, problem: Problem, plain: Expected, old: Array, alpha: float, beta: float
    ) -> Expected:
        result = alpha * plain.values + beta * old
        if self.is_exact(problem, NORMAL):
            return Expected(result, plain.allowed)
        # α·A·B and β·C may each be rounded to C's type before their sum is.
        usual = self.tolerance(problem, NORMAL)
        added = usual._replace(of_scale=usual.of_scale + usual.of_result)
        return Expected(result, abs(alpha) * plain.allowed + added.allowed(abs(beta * old), result))

    # Hints.

    def reminder(self, problem: Problem) -> str:
        return f"Check the indices: {self.formula}, in the layout {problem.layout}."

    def cause(self, problem: Problem, evidence: Evidence) -> str:
        if evidence.trial in (NAN, NAN_AND_INF):
            return "They must spoil their own row and column of C, no more and no less."
        if fault := next(self.fitting(problem, evidence), None):
            return fault
        if factor := _common_factor(problem, evidence):
            return f"They are all {factor:.3g} times the right value. Is a factor wrong?"
        if TYPES[problem.out_dtype].is_integer and evidence.trial != INTEGERS:
            return "Small integers are right. Does it sum in floats, or in fewer than 32 bits?"
        if evidence.trial == SCALED:
            return "Does it drop, flush or round away small values?"
        if evidence.trial == UNIFORM:
            return "The error grows with the sum. Are the sums rounded towards zero, or too narrow?"
        if evidence.trial == NORMAL and (imprecision := self.imprecision(problem, evidence)):
            return imprecision
        rows = (evidence, *evidence.others)
        is_clipped = all(not row.got.any() and (row.expected < 0).all() for row in rows)
        if is_clipped and not evidence.has_negatives:
            return "Negative results come out as zero. Is there a ReLU or a max in it?"
        last_place = 2 * TYPES[problem.out_dtype].roundoff
        if all((abs(r.got - r.expected) <= last_place * abs(r.expected)).all() for r in rows):
            return "That is one unit in the last place. Is C rounded to nearest, with ties to even?"
        return ""

    def fitting(self, problem: Problem, evidence: Evidence) -> Iterator[str]:
        """The suspects that would give just these values."""
        margin = 2 * TYPES[problem.out_dtype].roundoff
        error = abs(evidence.got - evidence.expected)
        for fault, result in self.suspects(problem, evidence):
            off = abs(evidence.inputs.to_host(result) - evidence.got)
            if (
                off <= margin * abs(evidence.got) + error / 1000
            ).all() and 2 * off.sum() < error.sum():
                yield fault

    def terms(self, inputs: Inputs, evidence: Evidence) -> Array:
        """Those of each element of the evidence, one below the other."""
        (row,) = evidence.row
        a = self.left(inputs, slice(row, row + 1), ALL)
        return a.T * self.right(inputs, ALL, evidence.columns)

    def epilogue(self, inputs: Inputs, sums: Array, columns: Any) -> Array:
        return sums

    def suspects(self, problem: Problem, evidence: Evidence) -> Suspects:
        inputs, k = evidence.inputs, problem.shape.k
        terms = self.terms(inputs, evidence)
        # A long run of small integers passes through most values by chance: try the likely ends.
        for kept in (k - 1, *(k - k % tile for tile in (4, 8, 16, 32, 64, 128))):
            if 0 < kept < k:
                fault = f"That is the sum of only the first {kept} of the {k} terms."
                result = self.epilogue(inputs, terms[:kept].sum(0), evidence.columns)
                yield f"{fault} Is the end dropped?", result

    def neighbours(self, evidence: Evidence, name: str) -> Suspects:
        """The results with each element of an operand in the place of the next or the last."""
        inputs, values = evidence.inputs, evidence.inputs[name][...]
        for axis, step in product(range(values.ndim), (1, -1)):
            moved = inputs.but(name, inputs.xp.roll(values, step, axis))
            result = self.epilogue(moved, self.terms(moved, evidence).sum(0), evidence.columns)
            yield f"That is the result with a neighbour's {name}. Is its index off by one?", result

    def imprecision(self, problem: Problem, evidence: Evidence) -> str:
        """The integers were exact, so no term is missing."""
        error = evidence.share * self.tolerance(problem, NORMAL).of_scale
        if problem.dtype == "float64" and error <= bounds.UNITS * bounds.FLOAT32_ROUNDOFF:
            return "That is a float32-sized error. Is a sum or a temporary declared float?"
        if hint := _IMPRECISE.get(self.precision_for(problem, evidence)):
            return hint
        is_rounding = error <= 2 * TYPES["bfloat16"].roundoff
        return "Small integers are right. Are the inputs rounded to 16 bits?" * is_rounding

    def precision_for(self, problem: Problem, evidence: Evidence) -> str:
        if problem.precision != "full" or evidence.trial not in (NORMAL, SCALED, UNIFORM):
            return ""
        error = evidence.share * self.tolerance(problem, evidence.trial).of_scale
        if problem.dtype == "float32" and error <= bounds.TF32_PRODUCT_ERROR:
            return "tf32"
        return "float16" if TYPES[problem.dtype].size == 2 else ""


def _common_factor(problem: Problem, evidence: Evidence) -> float:
    """What the wrong elements of several rows have been multiplied by, or 0 if they differ."""
    ratios = [r for e in (evidence, *evidence.others) for r in (e.got / e.expected).tolist()]
    middle, out = sorted(ratios)[len(ratios) // 2], TYPES[problem.out_dtype]
    margin = 2 * out.roundoff + FACTOR_MARGIN
    fits = all(abs(ratio - middle) <= margin * abs(middle) for ratio in ratios)
    return middle if fits and len(ratios) >= FEWEST_RATIOS and abs(middle - 1) > 2 * margin else 0


def is_narrow(problem: Problem) -> bool:
    has_half = "float16" in (problem.dtype, problem.out_dtype, problem.precision)
    return has_half or _is_byte_float(problem.out_dtype)


def _is_byte_float(dtype: str) -> bool:
    return TYPES[dtype].size == 1 and not TYPES[dtype].is_integer


def shrink(problem: Problem, largest_sum: float) -> float:
    """The factor for both inputs that keeps sums within the range of a narrow type."""
    most = min(TYPES["float16"].largest, TYPES[problem.out_dtype].largest)
    excess = largest_sum / (most / 2) if is_narrow(problem) else 1
    return 2.0 ** -max(0, math.ceil(math.log2(excess) / 2))


def reach(problem: Problem) -> int:
    return 2 if is_narrow(problem) else 20


def powers(problem: Problem, dice: Dice, size: str) -> Array:
    """A power of two for each index along a size, the same for every operand."""
    most, count = reach(problem), getattr(problem.shape, size)
    return dice.xp.asarray(2.0 ** dice.on_host(size).integers(-most, most + 1, count))


def _confirm_on_host(inputs: Inputs, result: Array, left: Part, right: Part, k: int) -> None:
    """The device and its vendor's library are on trial too, so they cannot be the only judge."""
    *stack, m, n = result.shape
    width = 1 + HOST_CHECK_ELEMENTS // (k * math.prod(stack))
    rows, columns = slice(0, m, max(1, (m - 1) // 2)), slice(max(0, n - width), n)
    a, b = inputs.to_host(left(rows, ALL)), inputs.to_host(right(ALL, columns))
    got, scale = inputs.to_host(result[..., rows, columns]), abs(a) @ abs(b)
    if not (abs(got - a @ b) <= 1e-12 * scale)[scale < math.inf].all():
        raise Crashed("the device's float64 reference disagrees with the host's. Is the card well?")
