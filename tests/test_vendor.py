"""Which kernel a case is compared with, and that a user's vendor keeps to itself."""

from dataclasses import replace

import pytest
from sample_runs import case, run_of

from pytest_gpumm.backends import backend_class
from pytest_gpumm.errors import NoSuchProduct, WrongResult
from pytest_gpumm.measure.bench import Bench
from pytest_gpumm.model import Case, Device, Job, Shape
from pytest_gpumm.operations import named
from pytest_gpumm.plan.cases import Plan, Slot
from pytest_gpumm.report import html, terminal
from pytest_gpumm.sources.kernels import bundled
from pytest_gpumm.sources.reader import read_kernels

CPU = ("--gpu-device=cpu", "--gpu-shape=16")
PLAIN = "import numpy\ndef matmul(a, b):\n    return numpy.dot(a, b)\n"
SLOW_AND_RUDE = """
import time, numpy
numpy.dot = None
def matmul(a, b):
    time.sleep(0.02)
    return a @ b
"""


@pytest.mark.parametrize(
    ("named", "backend", "op", "dtype", "vendor"),
    [
        ("", "cuda", "matmul", "bfloat16", "cuda/cublas"),
        ("", "cuda", "transpose", "float32", "cuda/copy"),
        ("", "cuda", "matmul", "int8", "cuda/cublaslt"),
        ("", "cuda", "scaled_row", "float8_e5m2", "cuda/cublaslt"),
        ("", "cuda", "int4", "float16", "cuda/cublaslt"),
        ("", "cpu", "transpose", "float32", "cpu/copy"),
        ("", "cpu", "grouped", "float32", "cpu/numpy"),
        ("", "opencl", "matmul", "float32", "opencl/clblast"),
        ("cuda/cublaslt", "cuda", "matmul", "bfloat16", "cuda/cublaslt"),
        ("cuda/cublaslt", "opencl", "matmul", "float32", "opencl/clblast"),
        ("cuda/hopper", "cuda", "matmul", "float16", "cuda/hopper"),
        ("cuda/hopper", "cuda", "matmul", "float64", "cuda/cublas"),
    ],
)
def test_the_vendor_is_the_named_one_where_it_serves_and_else_the_platforms(
    named, backend, op, dtype, vendor
):
    device = Device(backend, 0, "", True, 0, "")
    plan = Plan([device], vendors=bundled(named) if named else ())
    assert plan.vendor(Slot(device, op, Shape(8, 8, 8), "nn", dtype)).name == vendor


def test_a_users_vendor_is_timed_in_a_process_of_its_own(bench, write):
    write("mine.py", PLAIN), write("theirs.py", SLOW_AND_RUDE)
    run = bench(
        *CPU, "--gpu-kernel=mine.py,cpu/numpy", "--gpu-dtype=float32", "--gpu-vendor=theirs.py"
    )
    [theirs], [mine], [numpy] = map(run.infos, ("theirs.py", "mine.py", "cpu/numpy"))
    assert run.ret == 0 and theirs["is_vendor"] and theirs["vendor_ratio"] == 1
    for info in (mine, numpy):
        assert info["vendor"] == "theirs.py" and not info["is_vendor"]
        assert info["vendor_time"] >= 0.02 and info["vendor_ratio"] > 5


def test_a_vendor_that_is_wrong_or_refuses_gives_no_ratio_and_the_run_says_why(bench, write):
    write("mine.py", PLAIN)
    write("theirs.py", "# gpumm: requires = m == 16\ndef matmul(a, b):\n    return 1.02 * a @ b")
    write("pytest.ini", "[pytest]\ngpu_vendor = theirs.py")
    run = bench("--gpu-device=cpu", "--gpu-shape=16,8", "--gpu-kernel=mine.py")
    wrong, refused = run.infos("mine.py")
    assert run.outcomes_of("theirs.py") == ["failed", "skipped"]
    assert wrong["vendor_failure"].startswith("wrong result:")
    assert "requires m == 16" in refused["vendor_failure"]
    assert {info[key] for info in (wrong, refused) for key in ("vendor", "vendor_ratio")} == {None}


def test_the_gate_and_a_users_vendor_take_turns_together(project):
    project.commit({"mine.py": PLAIN, "theirs.py": SLOW_AND_RUDE})
    run = project.against("mine.py", "--gpu-vendor=theirs.py", "--gpu-threshold=500")
    [mine] = run.infos("mine.py")
    assert run.ret == 0 and mine["verdict"] != "new" and mine["vendor_ratio"] > 5


