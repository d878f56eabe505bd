"""No case that a baseline has leaves the gate in silence."""

import json
import os
import subprocess
import sys

import pytest
from conftest import run_bench
from scratch_repository import Repository

CPU = ("--gpu-device=cpu", "--gpu-shape=8")
GATE = ("--gpu-baseline=base.json", "--gpu-threshold=400")
RIGHT = "def matmul(a, b):\n    return a @ b\n"


def sleeper(seconds=0.002):
    return f"import time\n\n\ndef matmul(a, b):\n    time.sleep({seconds})\n    return a @ b\n"


def uncompared(run):
    assert all(message.startswith("not compared: base.json") for message in run.failures.values())
    return {name.partition("[")[0]: message for name, message in run.failures.items()}


def one_test(name, mark="", first="pass", kernel="'k.py'"):
    return f"{mark}\ndef test_{name}(gpu_bench):\n    {first}\n    gpu_bench({kernel})\n"


LEAVING = {
    "own_skip": ({"first": "pytest.importorskip('absent_module')"}, "absent_module"),
    "mark": ({"mark": "@pytest.mark.skip(reason='not today')"}, "now it skips: not today"),
    "xfail": ({"mark": "@pytest.mark.xfail(run=False)"}, "expected to fail"),
    "returns": ({"first": "return"}, "without calling gpu_bench"),
    "late": ({"first": "pytest.skip('no')", "kernel": "'k' + '.py'"}, "now it skips: no"),
}


@pytest.fixture(scope="module")
def skipping(tmp_path_factory):
    """Since the baseline, all tests but one have found a way not to run."""
    folder = tmp_path_factory.mktemp("skipping")
    stays = "import pytest\n" + one_test("stays")
    (folder / "k.py").write_text(sleeper())
    (folder / "test_a.py").write_text(stays + "".join(map(one_test, LEAVING)))
    (folder / "test_b.py").write_text(one_test("module"))
    assert run_bench(folder, *CPU, json_name="base.json").ret == 0
    left = (one_test(name, **how) for name, (how, _) in LEAVING.items())
    (folder / "test_a.py").write_text(stays + "".join(left))
    needs = "import pytest\npytest.importorskip('absent_library')\n"
    (folder / "test_b.py").write_text(needs + one_test("module"))
    return lambda *options: run_bench(folder, *CPU, *GATE, *options)


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_a_case_that_now_skips_fails_whatever_the_reason(skipping, workers):
    run = skipping(workers)
    messages = uncompared(run)
    assert run.ret == 1 and "error" not in run.outcomes.values() and len(run.failures) == 6
    assert all(words in messages[f"test_{name}"] for name, (_, words) in LEAVING.items())
    assert "absent_library" in messages["test_module"]


@pytest.mark.parametrize("option", ["-kstays", "test_a.py::test_stays"])
def test_a_case_that_an_option_leaves_out_is_green(skipping, option):
    assert skipping(option).ret == 0


def test_the_commit_that_means_it_gets_a_list_instead(skipping):
    run = skipping("--gpu-allow-uncompared")
    assert run.ret == 0 and "Not compared, as allowed (6)" in run.out


def test_a_header_that_serves_less_fails_unless_an_option_leaves_that_out(bench, write):
    headers = {
        "types.py": ("dtype = float32, float64", "dtype = float32", "no longer serves float64"),
        "untyped.py": ("dtype = float32, float64", "op = matmul", "not say that it serves float64"),
        "layout.py": ("layout = nt", "layout = nn", "no longer serves the layout nt"),
        "rough.py": ("precision = full", "precision = tf32", "now has the precision tf32"),
    }
    for name, (before, _, _) in headers.items():
        write(name, f"# gpumm: {before}\n{sleeper()}")
    assert bench(*CPU, "--gpu-kernel=*.py", json_name="base.json").ret == 0
    for name, (_, after, _) in headers.items():
        write(name, f"# gpumm: {after}\n{sleeper()}")

    run = bench(*CPU, *GATE, "--gpu-kernel=*.py")
    assert run.ret == 1 and uncompared(run) and len(run.failures) == 4
    assert all(words in run.failures_of(name)[0] for name, (_, _, words) in headers.items())
    narrowed = ("--gpu-kernel=types.py,layout.py", "--gpu-dtype=float32", "--gpu-layout=nn")
    assert bench(*CPU, *GATE, *narrowed).ret == 0


