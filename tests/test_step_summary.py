import html
import re

import pytest
from sample_runs import MARKUP, case, hostile_run, run_of, verdict

from pytest_gpumm.report.step_summary import SIZE_LIMIT, append_summary


@pytest.fixture
def path(tmp_path):
    return tmp_path / "summary.md"


def test_verdict_is_added_after_what_the_step_already_wrote(path):
    path.write_text("earlier")
    append_summary(run_of(case()), path)
    assert path.read_text().startswith("earlier\n## ✅ GPU benchmarks: 1 case passed\n")


def test_slowdown_is_red_with_both_times_and_its_precision(path):
    slower = case(time=2e-4, precision="tf32", message="slower: x", verdicts=[verdict("slower", 1)])
    append_summary(run_of(slower, case("unchanged", verdicts=[verdict("same", 0)])), path)
    text = path.read_text()
    for part in ("❌", "(tf32 precision)", "100 µs", "200 µs", "+99.0 to +101.0 %", "1 same"):
        assert part in text
    assert "unchanged" not in text


def test_run_that_measured_nothing_is_red(path):
    append_summary(run_of(), path)
    assert "❌ GPU benchmarks: No case ran" in path.read_text()


def test_markup_appears_only_escaped_inside_html_blocks(path):
    append_summary(hostile_run(), path)
    text = path.read_text()
    assert MARKUP in html.unescape(text) and "<img" not in text
    assert "onerror" not in re.sub(r"<(code|pre)>[^<\n]*</\1>", "", text)
    for block in text.strip().split("\n\n"):
        assert "onerror" not in block or re.match(r"<(p|pre|h3|table)>", block)


@pytest.mark.parametrize("used", [0, SIZE_LIMIT - 2000])
def test_summary_stays_within_githubs_limit_and_keeps_the_verdict(path, used):
    path.write_text("x" * used)
    message = "compile error: " + "<" * 20_000
    append_summary(run_of(*(case(f"k{i}", time=None, message=message) for i in range(2000))), path)
    assert path.stat().st_size <= SIZE_LIMIT
    assert "2,000 failed" in path.read_text()
