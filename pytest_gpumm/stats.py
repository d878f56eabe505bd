"""What a list of timings says about its median."""

import math
from collections.abc import Sequence
from statistics import median, quantiles

Z_99 = 2.576


def median_interval(values: Sequence[float]) -> tuple[float, float]:
    """The order statistics between which the true median lies, with 99 % confidence.

    It assumes nothing about the distribution, and timings are far from normal. Fewer than eight
    values cannot give that confidence; they give their whole range.
    """
    ordered = sorted(values)
    outside = max(0, math.floor((len(ordered) - 1 - Z_99 * math.sqrt(len(ordered))) / 2))
    return ordered[outside], ordered[-1 - outside]


def uncertainty(values: Sequence[float]) -> float:
    """Half the width of the median's interval, as a fraction of the median."""
    low, high = median_interval(values)
    return (high - low) / 2 / median(values)


def quartiles(values: Sequence[float]) -> tuple[float, float]:
    first, _, third = quantiles(values, n=4, method="inclusive")
    return first, third


def spread(values: Sequence[float]) -> float:
    """The interquartile range, as a fraction of the median."""
    first, third = quartiles(values)
    return (third - first) / median(values)


def ratios(new: Sequence[float], old: Sequence[float]) -> list[float]:
    """Round by round, so that whatever drifts under both sides cancels."""
    return [a / b for a, b in zip(new, old, strict=True)]
