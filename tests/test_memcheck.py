"""The fast kernels under compute-sanitizer's memcheck. It wraps this file, run as a script."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, product

import cupy
import numpy as np
import pytest
import test_fast_operations as operations
import time_plans
from pytest_gpumm.kernels.cuda import auto
from pytest_gpumm.kernels.cuda.runtime.driver import current_gpu
from test_fast_kernels import H100, assert_right, build, normal, sm_90  # noqa: F401
from time_operations import FP8, POSES

from pytest_gpumm.model import LAYOUTS
from pytest_gpumm.operations import named
from pytest_gpumm.worker import sanitizers
from pytest_gpumm.workloads.shapes import SETS

# No edge shape has the aligned lines that TMA reads in place, or a k that is worth cutting.
MORE = ((68, 132, 36), (72, 40, 4104), (20, 1100, 708), (70, 45, 7001), (520, 328, 264))
# Nor do they suit dot products, few_rows, low_rank or ping-pong.
SPECIAL = (
    ((3, 37, 1032), "nt"),
    ((11, 40, 1032), "nn"),
    ((45, 72, 24), "nt"),
    ((45, 72, 8), "nn"),
    ((2101, 2104, 72), "nt"),
)


def products(gpu):
    """With the quickest plan of each kernel, and of each way to cut k."""
    types = ("float32", "bfloat16", "float16")
    turns = zip(product([*SETS["edges"], *MORE], types), cycle(LAYOUTS))
    special = [((shape, dtype), layout) for shape, layout in SPECIAL for dtype in types]
    for (shape, dtype), layout in [*turns, *special]:
        case, kinds = time_plans.Case(*shape, dtype, layout), {}
        for plan in case.plans(gpu):
            cut = ("parts" in plan.name, "slices" in plan.name)
            kinds.setdefault((type(plan), cut if shape in MORE else None), plan)
        yield case, [*kinds.values()]


def other_operations(gpu):
    for op in POSES:
        dtypes = [FP8] if op.startswith("scaled") else ["bfloat16", "float32"]
        shapes = named(op).shape_set("edges", SETS["edges"])
        layouts = cycle(["nt", "nt", "nn", "tn", "tt"])
        for dtype, shape in product(dtypes, shapes):
            case = (op, tuple(shape), dtype, next(layouts))
            yield case, operations.plans(gpu, *case)[:1]


def check_product(case, plans):
    pair = normal(case[:3], case.dtype)
    orders = ["C" if letter == "n" else "F" for letter in case.layout]
    a, b = (cupy.asarray(np.asarray(x, order=order)) for x, order in zip(pair, orders, strict=True))
    for plan in plans:
        print(case, plan.name)
        out = cupy.asarray(np.full((case.m, case.n), np.nan, case.dtype))
        plan(a, b, out)
        assert_right(out.get(), *pair)


SUITES = {
    "products": (products, check_product),
    "other operations": (other_operations, operations.check),
}


def test_the_products_under_memcheck_use_every_kernel_that_auto_has():
    used = {type(plan) for _, plans in products(H100) for plan in plans}
    case = time_plans.Case(512, 512, 512, "float32", "nt")
    offered = (
        case.problem(),
        case._replace(dtype="float16").problem(),
        case._replace(m=1).problem(),
        case._replace(m=50_000, k=8, dtype="float16").problem(),
    )
    assert used == {type(plan) for p in offered for plan in auto.plans(H100, p)}


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
@pytest.mark.parametrize("suite", SUITES)
def test_memcheck_is_clean_at_the_edge_shapes(sm_90, tmp_path, suite):  # noqa: F811
    gpu, (cases, _) = current_gpu(), SUITES[suite]
    entries = {entry for _, plans in cases(gpu) for plan in plans for entry in plan.entries}
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda entry: build(entry, gpu), entries))
    memcheck, _ = sanitizers.wrappers("cuda", log := tmp_path / "log")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([*memcheck, sys.executable, __file__, suite], env=environment, check=True)
    assert "ERROR SUMMARY: 0 errors" in log.read_text(), sanitizers.findings(log)


if __name__ == "__main__":
    cupy.cuda.set_allocator(None)  # A pool would hide where an array ends.
    cases, check = SUITES[sys.argv[1]]
    for case, plans in cases(current_gpu()):
        check(case, plans)