def test_two_files_of_device_code_are_compared_each_at_its_own_precision(bench, samples, write):
    source = (samples / "wrong/tf32_inputs.cl").read_text()
    write("coarse.cl", f"// gpumm: precision = tf32\n{source}")
    run = bench(
        "--gpu-device=opencl",
        "--gpu-shape=16",
        f"--gpu-kernel={samples / 'right/plain.cl'}",
        "--gpu-vendor=coarse.cl",
    )
    assert run.ret == 0 and run.infos("coarse.cl")[0]["precision"] == "tf32"
    assert run.infos("plain.cl")[0]["vendor"] == "coarse.cl"


@pytest.mark.parametrize(
    ("vendor", "cause"),
    [
        ("cpu/numpi", "Did you mean 'cpu/numpy'?"),
        ("cpu/*", "stands for several kernels"),
        ("cuda/cublas", "--gpu-vendor: cuda/cublas serves none"),
        ("cuda/cublaslt", "The devices are: cpu."),
    ],
)
def test_a_vendor_that_cannot_be_meant_ends_the_run(bench, vendor, cause):
    run = bench(*CPU, "--gpu-kernel=cpu/loops", f"--gpu-vendor={vendor}")
    assert run.ret == 4 and cause in run.out


LIBRARY = """
# gpumm: op = matmul, batched, grouped, int4
from pytest_gpumm.errors import NoSuchProduct
from pytest_gpumm.kernels.cpu.numpy import batched, matmul
def grouped(a, b, ends, out):
    raise NoSuchProduct("it has none")
int4 = grouped
"""
CANDIDATES = """
factors = {}
def matmul(a, b):
    return a @ b * factors[0]
def reject():
    return bool(factors[1:] and factors.pop(0))
"""


def measure(kernel, op, shape, vendor=None, is_vendor=False):
    cpu = backend_class("cpu")
    [device] = cpu.discover()
    job = Job(Case(kernel, device, named(op).problem(shape), is_vendor=is_vendor), vendor)
    bench = Bench(cpu(device))
    bench.do("enter", job)
    return bench.do("finish", job)


@pytest.mark.parametrize(
    ("op", "shape", "plain"),
    [
        ("int4", (8, 16, 32), "matmul bfloat16 8x16x32"),
        ("grouped", (4, 64, 16, 32), "batched bfloat16 4x16x16x32"),
        ("grouped", (64, 2, 16, 32), "batched bfloat16 2x1x16x32"),
    ],
)
def test_where_a_library_has_no_such_product_its_plain_one_stands_in(write, op, shape, plain):
    [library] = read_kernels(write("library.py", LIBRARY), "library", bundled=True)
    beside = measure(bundled("cpu/numpy")[0], op, shape, library)
    assert beside.stand_in == plain and beside.vendor_ratio > 0
    assert measure(library, op, shape, is_vendor=True).stand_in == plain
    with pytest.raises(NoSuchProduct):
        measure(library, op, shape)


def test_a_library_gives_up_its_wrong_candidates_and_a_users_kernel_gets_no_second_try(write):
    def library(name, factors):
        return read_kernels(write(name, CANDIDATES.format(factors)), name, bundled=True)[0]

    assert measure(library("third.py", [2, 3, 1]), "matmul", (8, 8, 8)).error <= 1
    for kernel in (library("none.py", [2, 3]), replace(library("own.py", [2, 1]), bundled=False)):
        with pytest.raises(WrongResult):
            measure(kernel, "matmul", (8, 8, 8))


def test_the_reports_mark_just_the_ratios_to_a_stand_in(tmp_path):
    marked = case(vendor_ratio=2.5, stand_in="matmul bfloat16 8x8x8")
    run = run_of(marked, case(shape="9x9x9", vendor_ratio=1.5))
    html.write_page(run, page := tmp_path / "page.html")
    for text in ("\n".join(terminal.summary(run)), page.read_text()):
        assert "~2.5" in text and "~1.5" not in text and "has no such product" in text


def test_the_table_says_where_another_product_stood_in(bench, nvidia):
    kernels = ("--gpu-kernel=cuda/scaled_row_naive", "--gpu-dtype=float8_e4m3fn")
    run = bench("--gpu-device=cuda", *kernels, "--gpu-shape=64x64x128,67x45x131", "--gpu-repeat=4")
    stand_ins = [info.get("stand_in") for info in run.infos("naive")]
    assert run.ret == 0 and stand_ins == [None, "matmul bfloat16 67x45x131"]
    assert "~1.00x" in run.out and "this one stood in" in run.out
