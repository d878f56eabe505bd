"""`pytest --gpu-bench` from the outside: what it runs, what it prints and how it ends."""

import json
import os
import subprocess
import sys

import pytest

CPU = ("--gpu-device=cpu", "--gpu-shape=20", "--gpu-dtype=float32")
RIGHT = "def matmul(a, b):\n    return a @ b\n"


def test_an_empty_folder_runs_the_bundled_suite_and_ends_with_the_table(bench):
    run = bench(*CPU)
    assert run.ret == 0
    assert list(run.outcomes) == [
        "test_kernel[cpu-cpu/numpy-float32-20x20x20]",
        "test_kernel[cpu-cpu/loops-float32-20x20x20]",
    ]
    assert "speed-up over cpu/loops" in run.out and "Outliers" not in run.out
    numpy, loops = run.entries
    assert numpy["extra_info"]["vendor_ratio"] == 1
    info, median = loops["extra_info"], loops["stats"]["median"]
    assert info["tflops"] == pytest.approx(2 * 20**3 / median / 1e12)
    assert info["speedup"]["cpu/numpy"] == pytest.approx(numpy["stats"]["median"] / median)
    assert 0 < info["error"] < 1 and info["compiler"] and info["source_hash"]


def test_case_ids_keep_their_stored_form(bench, write):
    write("kernels/mine.py", RIGHT)
    write(
        "test_mine.py",
        """
        import pytest

        @pytest.mark.parametrize("gpu_shape", [(4, 5, 6)])
        @pytest.mark.parametrize("level", ["low"])
        def test_mine(gpu_bench, level):
            gpu_bench("kernels/mine.py")
        """,
    )
    [entry] = bench("--gpu-device=cpu", "--gpu-layout=tn").entries
    model = entry["extra_info"]["device_name"]
    assert entry["fullname"] == (
        f"matmul::kernels/mine.py::cpu::{model}::float32::float32::full::tn::4x5x6::warm"
        "::test_mine.py::test_mine[low]"
    )


def test_ids_do_not_depend_on_the_working_directory(bench, write, tmp_path):
    from conftest import run_bench

    write("pytest.ini", "[pytest]\n")
    write("deep/mine.py", RIGHT)
    above = bench(*CPU, "--gpu-kernel=deep/mine.py")
    within = run_bench(tmp_path / "deep", *CPU, "--gpu-kernel=mine.py")
    assert [e["fullname"] for e in above.entries] == [e["fullname"] for e in within.entries] != []


def test_pytest_benchmarks_own_table_and_storage_work_on_request(bench, tmp_path):
    run = bench(*CPU, "--benchmark-columns=median,ops", "--benchmark-save=first")
    assert "OPS" in run.out
    [saved] = tmp_path.glob(".benchmarks/*/0001_first.json")
    assert len(json.loads(saved.read_text())["benchmarks"]) == 2


