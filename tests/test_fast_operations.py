"""cuda/auto on layers, batches, groups, fp8 and int4: plans and builds anywhere, runs on a GPU."""

from itertools import pairwise

import cupy
import numpy as np
import pytest
from pytest_gpumm.kernels.cuda import (
    _dot_products,
    _few_rows,
    auto,
    int4_packed,
    scaled,
    split_precision,
    three_products,
)
from pytest_gpumm.kernels.cuda.passes import nibbles
from pytest_gpumm.kernels.cuda.planning import operations
from pytest_gpumm.kernels.cuda.planning.problem import cdiv
from pytest_gpumm.kernels.cuda.planning.schedule import streaming
from pytest_gpumm.kernels.cuda.runtime.driver import current_gpu
from test_fast_kernels import A100, H100, RTX_5090, SPOILERS, T4, build, name_of, normal, sm_90  # noqa: F401
from test_fast_kernels import assert_right as assert_within_the_bound
from time_operations import FP8, POSES, Case, Operand

from pytest_gpumm import load
from pytest_gpumm.errors import CannotRun


def plans(gpu, *case):
    return Case(*case).plans(gpu)


def kinds(plans):
    """The quickest of each kernel, either way round, with each cut of k, in a large team, and
    with a width that ends in half a store."""

    def kind(plan):
        if isinstance(plan, int4_packed.InRegisters | nibbles.Unpacked):
            return getattr(plan, "tile", None)
        if isinstance(plan, _dot_products.DotProducts | _few_rows.FewRows):
            return plan.entry.source, plan.problem.transposed
        tile, cut = plan.tile, (getattr(plan, "parts", 1) > 1, plan.slices.count > 1)
        kernel = plan.entry.name.partition("<")[0], getattr(tile, "threads", 0)
        is_wide = isinstance(plan, scaled.ScaledPlan) and scaled.chunks(tile) > 1
        is_large_team = getattr(tile, "team", 1) > 2 and cut == (False, False) and not is_wide
        return kernel, plan.problem.transposed, cut, is_wide, is_large_team, tile.bn % 16 == 8

    return [*{kind(plan): plan for plan in plans[::-1]}.values()]


# Plans and builds.

BUILDS = [
    ("linear_gelu", (3000, 5000, 2000), "bfloat16"),
    ("linear_relu", (40, 40, 300_000), "float32"),
    ("linear", (1, 3000, 2048), "bfloat16"),
    ("batched", (3000, 12, 12, 12), "float16"),
    ("batched", (5, 1000, 1000, 1000), "float32"),
    ("batched", (500, 100, 100, 100), "float32", "nn"),
    ("grouped", (32, 1000, 3000, 2000), "bfloat16"),
    ("int4", (3, 5000, 5000), "float16"),
    ("int4", (300, 5000, 5000), "bfloat16"),
    ("int4", (3000, 5000, 5000), "float32"),
]


@pytest.mark.parametrize("gpu", [T4, A100, H100, RTX_5090], ids=lambda gpu: f"sm_{gpu.capability}")
def test_each_operation_compiles_for_each_gpu(gpu):
    for case in BUILDS:
        plan = plans(gpu, *case)[0]
        for entry in plan.entries:
            cubin = build(entry, gpu)
            assert cubin.spills <= 256 and "Performance Loss" not in cubin.log, entry


@pytest.mark.parametrize(
    "case",
    [
        ("scaled_tensor", (9, 2000, 9000), "float8_e5m2", "nn"),
        ("scaled_row", (3000, 5000, 2000), FP8),
        ("scaled_block", (4000, 4000, 2000), FP8),
    ],
)
def test_fp8_keeps_its_sums_in_registers_and_skips_on_other_gpus(case):
    for entry in plans(H100, *case)[0].entries:
        cubin = build(entry, H100)
        assert cubin.spills <= 64 and "Performance Loss" not in cubin.log
    with pytest.raises(CannotRun, match="need sm_90, and this is sm_80"):
        plans(A100, *case)


@pytest.mark.parametrize("tile", ["128x64", "128x256"])
def test_the_assembler_does_not_serialize_the_tiles_of_groups(tile):
    found = plans(H100, "grouped", (8, 4096, 4096, 4096), "bfloat16")
    plan = next(plan for plan in found if plan.name == f"hopper {tile} swapped")
    assert "Performance Loss" not in build(plan.entry, H100).log


@pytest.mark.parametrize(("g", "m"), [(1, 1000), (8, 4096), (64, 8192), (128, 512), (300, 20)])
@pytest.mark.parametrize("rows", [16, 128, 176])
def test_the_tiles_of_groups_are_foreseen_and_always_fit_their_list(g, m, rows):
    plan = plans(H100, "grouped", (g, m, 8, 8), "float32")[0]
    problem = plan.problem.transpose() if plan.problem.transposed else plan.problem
    routed = np.random.default_rng(0).multinomial(m, [1 / g] * g, 200)
    tiles = cdiv(routed, rows).sum(1)
    assert problem.tiles(rows, 8) == pytest.approx(tiles.mean(), rel=0.1)
    assert tiles.max() <= plan.tile_list._replace(height=rows).capacity