def test_a_device_that_is_gone_fails_in_every_shard(bench, write, monkeypatch, tmp_path):
    options = ("--gpu-shape=8,9", "--gpu-dtype=float32", "--gpu-kernel=k.py,opencl/naive")
    write("k.py", "# gpumm: backend = cpu\n" + sleeper())
    assert bench(*options, "--gpu-device=cpu,opencl", json_name="base.json").ret == 0
    write("broken/pyopencl.py", "raise ImportError('no driver')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "broken"), prepend=os.pathsep)

    for shard in ("1/2", "2/2"):
        run = bench(*options, *GATE, f"--gpu-shard={shard}")
        assert run.ret == 1 and len(run.failures) == 2
        assert "is gone: no driver" in uncompared(run)["test_kernel"]
    assert bench(*options, *GATE, "--gpu-allow-uncompared").ret == 0
    assert bench(*options, *GATE, "-k", "not naive").ret == 0
    assert bench(*options[:2], "--gpu-kernel=k.py", *GATE).ret == 0


@pytest.fixture
def repository(tmp_path):
    repository = Repository(tmp_path)
    tests = "import pytest\n" + one_test("it", kernel="'old.py'") + one_test("gone")
    kernels = {"old.py": sleeper(), "k.py": "# Another.\n" * 20 + RIGHT}
    repository.commit({"pytest.ini": "[pytest]\n", "test_old.py": tests * 5, **kernels})
    return repository


def test_renamed_files_are_gated_and_deleted_ones_listed(repository, bench, write):
    assert bench(*CPU, json_name="base.json").ret == 0
    repository.git("mv", "test_old.py", "test_new.py")
    repository.git("rm", "old.py", "k.py")
    write("new.py", sleeper(0.04))
    tests = "import pytest\n" + one_test("it", kernel="'old.py'") + one_test("gone")
    write("test_new.py", tests * 5 + one_test("it", kernel="'new.py'") + "del test_gone\n")

    run = bench(*CPU, *GATE)
    [message] = run.failures.values()
    assert message.startswith("slower:") and "New (" not in run.out
    assert "Deleted (1):\n  matmul::k.py::" in run.out


def test_a_clone_that_cannot_tell_a_rename_says_so(repository, bench, tmp_path):
    bench(*CPU, "--gpu-kernel=old.py,k.py", json_name="base.json")
    stored = tmp_path / "base.json"
    stored.write_text(stored.read_text().replace(repository.git("rev-parse", "HEAD"), "ab" * 20))
    repository.git("mv", "old.py", "new.py")
    run = bench(*CPU, *GATE, "--gpu-kernel=new.py,k.py")
    assert run.ret == 1 and "fetch the commit abababab" in uncompared(run)["test_kernel"]


def test_nights_keep_a_renamed_pin_and_let_go_of_what_was_allowed(repository):
    def night(*more, code=0):
        options = (*CPU, "--gpu-kernel=[kno]*.py", "--gpu-shape=9", GATE[1], *more)
        out = repository.run("pytest_gpumm.nightly", *options, code=code).stdout
        pinned = json.loads(repository.git("show", "gpu-results:baselines/cpu/pinned.json"))
        infos = [(entry["extra_info"], entry["stats"]) for entry in pinned["benchmarks"]]
        return out, {(i["kernel"], i["shape"]): s["median"] for i, s in infos if not i["is_vendor"]}

    _, first = night("--init")
    repository.git("mv", "old.py", "new.py")
    repository.git("rm", "k.py")
    repository.commit({"new.py": "# gpumm: requires = m == 8\n" + sleeper()})
    assert "not compared:" in night(code=1)[0]
    assert night("--gpu-allow-uncompared")[1] == {("new.py", "8x8x8"): first["old.py", "8x8x8"]}
    assert "Deleted" not in night()[0]


def test_a_baseline_from_a_red_run_says_what_it_lacks(bench, write):
    write("good.py", sleeper())
    write("bad.py", RIGHT.replace("a @ b", "-a @ b"))
    saved = bench(*CPU, "--gpu-kernel=*.py", json_name="base.json")
    assert saved.ret == 1 and "base.json has no time for matmul::bad.py::" in saved.out
    write("bad.py", RIGHT)
    run = bench(*CPU, *GATE, "--gpu-kernel=*.py")
    assert run.ret == 0 and "base.json is from a red run, and lacks matmul::bad.py::" in run.out


CONFTEST = """
    import pytest
    @pytest.fixture
    def run(gpu_bench): ...
    @pytest.fixture
    def other(): ...
"""


def test_a_file_that_does_not_import_is_an_error_if_it_could_hold_a_gpu_test(bench, write):
    suspects = {
        "through_a_fixture": "def test_it(run): ...",
        "imported_fixture": "from helpers import fixture\ndef test_it(fixture): ...",
        "imported_test": "from helpers import test_it",
        "inherited": "class TestIt(absent.Base): ...",
        "unreadable": "def test_it(:",
    }
    write("conftest.py", CONFTEST)
    for name, text in (suspects | {"innocent": "def test_it(other, tmp_path): ..."}).items():
        write(f"test_{name}.py", f"import absent\n{text}\n")
    run = bench(*CPU, "--continue-on-collection-errors")
    assert run.ret != 0 and run.outcomes == {f"test_{name}": "error" for name in suspects}


def test_the_bundled_suite_does_not_stand_in_for_a_file_that_skips(bench, write):
    write("test_it.py", "import pytest\npytest.importorskip('absent')\n" + one_test("it"))
    run = bench(*CPU)
    assert run.ret == 5 and not run.entries
    assert "no case ran: test_it.py skips (could not import 'absent'" in run.out


def test_shards_do_not_depend_on_the_order_of_the_tests(write, tmp_path):
    write("k.py", RIGHT)
    write("test_it.py", one_test("it"))
    write(
        "conftest.py",
        "import random\ndef pytest_collection_modifyitems(items):\n    random.shuffle(items)\n",
    )
    shapes = f"--gpu-shape={','.join(map(str, range(1, 21)))}"
    command = [sys.executable, "-m", "pytest", "--gpu-bench", CPU[0], shapes, "--co", "-q"]
    listings = [
        subprocess.check_output([*command, f"--gpu-shard={part}/2"], cwd=tmp_path, text=True)
        for part in (1, 2)
    ]
    names = [line for line in "".join(listings).splitlines() if "::test_it" in line]
    assert len(names) == len(set(names)) == 20