def test_with_no_gpu_back_end_it_runs_on_the_cpu_and_says_why(bench, write, monkeypatch, tmp_path):
    for module in ("cupy", "pyopencl"):
        write(f"absent/{module}.py", f"raise ModuleNotFoundError('No module named {module}')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "absent"), prepend=os.pathsep)
    run = bench("--gpu-shape=20")
    assert run.ret == 0 and {info["device"] for info in run.infos()} == {"cpu"}
    assert run.out.count("No GPU was found") == 2
    assert "no cuda: No module named cupy: install pytest-gpumm's extra cuda13" in run.out


def test_without_a_c_compiler_the_loops_skip_with_the_reason(bench, monkeypatch):
    monkeypatch.setenv("CC", "no-such-cc")
    run = bench(*CPU)
    assert run.ret == 0
    assert ["no C compiler" in reason for reason in run.skips.values()] == [True]


@pytest.mark.parametrize(
    ("option", "offer"),
    [
        ("--gpu-kernel=cuda/tiledd", "Did you mean 'cuda/tiled'?"),
        ("--gpu-kernel=mien.py", "Did you mean 'mine.py'?"),
        ("--gpu-dtype=flaot32", "Did you mean 'float32'?"),
        ("--gpu-dtype=half", "Did you mean 'float16'?"),
        ("--gpu-shape=edge", "Did you mean 'edges'?"),
        ("--gpu-shape=64x64", "Did you mean 64x64x64?"),
        ("--gpu-shape=0x4x4", "at least 1. Did you mean 1x4x4?"),
        ("--gpu-op=add --gpu-shape=4x5x6", "add takes MxN"),
        ("--gpu-op=add --gpu-shape=4x5,4x5x6", "add takes MxN"),
        ("--gpu-shape=4x5", "MxN is for the other operations of --gpu-op"),
        ("--gpu-device=cdua", "Did you mean 'cuda'?"),
        ("--gpu-device=opencl:9", "the device opencl:9 is missing. Did you mean opencl:"),
        ("--gpu-device=musa", "Without --gpu-device, a run takes what this machine has."),
        ("--gpu-op=fp8", "scaled_row"),
        ("--gpu-layout=tnn", "Did you mean 'tn'?"),
        ("--gpu-cache=hot", "warm, cold, rotate"),
        ("--gpu-threshold=nan", "such as 5 or 2.5%"),
        ("--gpu-timeout=0", "above 0"),
        ("--gpu-shard=3/2", "from 1 to N"),
        ("--gpu-against=", "is empty"),
        ("--gpu-shapes=absent.csv", "absent.csv"),
        ("--gpu-report=mine.py/page.html", "cannot write"),
        ("--benchmark-save=x --benchmark-storage=mine.py", "mine.py is not a folder"),
        ("--benchmark-autosave --benchmark-storage=file://mine.py/runs", "mine.py is not a folder"),
        ("--gpu-sanitize --gpu-device=cpu", "no tool for cpu"),
    ],
)
def test_a_bad_option_exits_4_with_one_line(bench, write, option, offer):
    write("mine.py", RIGHT)
    run = bench(*option.split())
    assert run.ret == 4
    [line] = run.out.strip().splitlines()
    assert offer in line


def test_a_run_in_which_no_case_ran_exits_5(bench):
    run = bench("--gpu-device=cpu", "--gpu-shape=2000000")
    assert run.ret == 5
    assert all("GiB of memory" in reason for reason in run.skips.values()) and run.skips


def test_a_named_kernel_that_ran_nowhere_exits_5_though_others_ran(bench, write):
    write("mine.py", RIGHT)
    write("picky.py", f"# gpumm: requires = m > 100\n{RIGHT}")
    run = bench(*CPU, "--gpu-kernel=*.py,cuda/naive")
    assert run.ret == 5
    assert "picky.py ran nowhere: picky.py requires m > 100" in run.out
    assert "cuda/naive ran nowhere: it is for cuda" in run.out


def test_two_cases_with_one_id_are_a_usage_error(write, tmp_path):
    from conftest import run_bench

    files = [write(f"{folder}/mine.py", RIGHT) for folder in ("one", "two")]
    write("root/pytest.ini", "[pytest]\n")
    run = run_bench(tmp_path / "root", *CPU, *(f"--gpu-kernel={file}" for file in files))
    assert run.ret == 4 and "2 cases have the id" in run.out


def test_more_cases_than_the_limit_are_refused(bench, write):
    write("shapes.txt", "".join(f"{m}x8x8\n" for m in range(1, 20_001)))
    run = bench("--gpu-device=cpu", "--gpu-shapes=shapes.txt")
    [line] = run.out.strip().splitlines()  # No header: no driver was started.
    assert run.ret == 4 and "limit of 100,000 cases" in line
    write("test_mine.py", "def test_other(): pass")
    run = bench("--gpu-device=cpu", "--gpu-shapes=shapes.txt")
    assert run.ret == 4 and "limit of 100,000 cases" in run.out


def test_the_suites_size_does_not_count_where_own_tests_run_instead(bench, write):
    write("shapes.txt", "".join(f"{m}x8x8\n" for m in range(1, 20_001)))
    write("mine.py", RIGHT)
    write("test_mine.py", "def test_mine(gpu_bench): gpu_bench('mine.py')")
    run = bench("--gpu-device=cpu", "--gpu-shapes=shapes.txt", "--gpu-shard=1/20000")
    assert run.ret == 0 and len(run.outcomes) == 1


def test_a_projects_own_tests_replace_the_suite_and_nothing_else_runs(bench, write):
    write("test_unrelated.py", "def test_other():\n    assert False\n")
    write("test_broken.py", "import not_installed\nTEXT = 'def test(gpu_bench): ...'\n")
    write("test_mine.py", "def test_mine(gpu_bench):\n    assert gpu_bench('cpu/loops').median\n")
    run = bench(*CPU)
    assert run.ret == 0
    assert list(run.outcomes) == ["test_mine[cpu-cpu/loops-float32-20x20x20]"]
    assert "fail to import: test_broken.py." in run.out


def test_a_file_with_gpu_tests_that_fails_to_import_is_an_error(bench, write):
    write("test_mine.py", "import not_installed\ndef test_mine(gpu_bench): ...\n")
    run = bench(*CPU)
    assert run.ret == 2 and "No module named 'not_installed'" in run.out


def test_a_run_whose_only_case_fails_as_expected_is_not_green(bench, write):
    test = "def test_mine(gpu_bench):\n    gpu_bench(lambda a, b: -a @ b)\n"
    write("test_mine.py", f"import pytest\n@pytest.mark.xfail\n{test}")
    run = bench(*CPU)
    assert run.ret == 5 and "1 xfailed" in run.out and "no case passed" in run.out


@pytest.mark.parametrize("option", ["--benchmark-disable", "--gpu-shard=9/9", "-k nothing"])
def test_a_run_that_times_nothing_keeps_the_earlier_timings(bench, write, option):
    kept = write("kept.json", "earlier")
    run = bench(*CPU, *option.split(), "--benchmark-json=kept.json")
    assert kept.read_text() == "earlier" and "kept.json stays as it was" in run.out


def test_a_kernel_of_a_file_that_is_passed_over_is_named(bench, write, samples):
    other = "__kernel void other(__global float *x, int p, int q, int r, int s, int t) {}"
    write("mine.cl", (samples / "right/plain.cl").read_text() + other)
    run = bench("--gpu-kernel=mine.cl", "--gpu-shape=20", "--benchmark-disable")
    assert run.ret == 0 and "do not bind: mine.cl:other." in run.out


def not_run(run):
    return [line for line in run.out.splitlines() if line.startswith("Not run:")]


@pytest.mark.parametrize("more", [(), ("-n", "2")])
def test_what_a_named_kernel_does_not_serve_is_said(bench, write, more):
    write("plain.py", "# gpumm: layout = nn\n# gpumm: dtype = float32\n" + RIGHT)
    write("any.py", RIGHT)
    write("shapes.csv", "m,n,k,a_t,b_t\n4,4,4,0,0\n5,7,6,1,0\n5,7,6,0,1\n")
    options = ("--gpu-shapes=shapes.csv", "--gpu-shape=3", "--gpu-layout=nn,tt", *more)
    run = bench("--gpu-device=cpu", "--gpu-kernel=*.py", "--gpu-dtype=float32,float64", *options)
    assert run.ret == 0 and len(run.infos("plain.py")) == 2
    assert not_run(run) == [
        f"Not run: {what}, which plain.py does not serve."
        for what in ("2 of the 4 shapes (those in nt or tn)", "float64", "the layout tt")
    ]


def test_what_a_tests_kernel_does_not_serve_is_said_if_it_is_selected(bench, write):
    write("plain.py", "# gpumm: layout = nn\n" + RIGHT)
    write("test_plain.py", "def test_plain(gpu_bench): gpu_bench('plain.py')")
    write("test_numpy.py", "def test_numpy(gpu_bench): gpu_bench('cpu/numpy')")
    options = (*CPU, "--gpu-layout=nn,nt", "--benchmark-disable")
    assert not_run(bench(*options)) == ["Not run: the layout nt, which plain.py does not serve."]
    assert not_run(bench(*options, "-k", "test_numpy")) == []


def test_an_operation_that_named_kernels_lack_is_said(bench):
    kernels = "--gpu-kernel=opencl/naive,opencl/tiled"
    run = bench(*ON_OPENCL, kernels, "--gpu-shape=20", "--gpu-op=matmul,add")
    assert not_run(run) == ["Not run: add, which opencl/naive, opencl/tiled do not serve."]


def test_a_busy_cpu_is_pointed_out(bench, write):
    for load, is_busy in ((0, False), (9999, True)):
        write("conftest.py", f"import os\nos.getloadavg = lambda: [{load}] * 3\n")
        assert ("The CPU was busy" in bench(*CPU).out) == is_busy
    for untimed in ("--benchmark-disable", "-knothing"):
        assert "The CPU was busy" not in bench(*CPU, untimed).out


def test_fixtures_follow_the_options_and_can_be_overridden(bench, write):
    write(
        "test_mine.py",
        """
        import numpy, pytest
        from pytest_gpumm import Shape

        def twice(a, b, out):
            out[...] = a @ b

        def test_follows(gpu_bench, gpu_kernel, gpu_shape, gpu_dtype, gpu_device):
            result = gpu_bench(gpu_kernel)
            assert (gpu_shape, gpu_dtype, str(gpu_device)) == (Shape(20, 20, 20), "float32", "cpu")
            assert (result.kernel, result.shape) == (gpu_kernel.name, "20x20x20")

        @pytest.mark.parametrize("gpu_kernel", [twice, numpy.matmul, "cpu/loops"])
        @pytest.mark.parametrize("gpu_shape,gpu_dtype", [(Shape(3, 4, 5), "int32"), (7, "float64")])
        def test_overrides(gpu_bench, gpu_kernel):
            gpu_bench(gpu_kernel)
        """,
    )
    run = bench(*CPU)
    assert run.ret == 0 and len(run.entries) == 8
    assert {(info["shape"], info["dtype"]) for info in run.infos("test_mine.py:twice")} == {
        ("3x4x5", "int32"),
        ("7x7x7", "float64"),
    }


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ("'cpu/' + 'lops'", "Did you mean 'cpu/loops'?"),
        ("'absent.cu'", "test_mine.py::test_mine: unknown kernel file"),
        ("None", "takes a name, a path or a function"),
    ],
)
def test_a_kernel_that_a_test_cannot_find_exits_4(bench, write, argument, words):
    write("test_mine.py", f"def test_mine(gpu_bench):\n    gpu_bench({argument})\n")
    run = bench(*CPU)
    assert run.ret == 4 and words in run.out