@pytest.mark.parametrize(
    ("op", "shape", "streams"),
    [
        ("grouped", (128, 512, 1536, 2048), True),
        ("grouped", (128, 100_000, 768, 2048), False),
        ("batched", (96, 512, 64, 512), True),
        ("batched", (2000, 184, 64, 184), False),
    ],
)
def test_an_operand_leaves_l2_first_only_if_all_else_can_stay(op, shape, streams):
    assert any(streaming(H100, plans(H100, op, shape, "bfloat16")[0].problem)) == streams


@pytest.mark.parametrize(
    ("gpu", "m", "kernel"),
    [
        (H100, 1, "int4_packed"),
        (H100, 200, "int4_hopper"),
        (A100, 24, "int4_packed"),
        (A100, 2000, "unpacked"),
        (T4, 1, "unpacked"),
    ],
)
def test_int4_unpacks_its_weights_only_where_nothing_else_keeps_up(gpu, m, kernel):
    assert plans(gpu, "int4", (m, 6000, 6000), "bfloat16")[0].name.startswith(kernel)


@pytest.mark.parametrize(
    ("op", "dtype", "index", "instead", "message"),
    [
        ("linear", "float16", 2, ([5], "float16", False), "bias must be 6 contiguous float16"),
        ("linear", "float16", 2, ([6], "float32", False), "bias must be 6 contiguous float16"),
        ("batched", "float16", 1, ([2, 7, 6], "float16", False), "not stacks of as many"),
        ("grouped", "float16", 2, ([3], "int64", False), "ends must be 3 contiguous int32"),
        ("int4", "float16", 1, ([7, 6], "int8", False), "b must be what `pack` makes of 7 × 6"),
        ("scaled_row", FP8, 2, ([1], "float32", False), "scale_a must be 5 contiguous"),
        ("scaled_block", FP8, 2, ([5, 2], "float32", True), "scale_a must be 5 × 1 float32"),
        ("scaled_tensor", FP8, 1, ([7, 6], "float8_e5m2", False), "must share one of"),
    ],
)
def test_unsuitable_operands_are_refused_with_the_cause(op, dtype, index, instead, message):
    given = Case(op, (3, 5, 6, 7)[op not in ("batched", "grouped") :], dtype).packed
    given[index] = Operand(*instead)
    with pytest.raises((TypeError, ValueError), match=message):
        POSES[op](*(operand.outline for operand in given))


# Runs. Small integers and scales that are powers of two make every sum exact.


def draw(op, shape, dtype, layout="nt", seed=0):
    random, values = np.random.default_rng(seed), []
    for index, (extent, kind, _) in enumerate(Case(op, shape, dtype, layout).operands[:-1]):
        if kind == "int32":
            chances = random.dirichlet([0.3] * shape[0])  # Some groups are large, and some empty.
            values.append(random.multinomial(shape[1], chances).cumsum())
        elif index > 1 and not op.startswith("linear"):
            values.append(2.0 ** random.integers(-2, 1, extent))
        else:
            values.append(random.integers(*(-8, 8) if kind == "int8" else (-2, 3), extent) * 1.0)
    return values


def reference(op, a, b, *more):
    if op == "grouped":
        spans = pairwise([0, *more[0]])
        return np.concatenate([a[slice(*span)] @ own for span, own in zip(spans, b, strict=True)])
    if op == "int4":
        return a @ (b * more[0].repeat(128, 0)[: len(b)])
    if op == "scaled_block":
        of_a, of_b = more[0].repeat(128, 1), more[1].repeat(128, 0).repeat(128, 1)
        return (a * of_a[:, : len(b)]) @ (b * of_b[: len(b), : b.shape[1]])
    if op.startswith("scaled"):
        return a @ b * more[0] * more[1]
    x = a @ b + sum(more)
    if op == "linear_gelu":
        return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))
    return x.clip(0) if op == "linear_relu" else x


def on_device(values, op, *case):
    """With a C of NaN."""
    arrays = []
    for value, (shape, dtype, by_columns) in zip(
        [*values, np.nan], Case(op, *case).operands, strict=True
    ):
        host = np.broadcast_to(value, shape).astype("f").astype(dtype)
        stored = np.ascontiguousarray(host.swapaxes(-1, -2) if by_columns else host)
        array = cupy.asarray(stored.view(f"u{host.itemsize}")).view(host.dtype)
        arrays.append(array.swapaxes(-1, -2) if by_columns else array)
    return arrays


def assert_right(op, out, expected):
    c = out.get()
    if op == "linear_gelu":
        np.testing.assert_allclose(c.astype("f"), expected, rtol=2**-7, atol=2**-7)
    else:
        np.testing.assert_array_equal(c.astype("f"), expected.astype(c.dtype).astype("f"))


