"""The gate's arithmetic."""

import pytest

from pytest_gpumm.gate.verdict import Timing, confirm, judge_paired, judge_stored


def timing(microseconds, spread=0.002, **info):
    median = microseconds * 1e-6
    info["least_processor_time"] = median * info.get("busy_cores", 0)
    return Timing(median, (median / (1 + spread), median * (1 + spread)), info)


@pytest.mark.parametrize(
    ("new", "old", "status"),
    [
        (timing(106), timing(100), "slower"),
        (timing(104), timing(100), "same"),
        (timing(90), timing(100), "faster"),
        (timing(3.9), timing(3), "same"),  # Within the microsecond by which processes differ.
        (timing(110, spread=0.1), timing(100, spread=0.1), "noisy"),
        (timing(4000, spread=3), timing(100, spread=3), "slower"),
        # On a CPU: half the cores and twice the time is the same work.
        (timing(200, busy_cores=1), timing(100, busy_cores=2), "noisy"),
        (timing(2000, busy_cores=2), timing(1000, busy_cores=2), "slower"),
        (timing(110, busy_cores=0.01), timing(100, busy_cores=0.01), "slower"),
    ],
)
def test_a_stored_baseline_needs_the_threshold_the_noise_and_a_microsecond(new, old, status):
    verdict = judge_stored(new, old, 0.05, "base.json")
    assert verdict.status == status
    assert -1 < verdict.low <= verdict.change <= verdict.high


def test_pairs_see_two_percent_through_a_drift_of_twenty():
    old = [1 + round / 100 for round in range(20)]
    verdict = judge_paired([1.02 * time for time in old], old, 0.01, "main")
    assert (verdict.status, verdict.change) == ("slower", pytest.approx(0.02))
    assert judge_paired(old, old, 0.01, "main").status == "same"


def test_only_two_slower_measurements_make_an_alarm():
    slower, same = (judge_stored(timing(t), timing(100), 0.05, "") for t in (120, 100))
    pairs = [(slower, slower), (slower, same), (same, slower), (same, same)]
    assert [confirm(*pair).status for pair in pairs] == ["slower", "noisy", "noisy", "same"]