def test_ini_twins_apply_until_the_command_line_overrides_them(bench, write):
    write("mine.py", RIGHT)
    write("shapes.csv", "M,K,N,transA\n3,5,4,T\n")
    ini = (
        "gpu_devices = cpu\ngpu_kernels = mine.py\ngpu_shapes = 8, 9\ngpu_shape_files = shapes.csv"
    )
    write("pytest.ini", f"[pytest]\n{ini}\n")
    cases = [(info["shape"], info["layout"]) for info in bench("--gpu-shape=7").infos("mine.py")]
    assert cases == [("7x7x7", "nn"), ("3x4x5", "tn")]


@pytest.mark.parametrize("has_test_file", [False, True])
@pytest.mark.parametrize("more", [[], ["--gpu-baseline=base.json", "--gpu-threshold=1000000"]])
def test_last_failed_reruns_only_the_failed_case(bench, write, has_test_file, more):
    if has_test_file:
        write("test_it.py", "def test_it(gpu_bench, gpu_kernel):\n    gpu_bench(gpu_kernel)")
    write("good.py", RIGHT)
    write("bad.py", RIGHT)
    options = (*CPU, "--gpu-kernel=good.py,bad.py")
    assert bench(*options, json_name="base.json").ret == 0
    write("bad.py", RIGHT.replace("a @ b", "-a @ b"))
    assert bench(*options, *more).ret == 1
    assert list(bench(*options, *more, "--lf").outcomes.values()) == ["failed"]
    write("bad.py", RIGHT)
    run = bench(*options, *more, "--lf")
    assert run.ret == 0 and list(run.outcomes.values()) == ["passed"]