RUNS = [
    ("linear_gelu", (1800, 2600, 328), "bfloat16", "nt"),
    ("linear_gelu", (3, 300, 1000), "bfloat16", "nt"),
    ("linear", (67, 141, 2001), "float16", "nn"),
    ("linear_relu", (300, 140, 900), "float32", "tn"),
    ("linear_gelu", (45, 1301, 1100), "float32", "nt"),
    ("batched", (150, 136, 200, 328), "bfloat16", "nn"),
    ("batched", (33, 13, 21, 35), "float16", "tt"),
    ("batched", (5, 130, 140, 300), "float32", "nt"),
    ("batched", (9, 67, 45, 131), "float32", "tn"),
    ("grouped", (19, 2500, 1000, 200), "bfloat16", "nt"),
    ("grouped", (9, 1500, 520, 840), "bfloat16", "nn"),
    ("grouped", (7, 304, 136, 72), "float16", "tn"),
    ("grouped", (300, 200, 45, 131), "float32", "nn"),
    ("scaled_tensor", (67, 141, 2001), "float8_e5m2", "tn"),
    ("scaled_row", (2500, 2600, 400), FP8, "nt"),
    ("scaled_block", (2501, 2600, 1296), FP8, "nt"),
    ("scaled_block", (20, 300, 5000), FP8, "nn"),
    ("int4", (37, 200, 2304), "bfloat16", "nt"),
    ("int4", (2100, 2600, 296), "float16", "nn"),
    ("int4", (101, 301, 1096), "bfloat16", "nt"),
    ("int4", (5, 45, 131), "float16", "tn"),
    ("int4", (5, 45, 131), "float32", "nn"),
]


def check(case, plans):
    op, values = case[0], draw(*case)
    expected, (*inputs, out) = reference(op, *values), on_device(values, *case)
    if op == "int4":
        inputs[1] = nibbles.pack(*inputs[1:])
    for plan in plans:
        print(case, plan.name)
        out.data.memset(0xFF, out.nbytes)
        plan(*inputs, out)
        assert_right(op, out, expected)


@pytest.mark.parametrize("case", RUNS, ids=str)
def test_every_kind_of_plan_is_right(nvidia, case):
    if case[0].startswith("scaled") and current_gpu().capability != 90:
        pytest.skip("needs an sm_90 GPU")
    check(case, kinds(plans(current_gpu(), *case)))


@pytest.mark.parametrize("kernel", [split_precision, three_products], ids=name_of)
def test_a_float32_batch_is_right_whatever_the_range_of_one_matrix(sm_90, kernel):  # noqa: F811
    case = "batched", (len(SPOILERS) + 1, 130, 140, 300), "float32", "nn"
    pairs = [normal(case[1][1:], "float32", seed) for seed in range(case[1][0])]
    for spoil, pair in zip(SPOILERS, pairs[1:], strict=True):
        spoil(*pair)
    *inputs, out = on_device([*map(np.stack, zip(*pairs, strict=True))], *case)
    operations.run(kernel.plans, operations.batches, *inputs, out)
    for c, pair in zip(out.get(), pairs, strict=True):
        assert_within_the_bound(c, *pair)


@pytest.mark.parametrize("case", RUNS, ids=str)
def test_ten_thousand_calls_in_a_row_give_the_same_bits(sm_90, case):  # noqa: F811
    op, (a, *others) = case[0], draw(*case)
    *inputs, out = on_device([np.random.default_rng(0).normal(size=a.shape), *others], *case)
    function, bits = load("cuda/auto", op=op), out.view(f"u{out.itemsize}")
    if op == "int4":
        inputs[1] = function.pack(*inputs[1:])
    function(*inputs, out)
    first, changed = bits.copy(), cupy.zeros_like(bits)
    note = cupy.ElementwiseKernel("T first", "T now, T changed", "changed |= now ^ first; now = 0")
    for _ in range(10_000):
        function(*inputs, out)
        note(first, bits, changed)
    assert first.get().any() and not changed.get().any()


def test_a_graph_follows_the_ends_that_it_finds_at_each_replay(nvidia):
    case = "grouped", (12, 900, 520, 264), "bfloat16"
    a, b, _ = values = draw(*case)
    *inputs, out = on_device(values, *case)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        load("cuda/auto", op="grouped")(*inputs, out)
        graph = stream.end_capture()
        for seed in range(4):
            inputs[2].set((ends := draw(*case, seed=seed)[2]).astype("i"))
            graph.launch()
            assert_right("grouped", out, reference("grouped", a, b, ends))


@pytest.mark.parametrize("ends", [[-5, 10**9, 3, 900], [900, 0, 900, 0], [0, 0, 0, 0]])
def test_ends_out_of_order_write_nothing_outside_c(nvidia, ends):
    case = "grouped", (4, 900, 520, 264), "bfloat16"
    *inputs, _ = on_device([*draw(*case)[:2], np.array(ends)], *case)
    whole = cupy.full((2700, 520), 7, "u2")
    auto.grouped(*inputs, whole[900:1800].view(inputs[0].dtype))
    assert (whole[:900] == 7).all() and (whole[1800:] == 7).all()
