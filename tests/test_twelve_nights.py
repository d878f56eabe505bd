"""Twelve real nights, and their site as a reader finds it in a browser with no network."""

import shutil
import time
from types import SimpleNamespace

import pytest
from browsing import asv_site, chromium, offline_page, plotted_lines, served
from sample_runs import MARKUP
from scratch_repository import Repository, graphs, kernel

KERNEL = "<img src=x>.c"
# A busy machine changes a time by a factor of two or three, so the slowdown is far beyond that.
OPTIONS = (f"--gpu-kernel={KERNEL}", "--gpu-shape=24", "--gpu-threshold=400", "--name=runner")
FAST, SLOW, WRONG = kernel(), kernel(repeats=40), kernel(repeats=40, terms="k - 1")
CPU, LOST = ["--gpu-device=cpu"], ["--gpu-device=cuda:99"]
# The kernel of the day's commit, if there is one; the script's options; its exit code.
NIGHTS = {
    1: (FAST, [*CPU, "--init"], 0),
    2: (FAST, CPU, 0),
    3: (FAST, CPU, 0),
    4: (FAST, CPU, 0),
    5: (SLOW, CPU, 1),
    6: (SLOW, CPU, 1),
    7: (None, [*CPU, "--accept"], 0),
    8: (SLOW, CPU, 0),
    9: (SLOW, LOST, 4),
    10: (None, CPU, 0),
    11: (WRONG, CPU, 1),
    12: (WRONG, CPU, 1),
}


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nights")
    repository = Repository(folder / "project")
    repository.git("remote", "add", "origin", "git@github.com:team/kernels.git")
    story = SimpleNamespace(site=repository.path / ".asv/nightly/site", commits={}, baselines={})
    state = (["status", "--porcelain"], ["ls-files", "--stage"], ["symbolic-ref", "HEAD"])
    for number, (source, options, code) in NIGHTS.items():
        if source:
            repository.commit(subject=f"Before night {number}")
            repository.commit({KERNEL: source, "notes.txt": str(number)}, f"{number} {MARKUP}")
        (repository.path / "notes.txt").write_text("not committed")
        before = [repository.git(*command) for command in state]
        repository.run("pytest_gpumm.nightly", *OPTIONS, *options, code=code)
        assert [repository.git(*command) for command in state] == before
        story.commits[number] = repository.git("rev-parse", "--short=8", "HEAD")
        story.baselines[number] = repository.git("rev-parse", "gpu-results:baselines")
        if number == 6:
            story.sixth = shutil.copytree(story.site, folder / "sixth")
    story.packed_as = repository.git("rev-list", "--objects", "gpu-results")
    return story


@pytest.fixture
def browser():
    with chromium() as browser:
        yield browser


def test_each_event_is_found_by_clicks_from_disk_and_over_http(story, browser):
    events = {
        "Slower in 1 of": (5, "red", "slower: "),
        "Accepted": (7, "green", "passed"),
        "Could not run": (9, "red", "cuda:99 is missing"),
        "Wrong result in 1 of": (11, "red", "wrong result: "),
    }
    with served(story.site) as address:
        for home in (address, f"{story.site.as_uri()}/"):
            page = offline_page(browser, home)
            assert page.inner_text("h1") == "The last night was red"
            assert page.locator(".night").count() == 12
            for words, (number, colour, cause) in events.items():
                night = page.locator(".night", has_text=words).last
                assert night.get_attribute("class") == f"night {colour}"
                night.get_by_text(story.commits[number]).click()
                assert page.get_attribute("header", "class") == colour
                assert cause in page.inner_text("body")
                assert page.inner_text("#commit").startswith(story.commits[number])
                assert "dirty" in page.inner_text("#commit") and not page.locator("img").count()
                page.click("text=All nights")
            assert page.blocked == page.errors == []


@pytest.mark.parametrize(("site", "kind", "since"), [("sixth", "slower", 5), ("site", "wrong", 11)])
def test_what_is_red_now_has_its_first_night_and_its_commits(story, browser, site, kind, since):
    page = offline_page(browser, f"{getattr(story, site).as_uri()}/")
    assert page.inner_text(".failure .badge").startswith(kind)
    suspects = page.inner_text(".suspects")
    assert f"{story.commits[since - 1]}..{story.commits[since]}, 2 commits" in suspects
    assert f"Before night {since}" in suspects and MARKUP in suspects
    assert KERNEL in page.inner_text(".failure") and not page.locator("img").count()
    link = page.get_attribute(f".suspects a:text-is('{story.commits[since]}')", "href")
    assert link.startswith(f"https://github.com/team/kernels/commit/{story.commits[since]}")
    page.click(".since")
    assert story.commits[since] in page.inner_text("#commit")


def test_chart_of_a_wrong_kernel_has_its_marks_and_no_earlier_time(story, browser):
    page = offline_page(browser, f"{story.site.as_uri()}/")
    page.fill("#filter", "wrong")
    chart = page.locator(".series:visible")
    assert chart.locator(".now").inner_text().strip() == "wrong result"
    for mark, night in {"slower": 5, "accepted": 7, "failed": 11}.items():
        assert story.commits[night] in chart.locator(f".mark.{mark}").text_content()
    plot = chart.locator(".spark > svg")
    fifth = {"x": plot.bounding_box()["width"] * 0.45, "y": 20}  # Of ten commits.
    plot.hover(position=fifth)
    assert f"s · slower\n{story.commits[5]} 5 <img" in page.inner_text("#tip")
    plot.click(position=fifth)
    assert story.commits[5] in page.inner_text(".night:target")


def test_page_warns_once_its_last_night_is_old(story, browser):
    page = offline_page(browser, f"{story.site.as_uri()}/")
    assert not page.is_visible(".old")
    page.clock.set_fixed_time(time.time() + 3 * 86400)
    page.reload()
    assert "3 days ago" in page.inner_text(".old:visible")


def test_only_green_nights_move_a_baseline(story):
    moved = [n for n in range(2, 13) if story.baselines[n] != story.baselines[n - 1]]
    assert moved == [2, 3, 4, 7, 8, 10]


def test_git_meets_each_graph_under_the_name_by_which_it_packs_well(story):
    assert " aliases/" in story.packed_as and "_float32.json" not in story.packed_as


def test_last_report_keeps_its_address(story):
    assert "wrong result" in (story.site / "reports" / "runner.html").read_text()


def test_without_their_scripts_asvs_pages_say_so_and_lead_back(story, browser):
    with served(story.site) as home:
        page = offline_page(browser, home)
        page.locator(".series", has_text=KERNEL).get_by_text("ASV").click()
        page.wait_for_selector("h1:has-text('could not load')")
        page.click("#chart")
        assert KERNEL in page.locator(".series:visible").inner_text()


def test_old_link_reaches_asvs_graph_of_the_slowdown(story):
    (name,) = (name for _, name, _ in graphs(story.site) if "img" in name)
    with asv_site(story.site, f"index.html#{name}") as page:
        page.wait_for_url("**/asv.html#*")
        page.wait_for_load_state()
        times = plotted_lines(page)[0]
        page.click("text=All nights")
        assert page.inner_text("h1") == "The last night was red"
    assert len(times) == 8 and min(times[4:]) > max(times[:4])
