"""Holding a kernel's C against a trial."""

from collections.abc import Iterator
from types import ModuleType

import numpy as np

from ..backends.base import Array
from .blocks import blocks
from .formats import Format
from .trials import Trial


def shares(trial: Trial, bits: Array, out: Format, xp: ModuleType) -> Iterator[tuple[slice, Array]]:
    """For each block of rows, the share of its tolerance that each element uses. NaN is wrong."""
    of_scale, of_result, floor = trial.tolerance
    for rows in blocks(*bits.shape):
        got, expected = out.decode(bits[rows]), trial.expected[rows]
        share = abs(got - expected)
        if trial.scale is None:
            share /= max(floor, 1e-300)
        elif of_result:
            share /= of_scale * trial.scale[rows] + of_result * abs(expected) + floor
        else:
            share /= of_scale * trial.scale[rows] + floor
        if trial.spoiled:
            row, column = trial.spoiled
            spoiled = [np.s_[:, column]]
            if rows.start <= row < rows.stop:
                spoiled.append(np.s_[row - rows.start, :])  # type: ignore[arg-type]
            for line in spoiled:
                share[line] = xp.where(xp.isfinite(got[line]), np.inf, 0.0)
        yield rows, share


def worst_share(trial: Trial, bits: Array, out: Format, xp: ModuleType) -> float:
    """Above 1, or NaN, if any element is wrong."""
    return float(np.max([float(share.max()) for _, share in shares(trial, bits, out, xp)]))