def test_last_failed_does_not_call_the_tests_that_it_leaves_out_deleted(bench, write):
    for name in "ab":
        write(f"{name}.py", RIGHT)
        write(f"test_{name}.py", f"def test_{name}(gpu_bench):\n    gpu_bench('{name}.py')")
    assert bench(*CPU, json_name="base.json").ret == 0
    gate = (*CPU, "--gpu-baseline=base.json", "--gpu-threshold=1e6")
    write("b.py", RIGHT.replace("a @ b", "-a @ b"))
    assert bench(*gate).ret == 1
    write("b.py", RIGHT)
    run = bench(*gate, "--lf")
    assert run.ret == 0 and len(run.outcomes) == 1 and "Deleted" not in run.out


def test_check_only_times_nothing_and_still_fails_a_wrong_kernel(bench, samples):
    kernels = f"--gpu-kernel=cpu/loops,{samples}/wrong/stops_working.py"
    run = bench(*CPU, kernels, "--benchmark-disable", "-W", "error")
    assert list(run.outcomes.values()) == ["passed", "failed"] and not run.entries


def test_a_slow_kernel_is_left_out_of_large_shapes_unless_they_are_named(bench, write):
    slow = (
        "import time\ndef matmul(a, b):\n    time.sleep(len(a) * b.size / 2e9)\n    return a @ b\n"
    )
    write("slow.py", slow)
    write(
        "conftest.py",
        """
        from pytest_gpumm import Shape
        from pytest_gpumm.plan import cases as plan

        plan.default_shapes = lambda *_: [Shape(1024, 1024, 1024)]  # As on a GPU.
        """,
    )
    options = ["--gpu-device=cpu", "--gpu-kernel=slow.py", "-k", "slow"]
    run = bench(*options)
    assert run.ret == 5 and "left out: a call would take about" in run.out
    assert bench(*options, "--gpu-shape=1024").ret == 0


