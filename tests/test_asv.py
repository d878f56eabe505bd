import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from sample_runs import MARKUP, case, run_of
from scratch_repository import Repository, graphs, kernel

from pytest_gpumm.errors import BadInput
from pytest_gpumm.history import config
from pytest_gpumm.history.committed import check_recordable
from pytest_gpumm.history.record import record
from pytest_gpumm.history.series import benchmark_name, machine_name
from pytest_gpumm.report.labels import about, about_total

ROOT = Path(__file__).parents[1]
MACHINE = "Example-GPU-80GB"
TILED = "matmul.cuda.tiled.track_cuda_float32"


@pytest.fixture
def repository(tmp_path):
    repository = Repository(tmp_path / "my $(project)")
    repository.commit({"gemm.c": kernel(), ".gitignore": "ignored/\n"})
    return repository


def add(repository, *records):
    return record(run_of(*records), repository.path, about, about_total)


def published(repository):
    repository.run("asv", "publish")
    return graphs(repository.path / ".asv" / "html")


def at_head(repository):
    head = repository.git("rev-parse", "HEAD")
    return {key[1:]: line[head] for key, line in published(repository).items()}


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({}, TILED),
        ({"kernel": "kernels/my_gemm.cu"}, "matmul.kernels.my_gemm.cu.track_cuda_float32"),
        ({"dtype": "float16", "out_dtype": "float32"}, TILED.replace("32", "16_to_float32")),
        ({"precision": "tf32", "layout": "tn", "cache": "cold"}, f"{TILED}_tf32_precision_tn_cold"),
        ({"kernel": "a.cu[T=16]"}, "matmul.a_cu_T_16_d38769a4.track_cuda_float32"),
        ({"test": "test_x[2]"}, "matmul.cuda.tiled.test_x_2_2023e370.track_cuda_float32"),
    ],
)
def test_stored_names_never_change(fields, name):
    assert benchmark_name(case(**fields).facts) == name
    assert machine_name("NVIDIA H100 80GB HBM3") == "NVIDIA-H100-80GB-HBM3"


def test_different_kernels_stay_apart_under_names_that_are_safe_in_asvs_pages(repository):
    kernels = ["a-b.cu", "a_b.cu", "a b.cu", "a.b.cu", "a/b.cu", "é.cu", "è.cu", "x" * 300, MARKUP]
    add(repository, *(case(name, device_name=f"../{MARKUP}") for name in kernels))
    lines = published(repository)
    assert len(lines) == len(kernels)
    assert all(c.isalnum() or c in "._-" for key in lines for c in "".join(key))


def test_minimal_configuration_is_written_once_and_announced(repository):
    assert "Wrote a minimal" in add(repository, case())[0]
    assert "Wrote" not in "".join(add(repository, case()))
    head = repository.git("rev-parse", "HEAD")
    assert published(repository) == {(MACHINE, TILED, "256x256x512"): {head: 1e-4}}


def test_project_in_a_subfolder_of_its_repository_is_published(repository):
    (repository.path / "sub").mkdir()
    record(run_of(case()), repository.path / "sub", about, about_total)
    repository.run("asv", "publish", "--config=sub/asv.conf.json")
    assert len(graphs(repository.path / "sub" / ".asv" / "html")) == 1


def test_wrong_result_is_a_gap_and_a_slower_one_is_a_time(repository):
    add(repository, case(time=1.0))
    repository.commit()
    add(repository, case(time=2.0))
    add(repository, case(time=None, message="wrong result: row 66"))
    repository.commit()
    add(repository, case(time=3.0, message="slower: much"))
    (line,) = published(repository).values()
    assert list(line.values()) == [1.0, None, 3.0]


