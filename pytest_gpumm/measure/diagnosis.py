"""Saying where a result is wrong, and what kind of fault looks like that."""

from dataclasses import dataclass
from types import ModuleType

import numpy as np

from ..backends.base import Array, to_host
from ..model import Problem
from .compare import shares
from .formats import FORMATS
from .operands import UNWRITTEN
from .tolerance import FLOAT32_ROUNDOFF, TF32_PRODUCT_ERROR
from .trials import NON_FINITE, NORMAL, SCALED, UNIFORM, Trial

EXACT_RESULTS = {
    "transpose": "A is m×n and C is n×m, with C[j, i] = A[i, j].",
    "add": "A, B and C are m×n, with C[i, j] = A[i, j] + B[i, j].",
    "init": "C is m×n, with C[i, j] = i + j.",
}


@dataclass
class Damage:
    rows: np.ndarray  # Which rows, and which columns, have a wrong element.
    columns: np.ndarray
    wrong: int = 0
    unwritten: int = 0
    nans: int = 0
    worst: tuple[float, int, int] = (0, 0, 0)  # Its share, row and column.


def diagnose(problem: Problem, trial: Trial, bits: Array, xp: ModuleType) -> str:
    """The first line says what and where. Each further line offers a cause."""
    damage = _survey(problem, trial, bits, xp)
    count, where = f"{damage.wrong} of {bits.size} elements", _where(damage)
    if damage.unwritten == damage.wrong:
        return f"{count} were never written{where}."
    share, row, column = damage.worst
    got = float(FORMATS[problem.out_dtype].decode(to_host(bits[row, column : column + 1]))[0])
    wanted = f"{float(trial.expected[row, column]):.9g}"
    if trial.spoiled and (row == trial.spoiled[0] or column == trial.spoiled[1]):
        wanted = "NaN or Inf"
    worst = f"The worst is C[{row}, {column}] = {got:.9g}, where {wanted} is right"
    if trial.scale is not None and np.isfinite(share):
        worst += f": {share:.3g} times the tolerance"
    inputs = f", on {trial.name}" if problem.operation.inputs else ""
    lines = [f"{count} are wrong{where}{inputs}.", f"{worst}."]
    if damage.unwritten:
        lines.append(f"{damage.unwritten} of them were never written.")
    if cause := _cause(problem, trial, bits, damage, got):
        lines.append(cause)
    return "\n  ".join(lines)


def _survey(problem: Problem, trial: Trial, bits: Array, xp: ModuleType) -> Damage:
    out = FORMATS[problem.out_dtype]
    damage = Damage(np.zeros(bits.shape[0], bool), np.zeros(bits.shape[1], bool))
    for rows, share in shares(trial, bits, out, xp):
        wrong = ~(share <= 1)
        damage.rows[rows] = to_host(wrong.any(axis=1))
        damage.columns |= to_host(wrong.any(axis=0))
        damage.wrong += int(wrong.sum())
        damage.unwritten += int((wrong & (bits[rows] == out.marker(UNWRITTEN))).sum())
        damage.nans += int(xp.isnan(share).sum())
        ranked = xp.where(xp.isnan(share), np.inf, share)
        row, column = divmod(int(ranked.argmax()), bits.shape[1])
        damage.worst = max(damage.worst, (float(ranked[row, column]), rows.start + row, column))
    return damage


def _where(damage: Damage) -> str:
    places = [_range("row", damage.rows), _range("column", damage.columns)]
    return ", all in " + ", and ".join(filter(None, places)) if any(places) else ""


def _range(kind: str, hit: np.ndarray) -> str:
    first, last = np.flatnonzero(hit)[[0, -1]]
    if last - first + 1 == len(hit):
        return ""
    named = f"{kind} {first}" if first == last else f"{kind}s {first} to {last}"
    return named + (", the last" if last == len(hit) - 1 else "")


def _cause(problem: Problem, trial: Trial, bits: Array, damage: Damage, got: float) -> str:
    share, row, column = damage.worst
    expected = float(trial.expected[row, column])
    if trial.name == NON_FINITE:
        return "They must spoil their own row and column of C, no more and no less."
    if damage.nans > damage.unwritten:
        return "NaN lies around A and B, and in C at the start. Does it read past an edge, or C?"
    if trial.beta or trial.alpha != 1:
        return "C must become alpha·A·B + beta·C."
    if not problem.operation.sums:
        return EXACT_RESULTS.get(problem.op, "")
    if problem.dtype == "int32" and trial.name == NORMAL:
        return "Small integers are right. Does it sum in floats, or in fewer than 32 bits?"
    if trial.name == SCALED:
        return "Does it drop, flush or round away small values?"
    if trial.name == UNIFORM:
        return "The error grows with the sum. Are the sums rounded towards zero, or too narrow?"
    if trial.name == NORMAL and (imprecision := _imprecision(problem, trial, share)):
        return imprecision
    if got == 0 and expected < 0 and not (FORMATS[problem.out_dtype].decode(bits[row]) < 0).any():
        return "Negative results come out as zero. Is there a ReLU or a max in it?"
    return _missing_terms(problem, trial, row, column, got)


def _imprecision(problem: Problem, trial: Trial, share: float) -> str:
    """The integers were exact, so no term is missing."""
    error = share * trial.tolerance.of_scale
    if problem.dtype == "float64" and error <= 32 * FLOAT32_ROUNDOFF:
        return "That is a float32-sized error. Is a sum or a temporary declared float?"
    if problem.dtype == "float32" and problem.precision == "full" and error <= TF32_PRODUCT_ERROR:
        return (
            "That is a TF32-sized error: the inputs are rounded to about 10 bits. Turn that off, "
            "or declare it in the header: `gpumm: precision = tf32`."
        )
    if problem.dtype in ("float16", "bfloat16") and problem.precision == "full":
        return (
            "Are sums, or the parts of a split sum, kept in 16 bits? Use float32, "
            "or declare it in the header: `gpumm: precision = float16`."
        )
    return ""


def _missing_terms(problem: Problem, trial: Trial, row: int, column: int, got: float) -> str:
    decode = FORMATS[problem.dtype].decode
    terms = decode(to_host(trial.inputs["a"][row])) * decode(to_host(trial.inputs["b"][:, column]))
    k = len(terms)
    # A long run of small integers passes through most values by chance: try the likely ends only.
    for kept in (k - 1, *(k - k % tile for tile in (4, 8, 16, 32, 64))):
        if 0 < kept < k and got == terms[:kept].sum():
            return f"That is the sum of only the first {kept} of the {k} terms. Is the end dropped?"
    return (
        "Check the indices: A is m×k, B is k×n and C is m×n, in the layout " + problem.layout + "."
    )