def test_without_the_flag_tests_skip_and_nothing_heavy_is_imported(write, tmp_path):
    write(
        "test_mine.py",
        """
        import sys

        def test_mine(gpu_bench):
            gpu_bench("cpu/loops")

        def test_imports():
            assert not {"numpy", "cupy", "pyopencl", "pytest_gpumm.model"} & set(sys.modules)
        """,
    )
    command = [sys.executable, "-m", "pytest", "-rs"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed, 1 skipped" in run.stdout and "needs --gpu-bench" in run.stdout
    gated = subprocess.run([*command, "--gpu-against=main"], cwd=tmp_path, capture_output=True)
    assert gated.returncode == 4
    named = subprocess.run([*command, "--gpu-kernel=cpu/loops"], cwd=tmp_path, capture_output=True)
    assert b"No kernel ran" in named.stdout and "No kernel ran" not in run.stdout


def test_the_pytest_process_imports_neither_numpy_nor_a_driver(bench, write):
    write(
        "conftest.py",
        """
        import sys

        def pytest_unconfigure():
            print("imported:", {"numpy", "cupy", "pyopencl"} & set(sys.modules))
        """,
    )
    assert "imported: set()" in bench(*CPU, "--gpu-report=page.html").out


TWO_OPERATIONS = """
    def test_product(gpu_bench):
        gpu_bench("opencl/naive")

    def test_transpose(gpu_bench):
        gpu_bench("opencl/transpose_naive")
"""
ON_OPENCL = ("--gpu-device=opencl", "--gpu-dtype=float32", "--benchmark-disable")


def test_each_operation_takes_the_shapes_of_its_own_form(bench, write):
    write("test_mine.py", TWO_OPERATIONS)
    run = bench(*ON_OPENCL, "--gpu-shape=8x9,5x6x7")
    assert run.ret == 0 and [name.rpartition("-")[2] for name in run.outcomes] == ["5x6x7]", "8x9]"]


@pytest.mark.parametrize(
    ("test", "options", "error"),
    [
        ("::test_transpose", "--gpu-shape=8x9 --gpu-op=transpose", ""),
        ("::test_missing", "--gpu-shape=8", "test_missing: "),
        ("::test_transpose", "--gpu-shape=8x9,5x6x7", "bad shape '5x6x7': transpose takes MxN"),
        ("::test_product", "--gpu-shape=8x9,5x6x7", "bad shape '8x9': matmul takes MxNxK"),
    ],
)
def test_only_the_tests_that_are_asked_for_must_suit_the_run(bench, write, test, options, error):
    write("test_mine.py", TWO_OPERATIONS + "\n    def test_missing(gpu_bench): gpu_bench('no.cl')")
    run = bench(f"test_mine.py{test}", *ON_OPENCL, *options.split())
    assert run.ret == (4 if error else 0) and error in run.out