def test_adding_cases_to_a_commit_keeps_those_stored(repository):
    add(repository, case(shape="8x8x8", time=1.0), case(shape="9x9x9", time=2.0))
    add(repository, case(shape="9x9x9", time=3.0), case(shape="7x7x7", time=4.0))
    add(
        repository, case(dtype="int32", time=5.0), case(shape="8x8x8", time=None, outcome="skipped")
    )
    assert at_head(repository) == {
        (TILED, "8x8x8"): 1.0,
        (TILED, "9x9x9"): 3.0,
        (TILED, "7x7x7"): 4.0,
        (TILED.replace("float32", "int32"), "256x256x512"): 5.0,
    }


def test_each_device_model_is_a_machine(repository):
    add(repository, case(), case(device_name="Other GPU"))
    assert {machine for machine, _, _ in published(repository)} == {MACHINE, "Other-GPU"}


def test_concurrent_writers_lose_nothing(repository):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: add(repository, case(shape=f"{n}x1x1")), range(1, 25)))
    assert len(published(repository)) == 24


def test_shards_merge_in_any_order_and_the_later_measurement_wins(repository, monkeypatch):
    def shard(folder, *records):
        monkeypatch.setenv(config.RESULTS_VARIABLE, str(repository.path / folder))
        add(repository, *records)

    shard("one", case(shape="8x8x8", time=1.0))
    shard("two", case(shape="8x8x8", time=2.0), case(shape="9x9x9", time=3.0))
    shard("one", case(shape="7x7x7", time=4.0))
    repository.run("pytest_gpumm.history", "two", "one")
    assert at_head(repository) == {(TILED, "8x8x8"): 2, (TILED, "9x9x9"): 3, (TILED, "7x7x7"): 4}
    assert "holds no results" in repository.run("pytest_gpumm.history", "three", code=4).stdout


@pytest.mark.parametrize("writes", [0, 1, 2])
def test_interrupted_write_leaves_the_history_whole(repository, monkeypatch, writes):
    add(repository, case(time=1.0))
    allowed = iter(range(writes))

    def interrupt(descriptor):
        if next(allowed, None) is None:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        add(repository, case(shape="8x8x8"))
    assert at_head(repository)[TILED, "256x256x512"] == 1.0


def test_damaged_results_file_is_named_and_not_overwritten(repository):
    add(repository, case())
    (path,) = repository.path.glob(".asv/results/*/*-gpumm.json")
    path.write_text('{"commit_hash":')
    with pytest.raises(BadInput, match=path.name):
        add(repository, case())
    assert path.read_text() == '{"commit_hash":'


def test_series_live_beside_a_projects_own_asv_suite(repository):
    settings = {"version": 1, "repo": ".", "branches": ["trunk"], "results_dir": "kept"}
    settings |= {"html_dir": ".asv/html", "environment_type": "existing"}
    suite = {"benchmarks/__init__.py": "def track_own():\n    return 1\n"}
    repository.commit({"asv.conf.json": "// A comment.\n" + json.dumps(settings), **suite})
    assert config.INDEX_PLUGIN in add(repository, case())[0]

    repository.commit({"asv.conf.json": json.dumps(settings | {"plugins": [config.INDEX_PLUGIN]})})
    repository.run("asv", "machine", "--yes")
    repository.run("asv", "run", "--set-commit-hash=HEAD")
    assert len(published(repository)) == 1
    add(repository, case())
    index = json.loads((repository.path / "kept" / "benchmarks.json").read_text())
    assert set(index) == {TILED, "track_own", "version"}


@pytest.mark.parametrize("how", ["edited", "staged", "hidden", "untracked", "ignored"])
def test_uncommitted_kernel_is_refused(repository, how):
    name = {"untracked": "new *.cl", "ignored": "ignored/gemm.c"}.get(how, "gemm.c")
    path = repository.path / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(kernel(repeats=2))
    if how == "staged":
        repository.git("add", name)
    if how == "hidden":
        repository.git("update-index", "--assume-unchanged", name)
    with pytest.raises(BadInput, match="uncommitted changes") as error:
        check_recordable(repository.path, [path])
    assert name in str(error.value)


