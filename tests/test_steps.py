"""Which commit the history blames when there is no gate. The times are given; ASV is real."""

import json
from dataclasses import replace

import numpy as np
import pytest
from browsing import asv_site
from sample_runs import case, run_of
from scratch_repository import Repository

from pytest_gpumm.history.asv_steps import dips, reverted, rises
from pytest_gpumm.history.record import record
from pytest_gpumm.report.labels import about, about_total

# Microseconds by commit. ASV alone finds a step in none of them. None is a wrong result.
STEADY = [100, 101.5, 99, 100.5, 98.5, 101, 99.5, 101.5, 98.5, 100, 101, 99]
TIMES = {
    "forty_times": [None] * 4 + [18.72, 17.96, 29.46, 31.34, 707.2, 1153.2, 1299.9, 1232.3],
    "last_commit": [*STEADY[:-1], 108],
    "lost_gain": [*STEADY[:6], 75, 87.5, 88, 87, 87.5, 88],
    "landed_again": [*STEADY[:9], 120, 100, 120],
    "under_five_percent": [100, 100.5] * 5 + [101.5, 102],
    "passing_spike": [*STEADY[:8], 108, *STEADY[9:]],
    "steady": STEADY,
}


@pytest.fixture
def history(tmp_path):
    repository = Repository(tmp_path / "project")
    repository.commits = []
    for times in zip(*TIMES.values(), strict=True):
        repository.commits.append(repository.commit({f"{name}.cu": "" for name in TIMES})[:8])
        records = [
            case(f"{name}.cu", time=time and time * 1e-6, message="" if time else "wrong result: x")
            for name, time in zip(TIMES, times, strict=True)
        ]
        record(run_of(*records), repository.path, about, about_total)
    return repository


def test_both_pages_name_the_commit_of_a_slowdown_that_asv_takes_for_noise(history):
    history.run("pytest_gpumm.history", "--site=site")
    slow_from = {"forty_times": 8, "last_commit": 11, "lost_gain": 7, "landed_again": 11}
    blamed = {name: history.commits[at] for name, at in slow_from.items()}
    with asv_site(history.path / "site", "#/regressions") as page:
        rows = page.locator("#regressions-body tr:visible", has_text="track_")
        for name, commit in blamed.items():
            assert commit in rows.filter(has_text=name).inner_text()
        assert rows.count() == len(blamed)
        page.click("text=All nights")
        assert page.inner_text("h1") == "The last run was red"
        for name, commit in blamed.items():
            assert f"..{commit}" in page.locator(".failure", has_text=name).inner_text()


def test_asvs_settings_accept_those_slowdowns(history):
    path = history.path / "asv.conf.json"
    accepted = {
        "regressions_thresholds": {"matmul.last_commit.cu": 0.1, ".*landed_again": 0.25},
        "regressions_first_commits": {".*forty_times": history.commits[8], ".*lost_gain": None},
    }
    path.write_text(json.dumps(json.loads(path.read_text()) | accepted))
    history.run("pytest_gpumm.history", "--site=site")
    assert "The last run was green" in (history.path / "site/index.html").read_text()


def page_after_a_step(folder, cases_taking):
    repository = Repository(folder / "project")
    for time in [2e-6] * 4 + [3e-6] * 2:
        repository.commit()
        record(run_of(*cases_taking(time)), repository.path, about, about_total)
    repository.run("pytest_gpumm.history", "--site=site")
    return (repository.path / "site/index.html").read_text()


@pytest.mark.parametrize(("backend", "is_doubted"), [("cpu", True), ("cuda", False)])
def test_step_on_a_cpu_is_red_but_may_be_the_machines(tmp_path, backend, is_doubted):
    page = page_after_a_step(tmp_path, lambda time: [case(time=time, backend=backend)])
    assert "The last run was red" in page
    assert ("the machine may be the cause" in page) == is_doubted


@pytest.mark.parametrize(("is_added", "colour"), [(True, "green"), (False, "red")])
def test_vendor_is_judged_unless_it_was_added_for_comparison(tmp_path, is_added, colour):
    def cases_taking(time):
        return [case(), replace(case("cuda/cublas", time=time), is_added=is_added)]

    assert f"The last run was {colour}" in page_after_a_step(tmp_path, cases_taking)


@pytest.mark.parametrize(
    ("times", "found"),
    [
        ([10, 11, 10, 11, 12.2], [4]),
        ([10, 11, 10, 11, 12], []),
        ([10, 11, 10, 20], []),
        ([10, 11, 10, 11, 20, 20, 11], []),
        ([30, *[10, 11] * 5, 13], [11]),
        ([10, 10, 10, 10, 10.1, 11], [4, 5]),
        ([20, 21, 20, 21, 10], []),
    ],
)
def test_rise_clears_the_recent_times_by_their_spread_and_lasts(times, found):
    assert rises(times) == found


@pytest.mark.parametrize(
    ("after", "found"),
    [
        ([75, 88], [(4, 5)]),
        ([75, 76, 75, 100], [(4, 7)]),
        ([95, 100], []),
        ([75, 77], []),
        ([75, 88, 75], []),
        ([75], []),
    ],
)
def test_dip_is_far_below_both_of_its_sides(after, found):
    assert dips([100, 102, 100, 102, *after]) == found


@pytest.mark.parametrize(
    ("times", "on_gpu", "on_cpu"),
    [
        ([100, 102, 100, 102, 1000, 100, 1000], {4}, {4}),
        ([100, 1000, 102, 100, 102, 1000], {1}, {1}),
        ([100, 102, 100, 102, 1000, 900, 100], {4, 5}, {4, 5}),
        ([100, 102, 100, 102, 1000, 100, 1000, 100], {4, 6}, {4, 6}),
        ([100, 102, 100, 102, 120, 100, 120, 100], {4}, set()),
        ([100, 102, 100, 102, 105, 100], set(), set()),
        ([100, 102, 100, 102, 1000], set(), set()),
        ([100, 1000, 100], set(), set()),
    ],
)
def test_reverted_slowdown_is_no_noise_unless_the_machine_could_make_it(times, on_gpu, on_cpu):
    assert (reverted(times, is_gpu=True), reverted(times, is_gpu=False)) == (on_gpu, on_cpu)


def test_values_that_are_no_times_have_no_steps():
    values = [0, 0, 0, 0, 5, -1, 5]
    assert rises(values) == dips(values) == rises([]) == dips([]) == []
    assert reverted(values, is_gpu=True) == reverted([], is_gpu=True) == set()


def test_noise_seldom_rises_and_ten_deviations_nearly_always_do():
    noise = np.random.default_rng(0).lognormal(0, 0.01, (1000, 21))
    assert sum(bool(rises(list(times)) or dips(list(times))) for times in noise) < 10
    noise[:, -1] *= 1.1
    assert sum(20 in rises(list(times)) for times in noise) > 980
