"""The report and the step summary are green only if pytest's exit code is 0."""

import html
import re
from xml.etree import ElementTree

import pytest
from scratch_repository import Repository

OPTIONS = ("--gpu-device=cpu", "--gpu-shape=2", "--gpu-dtype=float32", "--benchmark-disable")
TESTS = """
    import pytest

    def product(a, b):
        return a @ b

    @pytest.fixture
    def weights():
        raise OSError("no weights")

    def test_good(gpu_bench):
        gpu_bench(product)
"""
MISHAPS = """
    def test_fixture(gpu_bench, weights):
        gpu_bench(product)

    def test_raises(gpu_bench):
        raise KeyError("too early")

    def test_asserts(gpu_bench):
        assert gpu_bench(product).error > 2
"""
INTERRUPTED = """
    @pytest.mark.parametrize("number", range(19))
    def test_many(gpu_bench, number):
        if number == 2:
            raise KeyboardInterrupt
        gpu_bench(product)
"""
EXPECTED = """
    @pytest.mark.xfail
    def test_known(gpu_bench):
        gpu_bench(lambda a, b: a @ b + 1)
"""
LATE = "def pytest_sessionfinish(session):\n    session.exitstatus = 7\n"
BROKEN = "def pytest_runtest_logfinish():\n    raise ValueError('a broken hook')\n"


@pytest.fixture
def pages(bench, write, tmp_path, monkeypatch):
    """Runs the tests over an earlier green report. Gives the exit code and both pages' text."""

    def pages(tests="", conftest="", *options):
        write("test_it.py", TESTS + tests)
        write("conftest.py", conftest)
        report = write("report.html", '<header class="green">')
        summary = write("summary.md", "earlier")
        monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
        code = bench(*OPTIONS, "--gpu-report=report.html", *options).ret
        page, summary = (html.unescape(path.read_text()) for path in (report, summary))
        assert re.findall('<header class="(.*)">', page) == ["red" if code else "green"]
        assert re.findall("earlier|[✅❌]", summary) == ["earlier", "❌" if code else "✅"]
        return code, page, summary

    return pages


@pytest.mark.parametrize(
    ("code", "given", "words"),
    [
        (0, [EXPECTED], ["1 case passed, and 1 failed as expected"]),
        (
            1,
            [MISHAPS],
            ["2 errors", "no weights", "too early", "test_it.py:17", "test_it.py:20", "> 2"],
        ),
        (2, [INTERRUPTED], ["Stopped after 3 of 20 cases"]),
        (2, ["    import absent"], ["No module named 'absent'"]),
        (3, ["", BROKEN], ["a broken hook"]),
        (4, ["", "", "--gpu-device=cpu:9"], ["cpu:9"]),
        (4, ["", "", "--gpu-build=echo no compiler; false"], ["no compiler"]),
        (4, ["", "import absent"], ["absent"]),
        (5, ["", "", "-k", "nothing"], ["No case ran"]),
        (7, ["", LATE], ["The run failed"]),
    ],
)
def test_pages_agree_with_the_exit_code_and_give_the_cause(pages, code, given, words):
    found, *texts = pages(*given)
    assert found == code
    assert not [word for word in words for text in texts if word not in text]


def test_pages_name_the_commit_and_an_uncommitted_test_makes_it_dirty(pages, tmp_path):
    repository = Repository(tmp_path)
    repository.git("remote", "add", "origin", "https://me:secret@github.com/team/kernels.git")
    commit = repository.commit()
    _, page, summary = pages()
    assert f'href="https://github.com/team/kernels/commit/{commit}"' in page
    assert "dirty" in page and "secret" not in page
    assert f"{commit[:8]}</code> with uncommitted changes" in summary


@pytest.mark.parametrize("more", [[], ["-n2"], ["-rA", "-x"]])
def test_last_line_and_junit_file_are_red_if_a_kernel_ran_nowhere(bench, tmp_path, more):
    kernels = ("--gpu-kernel=cpu/numpy", "--gpu-kernel=cuda/naive")
    run = bench(*OPTIONS, *kernels, "--color=yes", "--junitxml=junit.xml", *more)
    last = run.out.splitlines()[-1]
    assert run.ret == 5 and run.out.count("ran nowhere") == 1
    assert last.startswith("\x1b[31m") and "1 passed" in last and "1 error" in last
    [suite] = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert suite.get("errors") == "1" and "cuda/naive ran nowhere" in suite.findtext("*/error")


def test_junit_file_is_red_if_the_run_is_refused_after_collection(bench, tmp_path):
    run = bench("--gpu-device=cpu", "--gpu-kernel=cpu/numpy", "--gpu-asv", "--junitxml=junit.xml")
    assert run.ret == 4 and run.out.count("not a git repository") == 1
    [suite] = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert suite.get("errors") == "1" and "not a git repository" in suite.findtext("*/error")