def test_uncommitted_helper_of_a_function_kernel_is_refused(repository):
    test = (
        "import helper\ndef test_mine(gpu_bench):\n    gpu_bench(lambda a, b: helper.product(a, b))"
    )
    repository.commit({"test_mine.py": test, "helper.py": "def product(a, b): return a @ b"})
    command = ["pytest", "--gpu-bench", "--gpu-device=cpu", "--gpu-shape=20", "--gpu-asv"]
    repository.run(*command)
    (repository.path / "helper.py").write_text("def product(a, b): return a.dot(b)")
    assert "uncommitted changes to helper.py" in repository.run(*command, code=4).stdout


def test_only_the_measured_kernels_of_the_repository_must_be_committed(repository, tmp_path):
    installed = repository.path / "ignored" / "lib" / "site-packages" / "naive.cl"
    installed.parent.mkdir(parents=True)
    unmeasured = repository.path / "draft.cl"
    for path in (installed, unmeasured, tmp_path / "outside.cl"):
        path.write_text(kernel())
    measured = [repository.path / "gemm.c", installed, tmp_path / "outside.cl"]
    check_recordable(repository.path, measured)
    with pytest.raises(BadInput, match=r"changes to draft\.cl\. "):
        check_recordable(repository.path, [*measured, unmeasured])


def test_kernel_in_a_submodule_must_be_at_the_commit_that_head_names(repository):
    inner = Repository(repository.path / "library")
    inner.commit({"gemm.c": kernel()})
    repository.git("add", "library")
    repository.commit()
    check_recordable(repository.path, [inner.path / "gemm.c"])
    inner.commit({"gemm.c": kernel(repeats=2)})
    with pytest.raises(BadInput, match=r"library/gemm\.c"):
        check_recordable(repository.path, [inner.path / "gemm.c"])


def test_what_the_history_lacks_is_named_before_measuring(tmp_path, monkeypatch):
    with pytest.raises(BadInput, match="not a git repository"):
        check_recordable(tmp_path, [])
    repository = Repository(tmp_path)
    with pytest.raises(BadInput, match="has none yet"):
        check_recordable(tmp_path, [])
    repository.commit({"asv.conf.json": "{"})
    with pytest.raises(BadInput, match="not an ASV configuration"):
        check_recordable(tmp_path, [])
    repository.commit({"asv.conf.json": '{"version": 1, "repo": ".", "results_dir": null}'})
    with pytest.raises(BadInput, match="results_dir must name a folder"):
        check_recordable(tmp_path, [])
    monkeypatch.setitem(sys.modules, "asv", None)
    with pytest.raises(BadInput, match="extra history"):
        check_recordable(tmp_path, [])


def test_results_folder_that_cannot_be_made_is_refused_before_measuring(repository, monkeypatch):
    repository.commit({".asv": "a file"})
    with pytest.raises(BadInput, match=r"results, since .*\.asv is not a folder"):
        check_recordable(repository.path, [])
    monkeypatch.setenv(config.RESULTS_VARIABLE, str(repository.path / "gemm.c"))
    with pytest.raises(BadInput, match=r"gemm\.c is not a folder"):
        check_recordable(repository.path, [])
    monkeypatch.setenv(config.RESULTS_VARIABLE, str(repository.path / "new" / "results"))
    check_recordable(repository.path, [])


def lines_of(repository, benchmark):
    return {key[2]: line for key, line in published(repository).items() if key[1] == benchmark}


