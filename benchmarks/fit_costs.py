"""Fits the costs by which `cuda/auto` chooses its plan to the times of many plans.

    python benchmarks/fit_costs.py [--write]

time_plans.py and time_operations.py measure those. This needs the `dev` extra, and no GPU. Every
fourth problem is held out, to show how the choice does on shapes that it was not fitted to: first
with the costs in kernels/cuda/planning/costs.py, and then with a new fit that starts from them.
The fit takes about five minutes.
"""

import argparse
import json
import re
from pathlib import Path
from types import ModuleType

import numpy as np
import time_operations
import time_plans
from pytest_gpumm.kernels.cuda.planning import costs
from pytest_gpumm.kernels.cuda.planning.costs import FITTED, Costs
from pytest_gpumm.kernels.cuda.planning.plan import Launches
from pytest_gpumm.kernels.cuda.runtime.driver import Gpu
from scipy.optimize import minimize
from scipy.special import softmax

Timed = dict[time_plans.Case | time_operations.Case, dict[Launches, float]]

SCRIPTS = {time_plans: "Plain products", time_operations: "Other operations"}
STEP = 1e-6  # Of a cost's logarithm, for the derivatives.
MOST_TRIES = 100
SMALL = 0.02  # A larger error counts by its size and not its square, so a few do not rule the fit.
LEVEL = 0.25  # How much an error counts that all plans of a problem share. It misleads no choice.
CHOICE = 3  # How much it counts that a slow plan comes first, or nearly first:
NEARLY = 0.015  # within about this share of the least estimate.
LARGE = 0.1  # A choice that loses so much counts twice its size, since the worst shape matters.
ANCHOR = 0.02  # Holds in place the costs that the times say nothing about.


def read(script: ModuleType) -> Timed:
    """What it has measured."""
    device, *rows = map(json.loads, script.TIMES.read_text().splitlines())
    gpu = Gpu(*device["gpu"][:-1], tuple(device["gpu"][-1]))
    timed = {}
    for row in rows:
        case = script.Case(*(tuple(x) if isinstance(x, list) else x for x in row["case"]))
        times = row["microseconds"]
        timed[case] = {plan: times[plan.name] for plan in case.plans(gpu) if plan.name in times}
    return {case: times for case, times in timed.items() if times}


def errors(timed: Timed, logarithms: np.ndarray) -> np.ndarray:
    """A row for each plan, in which quick ones weigh most, and one for each problem's choice.
    There is a column for each column of costs."""
    candidates, rows = Costs(*np.exp(logarithms)), []
    for times in timed.values():
        measured = np.array([*times.values()])[:, None]
        off = np.log([plan.estimate(candidates) for plan in times] / measured)
        weights = (measured.min() / measured) ** 3
        shared = (weights * off).sum(0) / weights.sum()
        rows.append((off - (1 - LEVEL) * shared) * weights / np.sqrt(weights.sum()))
        lost = np.log(measured / measured.min())
        chances = softmax(-(off + lost) / NEARLY, axis=0)
        weighed = lost * (1 + lost / LARGE)
        rows.append(CHOICE * np.sqrt((chances * weighed**2).sum(0, keepdims=True) + 1e-8))
    return np.vstack([*rows, ANCHOR * (logarithms - np.log(FITTED)[:, None])])


def fit(timed: Timed) -> Costs:
    def total(x: np.ndarray) -> tuple[float, np.ndarray]:
        """And its derivatives."""
        found = errors(timed, x[:, None] + STEP * np.eye(len(x), len(x) + 1))
        sums = np.hypot(found, SMALL).sum(0)
        return sums[-1], (sums[:-1] - sums[-1]) / STEP

    options = {"maxfun": MOST_TRIES, "maxcor": len(FITTED)}
    solution = minimize(total, np.log(FITTED), method="L-BFGS-B", jac=True, options=options)
    return Costs(*(float(f"{cost:.3g}") for cost in np.exp(solution.x)))


def losses(timed: Timed, fitted: Costs) -> np.ndarray:
    """For each problem, how much slower the chosen plan is than the quickest that was timed."""
    chosen = (
        times[min(times, key=lambda plan: plan.estimate(fitted))] / min(times.values())
        for times in timed.values()
    )
    return np.fromiter(chosen, float) - 1


def report(title: str, parts: dict[str, Timed], fitted: Costs) -> None:
    print(title)
    for name, part in parts.items():
        lost, plans = losses(part, fitted), sum(map(len, part.values()))
        print(
            f"  {name}: {len(part)} problems, {plans} plans; the choice loses {lost.mean():.1%} in "
            f"the mean, {np.quantile(lost, 0.9):.1%} at the 90th percentile and {lost.max():.1%} "
            "at worst",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--write", action="store_true", help="put the new costs into costs.py")
    arguments = parser.parse_args()

    print("Listing the plans of each problem, for a minute or two", flush=True)
    parts: dict[str, Timed] = {}
    used: Timed = {}
    for script, name in SCRIPTS.items():
        timed = read(script)
        held_out = dict([*timed.items()][::4])
        rest = {case: times for case, times in timed.items() if case not in held_out}
        parts |= {f"{name}, fitted to": rest, f"{name}, held out": held_out}
        used |= rest
    report("Today's costs", parts, FITTED)
    report("A new fit", parts, fitted := fit(used))
    if arguments.write:
        source = Path(costs.__file__)
        text = source.read_text()
        for name, cost in fitted._asdict().items():
            text = re.sub(rf"(?m)^(    {name}: float = )\S+", rf"\g<1>{cost:g}", text)
        source.write_text(text)


if __name__ == "__main__":
    main()