def test_asv_run_and_pytest_feed_one_graph_of_this_projects_suite(tmp_path):
    repository = Repository(tmp_path / "clone")
    for folder in ("kernels", "benchmarks/tracked"):
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / folder, repository.path / folder, ignore=ignored)
    repository.git("add", ".")
    first = repository.commit({"asv.conf.json": (ROOT / "asv.conf.json").read_text()})
    loops = (ROOT / "kernels" / "cpu" / "loops.c").read_text()
    wrong = repository.commit({"kernels/cpu/loops.c": loops.replace("sum +=", "sum -=")})
    last = repository.commit({"kernels/cpu/loops.c": loops})

    name = "matmul.cpu.loops.track_cpu_float32"
    options = ("--gpu-device=cpu", "--gpu-kernel=cpu/loops", "--gpu-dtype=float32")
    repository.run("pytest", "--gpu-bench", "--gpu-asv", *options, "--gpu-shape=20,21")
    done = repository.run("asv", "run", "-e", "-mcpu", f"-b{name}.*20x20x20", wrong, code=2)
    assert "wrong result:" in done.stdout

    lines = lines_of(repository, name)
    assert lines["20x20x20"].keys() == {first, wrong, last}
    assert lines["20x20x20"][wrong] is None
    assert 0.1 < lines["20x20x20"][first] / lines["20x20x20"][last] < 10
    assert lines["21x21x21"][last]  # `asv run` does not know this shape, and has not dropped it.
    index = json.loads((repository.path / ".asv" / "results" / "benchmarks.json").read_text())
    assert "transpose.cpu.numpy.track_cpu_int32" in index


@pytest.fixture
def tracked(repository):
    """A user's repository in which ASV's own commands measure the user's kernel."""
    suite = "from pytest_gpumm.history.tracking import track\n"
    suite += 'globals().update(track("*.c", shapes=["24"]))'
    config.find_or_write(repository.path)
    repository.commit({"benchmarks/__init__.py": suite})
    return repository


def test_asv_find_and_continuous_blame_the_commit_that_slowed_a_users_kernel(tracked):
    slow = tracked.commit({"gemm.c": kernel(repeats=40)})
    tracked.commit()
    found = tracked.run("asv", "find", "-mcpu", "HEAD~3..HEAD", "gemm")
    assert f"Greatest regression found: {slow[:8]}" in found.stdout
    compared = tracked.run("asv", "continuous", "-mcpu", "--factor=5", f"{slow}~", slow, code=1)
    assert "PERFORMANCE DECREASED" in compared.stdout


def test_asv_run_in_the_same_python_adds_to_the_line_that_pytest_began(tracked):
    options = ("--gpu-device=cpu", "--gpu-kernel=gemm.c", "--gpu-shape=24")
    tracked.run("pytest", "--gpu-bench", "--gpu-asv", *options)
    tracked.commit()
    tracked.run("asv", "run", "-mcpu", "--python=same", "--set-commit-hash=HEAD")
    line = lines_of(tracked, "matmul.gemm.c.track_cpu_float32")["24x24x24"]
    assert len(line) == 2 and all(line.values())


def test_asv_run_finds_and_reads_a_kernel_by_the_projects_pytest_settings(tracked):
    suite = "from pytest_gpumm.history.tracking import track\n"
    suite += 'globals().update(track("lib:scaled", shapes=["8"]))'
    files = {
        "benchmarks/__init__.py": suite,
        "pytest.ini": "[pytest]\npythonpath = src\ngpu_set = define = SCALE=1\n",
        "src/lib.py": "SCALE = 2\ndef scaled(a, b):\n    return SCALE * a @ b\n",
    }
    tracked.commit(files)
    options = ("--gpu-kernel=lib:scaled", "--gpu-shape=8")
    tracked.run("pytest", "--gpu-bench", "--gpu-asv", "--gpu-device=cpu", *options)
    last = tracked.commit()
    tracked.run("asv", "run", "-e", "-mcpu", f"{last}^!")
    (line,) = (line for key, line in published(tracked).items() if "scaled" in key[1])
    assert len(line) == 2 and all(line.values())


def test_asv_run_names_a_machine_that_is_not_here(tracked):
    assert "unknown machine 'H9'" in tracked.run("asv", "run", "--machine=H9", code=1).stdout
