"""cuda/auto and the kernels that it chooses among: plans and builds anywhere, runs on a GPU."""

from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from struct import Struct

import cupy
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest_gpumm.kernels.cuda import (
    _dot_products,
    _few_rows,
    _low_rank,
    auto,
    hopper,
    split_k,
    split_precision,
    tensor_core,
    three_products,
    three_products_hopper,
)
from pytest_gpumm.kernels.cuda.passes.parts import SPLIT_INTO_PARTS
from pytest_gpumm.kernels.cuda.passes.repack import ALIGN_LINES
from pytest_gpumm.kernels.cuda.planning.costs import FITTED
from pytest_gpumm.kernels.cuda.planning.plan import Plan, choose
from pytest_gpumm.kernels.cuda.planning.problem import Problem, outline, sizes
from pytest_gpumm.kernels.cuda.planning.schedule import Grid, banded, streaming
from pytest_gpumm.kernels.cuda.planning.seating import IDLE, lone_landings
from pytest_gpumm.kernels.cuda.planning.specialized import SpecializedPlan
from pytest_gpumm.kernels.cuda.runtime import structs
from pytest_gpumm.kernels.cuda.runtime.driver import Gpu, current_gpu
from time_plans import build

import pytest_gpumm
from pytest_gpumm.compilers import nvrtc
from pytest_gpumm.model import LAYOUTS

T4 = Gpu(75, 40, 65536, 4 << 20, 1590, 320_000)
A100 = Gpu(80, 108, 166912, 40 << 20, 1410, 1_555_000)
H100 = Gpu(90, 132, 232448, 50 << 20, 1980, 3_352_000, (132, 66, 39, 30, 22, 17, 15, 15))
RTX_5090 = Gpu(120, 170, 101376, 96 << 20, 2407, 1_792_000)

HALVES = ("float16", "bfloat16")
DTYPES = {
    split_k: ("float32", "float32", *HALVES),
    tensor_core: HALVES,
    hopper: HALVES,
    split_precision: ("float32",),
}
U = 2.0**-24
OUTPUT_ROUNDING = {"float32": 0, "float16": 2.0**-11, "bfloat16": 2.0**-8}


def name_of(value):
    return getattr(value, "__name__", "").rpartition(".")[2] or None


def matrix(rows, columns, dtype, letter="n"):
    """The outline of an array: all that a planner looks at."""
    dtype = np.dtype(dtype)
    strides = (columns, 1) if letter == "n" else (1, rows)
    return (rows, columns), tuple(stride * dtype.itemsize for stride in strides), dtype, 0


def problem(m, n, k, dtype, layout="nn"):
    a, b = matrix(m, k, dtype, layout[0]), matrix(k, n, dtype, layout[1])
    return Problem.of(a, b, matrix(m, n, dtype))


def choices(plan):
    tile, cut = plan.tile, (getattr(plan, "parts", 1), plan.slices.count > 1)
    if isinstance(plan, SpecializedPlan):
        return {*enumerate([tile.bm, tile.bn, tile[2:], cut, plan.problem.transposed])}
    return {*enumerate([tile, cut, plan.problem.transposed])}


def variety(plans):
    """Few of the plans, among which every value of every choice occurs."""
    unseen, few = {plan: choices(plan) for plan in plans}, []
    while any(unseen.values()):
        few.append(max(unseen, key=lambda plan: len(unseen[plan])))
        unseen = {plan: left - unseen[few[-1]] for plan, left in unseen.items()}
    return few


def ping_pong(plans):
    return [plan for plan in plans if isinstance(plan, hopper.PingPongPlan)]


# Plans.

sides = st.integers(0, 21).flatmap(lambda bits: st.integers(2**bits, 2 ** (bits + 1) - 1))
problems = st.builds(
    problem, sides, sides, sides, st.sampled_from(["float32", *HALVES]), st.sampled_from(LAYOUTS)
)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


@seeded
@given(problems, st.sampled_from([T4, A100, H100, RTX_5090]))
def test_every_kernel_has_a_plan_within_the_workspace_bound(problem, gpu):
    m, n, k = problem.m, problem.n, problem.k
    bound = max(2 * (m * k + k * n + m * n) * problem.itemsize, 64 << 20)
    kernels = [auto, split_k]
    if gpu == H100:
        kernels += [split_precision] if problem.dtype == "float32" else [hopper, tensor_core]
    if gpu == H100 and problem.dtype == "float32" and n % 4 == k % 4 == 0:
        kernels += [three_products_hopper]
    for kernel in kernels:
        assert choose(kernel.plans, gpu, problem).workspace <= bound


@seeded
@given(problems)
def test_slices_cover_k_and_none_is_empty(problem):
    for plan in filter(lambda plan: isinstance(plan, Plan), auto.plans(H100, problem)):
        slices, parts = plan.slices, getattr(plan, "parts", 1)
        pieces, terms = slices.count * parts, -(-slices.steps // parts) * slices.bk
        assert (pieces - 1) * terms < problem.k <= pieces * terms


@settings(seeded, max_examples=500)
@given(st.integers(1, 2**31 - 1) | sides, st.integers(0, 2**31 - 1))
def test_a_multiplier_and_a_shift_divide_exactly(value, x):
    _, multiplier, shift = structs.DIVISOR.unpack(structs.divisor(value))
    for near in (x, x // value * value, max(x // value * value - 1, 0)):
        assert ((near * multiplier >> 32) + near) % 2**32 >> shift == near // value


@pytest.mark.parametrize(
    ("gpu", "shape", "dtype", "kernel"),
    [
        (H100, (3000, 5000, 2000), "float32", split_precision),
        (H100, (3000, 5000, 2000), "bfloat16", hopper),
        (H100, (3001, 5001, 2001), "float16", hopper),
        (H100, (24, 24, 24), "float32", split_k),
        (H100, (3, 5000, 5000), "float32", _few_rows),
        (H100, (3, 5001, 5000), "float32", split_k),
        (H100, (70, 5000, 5000), "float32", three_products_hopper),
        (H100, (5000, 70, 5000), "float32", three_products_hopper),
        (H100, (60, 9001, 5000), "float32", three_products),
        (H100, (37, 41, 43), "bfloat16", tensor_core),
        (H100, (300, 5000, 16), "bfloat16", _low_rank),
        (A100, (3000, 5000, 2000), "float32", split_k),
        (A100, (3000, 5000, 2000), "bfloat16", tensor_core),
        (RTX_5090, (3000, 5000, 2000), "float16", tensor_core),
        (T4, (3000, 5000, 2000), "bfloat16", split_k),
    ],
    ids=name_of,
)
def test_auto_chooses_by_shape_and_device(gpu, shape, dtype, kernel):
    assert choose(auto.plans, gpu, problem(*shape, dtype)).entry.source == kernel.SOURCE


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_long_sum_is_spread_over_the_whole_gpu(dtype):
    plan = choose(auto.plans, H100, problem(40, 40, 300_000, dtype))
    assert plan.slices.count * plan.problem.tiles(*plan.tile[:2]) >= 0.9 * H100.multiprocessors


def test_a_multiprocessor_has_room_for_just_its_share_of_the_sliced_blocks():
    plans = split_k.plans(H100, problem(2500, 60, 2500, "float32", "tn"))
    sliced = [plan for plan in plans if plan.slices.count > 1]
    assert sliced
    for plan in sliced:
        assert H100.shared_bytes // plan.reserved == -(-plan.tiles // H100.multiprocessors)


@pytest.mark.parametrize(
    ("shape", "streams"),
    [
        ((24, 9000, 5000), (False, True)),
        ((9000, 24, 5000), (True, False)),
        ((24, 3000, 5000), (False, False)),
        ((3000, 9000, 5000), (False, False)),
    ],
)
def test_only_what_is_read_once_and_cannot_stay_in_l2_streams(shape, streams):
    assert streaming(H100, problem(*shape, "bfloat16")) == streams


def test_what_several_pieces_read_does_not_stream():
    plans = {p.name: p for p in hopper.plans(H100, problem(128, 8192, 8192, "bfloat16", "nt"))}
    assert (
        plans["hopper 128x64"].streams == plans["hopper 64x128 team 2x1"].streams == (False, True)
    )
    assert plans["hopper 64x128"].streams == (False, False)


@pytest.mark.parametrize(
    ("layout", "width", "ahead"), [("nt", 64, True), ("nn", 64, False), ("nn", 128, True)]
)
def test_l2_reads_ahead_only_within_a_tile(layout, width, ahead):
    plans = hopper.plans(H100, problem(64, 8192, 8192, "bfloat16", layout))
    _, weights = next(p for p in plans if p.tile[:2] == (64, width) and p.streams[1]).panels
    assert weights.fetches_ahead == ahead


@pytest.mark.parametrize(
    ("count", "sizes"),
    [(132, [16] * 5 + [18] * 2), (128, [16] * 7), (96, [12, 11, 11, 11, 11, 12, 12]), (8, [0] * 7)],
)
def test_lone_blocks_fill_the_groups_as_on_an_h100(count, sizes):
    landings = lone_landings(count)
    assert [end - first for first, end in landings[0]] == sizes and landings[0][-1][1] == count
    for runs in landings:
        assert sorted(end - first for first, end in runs) == sorted(sizes)


@seeded
@given(st.integers(1, 33), st.integers(1, 33))
def test_the_lines_of_an_order_are_those_of_a_walk_through_its_bands(down, across):
    grid = Grid(128, 72, down, across, blocks=1, running=min(down * across, 132))
    order = banded(grid)
    walk = [
        (row, column)
        for band, top in enumerate(range(0, down, order.height))
        for column in range(across)[:: -1 if band % 2 else 1]
        for row in range(top, min(top + order.height, down))
    ]
    lines = np.array(
        [
            [
                grid.lines(*(len({at[i] for at in walk[slice(*run)]}) for i in (0, 1)))
                for run in runs
            ]
            for runs in lone_landings(grid.running)
        ]
    )
    assert order[1:3] == pytest.approx((lines.mean(), lines.max(1).mean()))


@pytest.mark.parametrize(("tile", "heights"), [((128, 64), {2, 4}), ((64, 128), {4, 8})])
def test_the_tiles_of_a_group_of_multiprocessors_are_a_near_square(tile, heights):
    plans = hopper.plans(H100, problem(1000, 1000, 5000, "bfloat16"))
    lone = next(plan for plan in plans if plan.tile[:2] == tile and plan.cluster == 1)
    assert lone.order.height in heights


@seeded
@given(problems)
def test_each_piece_has_one_seat_and_all_seats_are_taken_at_once(problem):
    for plan in auto.plans(H100, problem):
        if isinstance(plan, SpecializedPlan) and (seats := plan.order.seats):
            assert sorted(piece for piece in seats if piece != IDLE) == [*range(plan.jobs)]
            assert len(seats) <= min(H100.clusters[plan.cluster - 1], structs.SEATS)


def test_seated_clusters_read_a_fifth_less_than_those_that_are_dealt_out():
    plans = hopper.plans(H100, problem(1024, 1024, 8192, "bfloat16"))
    plan = next(plan for plan in plans if plan.name == "hopper 128x128 2 parts")
    assert plan.order.most_lines <= 0.8 * banded(plan.grid).most_lines


@seeded
@given(problems)
def test_hopper_fetches_every_row_and_hardly_any_outside_the_matrix(problem):
    for plan in hopper.plans(H100, problem):
        for panel in plan.panels:
            rows, last = panel.matrix.rows, panel.edge.last
            if rows > panel.rows:
                assert last > 0 and rows <= last + panel.rows < rows + 8
            elif panel.matrix.k_major:
                assert rows <= panel.fetched < rows + panel.sharers


@pytest.mark.parametrize(("k", "share"), [(1024, 0), (992, 1 / 2), (1008, 3 / 4), (1000, 7 / 8)])
def test_the_share_of_pieces_that_cross_a_cache_line_follows_the_pitch(k, share):
    assert problem(300, 300, k, "bfloat16").a.straddling(itemsize=2) == share


def test_a_team_is_favoured_for_a_thin_operand_only_if_a_call_can_be_warm():
    def favour(k, name):
        plans = hopper.plans(H100, problem(7000, 32, k, "bfloat16", "nt"))
        plan = next(plan for plan in plans if plan.name == name)
        return plan.estimate(FITTED) - plan.microseconds

    assert favour(2000, "hopper 64x32 team 4x1") > 0
    assert favour(2000, "hopper 64x32") == favour(9000, "hopper 64x32 team 4x1") == 0


def test_only_a_team_that_shares_all_of_the_thin_operand_is_favoured():
    plans = {p.name: p for p in hopper.plans(H100, problem(4000, 32, 4000, "bfloat16", "nt"))}
    whole, half = plans["hopper 64x32 team 2x1"], plans["hopper 64x16 team 2x1"]
    assert whole.microseconds < whole.estimate(FITTED)
    assert half.microseconds == half.estimate(FITTED)


def test_lines_that_are_copied_into_whole_ones_are_not_ragged():
    in_place, copied = (
        choose(hopper.plans, H100, problem(3000, 3000, k, "bfloat16", "nt")) for k in (3000, 3001)
    )
    assert in_place.traffic.ragged > 0 and copied.traffic.ragged == 0


def test_the_costs_choose_well_among_the_recorded_times():
    import fit_costs

    for timed in map(fit_costs.read, fit_costs.SCRIPTS):
        assert len(timed) > 100 and fit_costs.losses(timed, fit_costs.FITTED).mean() < 0.03


def test_only_the_unaligned_operand_is_copied():
    plan = choose(hopper.plans, H100, problem(3000, 3001, 3000, "bfloat16"))
    a, b = (plan.b, plan.a) if plan.problem.transposed else (plan.a, plan.b)
    assert a.nbytes == 0 and b.nbytes >= 2 * 3001 * 3000


def test_a_view_with_aligned_rows_is_read_where_it_lies():
    _, strides, dtype, _ = matrix(3000, 4096, "bfloat16")
    view = ((3000, 3001), strides, dtype, 0)
    strided = Problem.of(view, ((3001, 3001), strides, dtype, 0), view)
    assert choose(auto.plans, H100, strided).workspace == 0


def test_a_kernel_refuses_a_gpu_that_it_cannot_run_on():
    with pytest.raises(TypeError, match="cuda/hopper does not serve float16 on sm_80"):
        choose(hopper.plans, A100, problem(8, 8, 8, "float16"))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(1, 4, 4), (20, 20, 20), (1_000_001, 4, 260), (3, 10**6, 260)])
def test_three_products_on_hopper_serve_every_shape_that_their_header_allows(shape, layout):
    plan = choose(three_products_hopper.plans, H100, problem(*shape, "float32", layout))
    assert plan.a.target.vector_bytes == 16 and plan.a.planes == 0


@pytest.mark.parametrize(
    ("m", "k", "layout", "serve"),
    [(4, 64, "nt", True), (5, 64, "nt", False), (1, 66, "nt", False), (1, 64, "nn", False)],
)
def test_dot_products_need_few_rows_and_whole_vectors_along_k(m, k, layout, serve):
    assert any(_dot_products.plans(H100, problem(m, 99, k, "float32", layout))) == serve


@pytest.mark.parametrize(
    ("n", "k", "layout", "serves"),
    [
        (64, 32, "nn", True),
        (64, 8, "nt", True),
        (64, 40, "nt", False),
        (64, 12, "nt", False),
        (60, 8, "nt", False),
        (64, 8, "tn", False),
    ],
)
def test_low_rank_needs_a_short_k_and_whole_vectors_along_the_rows(n, k, layout, serves):
    assert any(_low_rank.plans(H100, problem(96, n, k, "float16", layout))) == serves


@pytest.mark.parametrize(
    ("shape", "layout", "serves"),
    [
        ((13, 999, 640), "nt", True),
        ((13, 1000, 640), "nn", True),
        ((1000, 13, 640), "tt", True),
        ((13, 999, 640), "nn", False),
        ((13, 999, 644), "nt", False),
        ((13, 999, 64), "nt", False),
        ((16, 1000, 640), "tt", False),
        ((300, 1000, 640), "nt", False),
    ],
)
def test_few_rows_need_whole_vectors_and_to_run_along_k(shape, layout, serves):
    assert any(_few_rows.plans(H100, problem(*shape, "float16", layout))) == serves


@pytest.mark.parametrize(("layout", "kernel"), [("nt", _few_rows), ("nn", hopper)], ids=name_of)
def test_a_dozen_rows_go_straight_to_the_tensor_cores_if_the_weights_run_along_k(layout, kernel):
    plan = choose(auto.plans, H100, problem(12, 4000, 4000, "bfloat16", layout))
    assert plan.entry.source == kernel.SOURCE


@pytest.mark.parametrize(("gpu", "serves"), [(T4, False), (A100, True), (RTX_5090, False)])
def test_few_rows_take_float32_only_where_tf32_is_quick(gpu, serves):
    assert any(_few_rows.plans(gpu, problem(13, 1000, 640, "float32"))) == serves


@pytest.mark.parametrize(("k", "offered"), [(320, True), (8192, False)])
def test_ping_pong_is_offered_for_several_waves_with_a_short_k(k, offered):
    plans = ping_pong(hopper.plans(H100, problem(3000, 3000, k, "bfloat16")))
    assert bool(plans) == offered and all(plan.waves > 1 for plan in plans)


def test_three_products_on_hopper_say_why_they_refuse_two_unaligned_operands():
    with pytest.raises(ValueError, match="must start at multiples of 16 bytes"):
        choose(three_products_hopper.plans_or_refusal, H100, problem(9, 9, 9, "float32"))


@pytest.mark.parametrize(
    ("a", "b", "out", "message"),
    [
        ((2, 3, "float32"), (4, 5, "float32"), (2, 5, "float32"), "cannot multiply"),
        ((2, 3, "float32"), (3, 5, "float16"), (2, 5, "float32"), "must share one of"),
        ((2, 3, "float64"), (3, 5, "float64"), (2, 5, "float64"), "must share one of"),
        ((2, 3, "float32"), (3, 5, "float32"), (2, 4, "float32"), "must be 2 × 5"),
        ((1, 2**31, "float16"), (2**31, 1, "float16"), (1, 1, "float16"), "must be at most"),
    ],
)
def test_unsuitable_arrays_are_refused_with_the_cause(a, b, out, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sizes(matrix(*a), matrix(*b), matrix(*out))


# Builds. There are thousands of instances, so types, layouts and alignments take turns.


@pytest.mark.parametrize("kernel", [*DTYPES, three_products, three_products_hopper], ids=name_of)
def test_every_tile_compiles_for_sm_90_and_keeps_its_sums_in_registers(kernel):
    dtypes = DTYPES.get(kernel, ["float32"])
    turns = zip(cycle(dtypes), cycle(LAYOUTS), cycle([1024, 514, 511, 4096, 520]))
    seen = set()
    for dtype, layout, side in islice(turns, 20):
        unseen = [*kernel.plans(H100, problem(side, side, side, dtype, layout))]
        plan = max(unseen, key=lambda plan: len(choices(plan) - seen), default=None)
        if not plan or choices(plan) <= seen:
            continue
        seen |= choices(plan)
        cubin, tile = build(plan.entry, H100), plan.name
        assert cubin.spills <= 256, tile
        assert "Performance Loss" not in cubin.log, tile  # ptxas has serialized the wgmmas.
    assert seen


@pytest.mark.parametrize(("n", "layout"), [(3072, "nt"), (3001, "nn")])
def test_a_warpgroup_in_ping_pong_has_the_registers_for_a_whole_tile(n, layout):
    plans = ping_pong(hopper.plans(H100, problem(3072, n, 256, "bfloat16", layout)))
    for width in (128, 192):  # The widest without, and with, the producer's registers.
        cubin = build(next(plan for plan in plans if plan.tile.bn == width).entry, H100)
        assert cubin.spills <= 256 and "Performance Loss" not in cubin.log


@pytest.mark.parametrize(("gpu", "layout"), [(A100, "nn"), (H100, "nt"), (RTX_5090, "nn")])
def test_low_rank_compiles_wherever_it_is_offered(gpu, layout):
    plan = choose(_low_rank.plans, gpu, problem(300, 5000, 16, "bfloat16", layout))
    assert build(plan.entry, gpu).spills == 0


@pytest.mark.parametrize("layout", ["nt", "nn"])
@pytest.mark.parametrize(("gpu", "dtype"), [(A100, "float32"), (H100, "bfloat16")])
def test_the_largest_plans_for_few_rows_fit_their_registers(gpu, dtype, layout):
    plans = _few_rows.plans(gpu, problem(32, 5000, 5000, dtype, layout))
    for plan in {(plan.bm, plan.bn): plan for plan in plans}.values():
        assert build(plan.entry, gpu).spills == 0, plan.name


def test_the_kernels_around_a_product_compile():
    sliced = choose(hopper.plans, H100, problem(128, 128, 100_000, "float16"))
    split = choose(split_precision.plans, H100, problem(512, 512, 512, "float32"))
    thin = choose(split_precision.plans, H100, problem(512, 512, 20_000, "float32", "nt"))
    passes = (ALIGN_LINES, SPLIT_INTO_PARTS, split.splitter, thin.splitter)
    for entry in (sliced.entry, sliced.slices.entry, *passes):
        assert build(entry, H100).spills <= 128


def test_the_structs_that_python_packs_have_the_sizes_of_the_kernels_own(tmp_path):
    twins = {
        "DIVISOR": "Divisor", "WORK": "Work", "MATRIX": "Matrix<float16>",
        "OUTPUT": "Output<float>", "REPACK": "Repack<float>", "TENSOR_MAP": "TensorMap",
        "RANGE": "Range", "OPERAND": "Operand", "VECTORS": "Vectors",
        "CLUSTER_WORK": "ClusterWork",
    }  # fmt: skip
    packed = {name: value for name, value in vars(structs).items() if isinstance(value, Struct)}
    lines = [f'#include "{file}"' for file in (split_precision.SPLIT_SOURCE, hopper.SOURCE)]
    lines += ["__global__ void nothing() {}"]
    lines += [f"static_assert(sizeof({twins[name]}) == {packed[name].size});" for name in packed]
    (tmp_path / "sizes.cu").write_text("\n".join(lines))
    assert nvrtc.compile_cubin(tmp_path / "sizes.cu", "nothing", "sm_90a").image


@pytest.mark.parametrize("gpu", [T4, A100, RTX_5090], ids=lambda gpu: f"sm_{gpu.capability}")
@pytest.mark.parametrize(
    ("shape", "dtype"), [(2000, "float32"), (2000, "float16"), (9, "bfloat16")]
)
def test_what_auto_falls_back_on_compiles_and_fits(gpu, shape, dtype):
    plan = choose(auto.plans, gpu, problem(shape, shape, 20_000, dtype))
    assert plan.shared <= gpu.shared_bytes
    assert build(plan.entry, gpu).image and build(plan.slices.entry, gpu).image


# Runs.

BAND = 64  # NaNs on each side of an operand.


def normal(shape, dtype, seed=0):
    m, n, k = shape
    random = np.random.default_rng(seed)
    return random.normal(size=(m, k)).astype(dtype), random.normal(size=(k, n)).astype(dtype)


def on_device(values, letter="n", offset=0):
    """The matrix between bands of NaN, `offset` elements past an aligned address."""
    stored = values if letter == "n" else values.T
    band = np.full(BAND + offset, np.nan, values.dtype)
    whole = cupy.asarray(np.concatenate([band, stored.ravel(), band]))
    inside = whole[band.size : -band.size].reshape(stored.shape)
    return inside if letter == "n" else inside.T


def operands(a, b, layout="nn", offset=0):
    blank = np.full((len(a), b.shape[1]), np.nan, a.dtype)
    return [
        on_device(x, letter, offset) for x, letter in zip((a, b, blank), layout + "n", strict=True)
    ]


def plans_for(kernel, a, b, layout="nn", offset=0):
    arrays = operands(a, b, layout, offset)
    return list(kernel.plans(current_gpu(), Problem.of(*map(outline, arrays))))


def product(matmul, a, b, layout="nn", offset=0):
    *_, out = arrays = operands(a, b, layout, offset)
    matmul(*arrays)
    whole = out.base.get()
    assert np.isnan(whole[: BAND + offset]).all() and np.isnan(whole[-BAND - offset :]).all()
    return out.get()


def assert_right(c, a, b):
    a, b = a.astype(float), b.astype(float)
    with np.errstate(invalid="ignore"):
        exact, scale = a @ b, abs(a) @ abs(b)
        allowed = 32 * U * scale + OUTPUT_ROUNDING[c.dtype.name] * abs(exact)
        error = abs(c.astype(float) - exact)
    finite = np.isfinite(exact)
    assert (np.isfinite(c) == finite).all()
    assert (error <= allowed + float(ml_dtypes.finfo(c.dtype).smallest_subnormal))[finite].all()


@pytest.fixture
def sm_90(nvidia):
    if current_gpu().capability != 90:
        pytest.skip("needs an sm_90 GPU")


@pytest.fixture
def sm_80(nvidia):
    if current_gpu().capability < 80:
        pytest.skip("needs sm_80 or later")


@pytest.mark.parametrize(
    ("shape", "offset", "layout"),
    [
        ((792, 1000, 712), 0, "nn"),
        ((467, 741, 531), 1, "nt"),
        ((24, 520, 1000), 0, "tn"),
        ((300, 14, 500), 2, "tt"),
    ],
)
@pytest.mark.parametrize("kernel", DTYPES, ids=name_of)
def test_every_tile_team_and_cut_of_k_is_right(nvidia, kernel, shape, offset, layout):
    dtype = DTYPES[kernel][LAYOUTS.index(layout) % len(DTYPES[kernel])]
    a, b = normal(shape, dtype)
    plans = variety(plans_for(kernel, a, b, layout, offset))
    if not plans:
        pytest.skip("needs another GPU")
    for plan in plans[LAYOUTS.index(layout) % 2 :: 2]:  # Compiling takes long, so they share.
        assert_right(product(plan, a, b, layout, offset), a, b)


@pytest.mark.parametrize(("n", "k"), [(2504, 8), (2504, 520), (2501, 136)])
def test_hopper_writes_each_of_the_many_tiles_of_a_block(sm_90, n, k):
    a, b = normal((4000, n, k), "bfloat16")
    plans = [plan for plan in plans_for(hopper, a, b) if plan.stays and plan.tile.team <= 2]
    plans = [plan for plan in plans if type(plan) is hopper.HopperPlan]
    few = variety(plan for plan in plans if plan.tile[:2] in {(128, 256), (128, 176), (192, 96)})
    assert len(few) >= 3
    for plan in few:
        assert plan.waves > 2
        assert_right(product(plan, a, b), a, b)


@pytest.mark.parametrize(
    ("shape", "layout"),
    [((4000, 2504, 8), "nn"), ((2100, 1501, 520), "nt"), ((56, 40_000, 200), "tn")],
)
def test_in_ping_pong_each_warpgroup_writes_its_own_tiles(sm_90, shape, layout):
    a, b = normal(shape, "float16")
    plans = ping_pong(plans_for(hopper, a, b, layout))
    few = {(plan.waves % 2, plan.tile.team, plan.problem.transposed): plan for plan in plans}
    assert len(few) >= 3
    for plan in few.values():
        assert_right(product(plan, a, b, layout), a, b)


@pytest.mark.parametrize("layout", ["nn", "nt"])
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((1, 8, 8), "float16"), ((301, 296, 24), "bfloat16"), ((130, 1000, 32), "float16")],
)
def test_low_rank_is_right_with_any_number_of_strips(sm_80, shape, dtype, layout):
    a, b = normal(shape, dtype)
    b[-1, 3] = np.inf
    plans = plans_for(_low_rank, a, b, layout)
    assert plans
    for plan in plans:
        assert_right(product(plan, a, b, layout), a, b)


@pytest.mark.parametrize("shape", [(261, 328, 600), (5, 1001, 600)])
def test_tiles_that_overlap_or_are_thin_write_only_their_own_sums(sm_90, shape):
    a, b = normal(shape, "bfloat16")
    plans = [plan for plan in plans_for(hopper, a, b, "nt") if plan.tile.bm == 64]
    for plan in variety(plan for plan in plans if plan.tile.bn in (16, 48, 80)):
        assert_right(product(plan, a, b, "nt"), a, b)


@pytest.mark.parametrize(
    ("kernel", "dtype"),
    [(hopper, "float16"), (split_precision, "float32"), (three_products_hopper, "float32")],
    ids=name_of,
)
def test_clusters_take_the_piece_of_their_seat_and_idle_ones_none(sm_90, kernel, dtype):
    a, b = normal((700, 600, 4200), dtype)
    some_are_not_finite(a, b)
    plans = plans_for(kernel, a, b, "nt")
    by_size = {plan.cluster: plan for plan in plans if IDLE in plan.order.seats}
    assert by_size
    for plan in by_size.values():
        assert_right(product(plan, a, b, "nt"), a, b)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((1, 301, 9004), "float32"),
        ((2, 45, 8), "float16"),
        ((3, 77, 20_008), "bfloat16"),
        ((130, 4, 1000), "float32"),
    ],
)
def test_dot_products_are_right_however_the_warps_share_them(nvidia, shape, dtype):
    a, b = normal(shape, dtype)
    plans = plans_for(_dot_products, a, b, "nt")
    assert plans
    for plan in plans:
        assert_right(product(plan, a, b, "nt"), a, b)


@pytest.mark.parametrize(
    ("shape", "dtype", "layout"),
    [
        ((21, 301, 9000), "bfloat16", "nt"),
        ((1, 9, 264), "float16", "nt"),
        ((21, 296, 2056), "float16", "nn"),
        ((77, 19, 1028), "float32", "nt"),
        ((300, 19, 2052), "float32", "tt"),
    ],
)
def test_few_rows_are_right_with_every_tile_and_share_of_k(sm_90, shape, dtype, layout):
    a, b = normal(shape, dtype)
    a[0, -1], b[3, 7] = np.inf, -np.inf
    plans = plans_for(_few_rows, a, b, layout)
    assert plans
    for plan in plans:
        assert_right(product(plan, a, b, layout), a, b)


@pytest.mark.parametrize("layout", ["nt", "nn"])
def test_a_share_of_a_team_may_begin_at_any_line(sm_90, layout):
    a, b = normal((1000, 1000, 200), "bfloat16")
    plans = plans_for(hopper, a, b, layout)
    odd = {p.tile[2:]: p for p in plans if p.tile.down > 1 and p.tile.bn // p.tile.down % 8}
    assert len(odd) >= 4
    for plan in odd.values():
        assert_right(product(plan, a, b, layout), a, b)


def test_hopper_is_right_on_a_weight_that_streams(sm_90):
    a, b = normal((9, 6000, 4000), "float16")
    assert_right(product(hopper.matmul, a, b, "nt"), a, b)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(24, 40, 56), (520, 600, 640), (40, 48, 20_000)])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_out_may_be_part_of_a_larger_matrix(nvidia, dtype, shape, order):
    (m, n, _), (a, b) = shape, normal(shape, dtype)
    whole = cupy.asarray(np.full((m + 16, n + 16), np.nan, dtype, order=order))
    auto.matmul(on_device(a), on_device(b), whole[8:-8, 8:-8])
    c = whole.get()
    assert_right(c[8:-8, 8:-8], a, b)
    assert np.isnan(c).sum() == c.size - m * n


@pytest.mark.parametrize("shape", [(0, 5, 3), (4, 0, 3), (4, 5, 0)])
def test_a_size_may_be_zero(nvidia, shape):
    (m, n, _), (a, b) = shape, normal(shape, "float16")
    out = cupy.ones((m, n), "float16")
    auto.matmul(cupy.asarray(a), cupy.asarray(b), out)
    assert not out.get().any()


@pytest.mark.parametrize("kernel", DTYPES, ids=name_of)
def test_views_with_any_strides_are_right(sm_90, kernel):
    a, b = normal((200, 200, 300), DTYPES[kernel][0])
    for rows, terms, columns in [
        (np.s_[:99], np.s_[:133], np.s_[:77]),
        (np.s_[::2], np.s_[::3], np.s_[1::2]),
        (np.s_[::-1], np.s_[::-1], np.s_[:3]),
    ]:
        left, right = on_device(a)[rows, terms], on_device(b)[terms, columns]
        out = cupy.empty((len(left), right.shape[1]), a.dtype)
        kernel.matmul(left, right, out)
        assert_right(out.get(), a[rows, terms], b[terms, columns])


def one_tiny_element_decides(a, b):
    a[3, 5], b[:, 8], b[5, 8] = 1.2345678e-11, 0, 1


def large_terms_meet_small_ones(a, b):
    a[:, ::2] *= 2.0**30
    b[::2] /= 2.0**30


def a_row_is_huge(a, b):
    a[7] *= 2.0**100


def a_column_is_subnormal(a, b):
    a *= 2.0**60
    b[:, 9] *= 2.0**-135


def rows_are_softmax(a, b):
    a[:] = np.exp(8 * a)
    a /= a.sum(1, keepdims=True)


def all_are_log_normal(a, b):
    a[:], b[:] = np.exp(4 * a), np.exp(4 * b)


def all_are_small(a, b):
    a *= 1e-18
    b *= 1e-18


def sums_are_near_the_largest_number(a, b):
    a[:, ::2] *= 2.0**120


def some_are_not_finite(a, b):
    a[3, 5], b[7, 9] = np.nan, -np.inf


SPOILERS = (
    one_tiny_element_decides,
    large_terms_meet_small_ones,
    a_row_is_huge,
    a_column_is_subnormal,
    rows_are_softmax,
    all_are_log_normal,
    all_are_small,
    sums_are_near_the_largest_number,
    some_are_not_finite,
)


@pytest.mark.parametrize(
    ("kernel", "shape", "layout"),
    [
        (split_precision, (130, 140, 300), "nn"),
        (split_precision, (131, 141, 301), "tt"),
        (split_precision, (3000, 1500, 99), "nt"),
        (three_products_hopper, (41, 2100, 1300), "nt"),
        (three_products_hopper, (2100, 1500, 99), "nn"),
        (three_products_hopper, (140, 23, 300), "tt"),
    ],
    ids=name_of,
)
def test_float32_on_tensor_cores_is_right_whatever_the_range(sm_90, kernel, shape, layout):
    for spoil in SPOILERS:
        a, b = normal(shape, "float32")
        spoil(a, b)
        assert_right(product(kernel.matmul, a, b, layout), a, b)


@pytest.mark.parametrize("layout", ["nt", "nn"])
def test_few_rows_are_right_whatever_the_range(sm_90, layout):
    for spoil in SPOILERS:
        a, b = normal((13, 200, 3000), "float32")
        spoil(a, b)
        plan = plans_for(_few_rows, a, b, layout)[0]
        assert_right(product(plan, a, b, layout), a, b)


@pytest.mark.parametrize("layout", ["nt", "tn"])
@pytest.mark.parametrize("k", [2049, 4100, 9001, 17_000])
def test_split_precision_is_right_where_a_block_splits_several_patches(sm_90, k, layout):
    a, b = normal((70, 45, k), "float32")
    assert_right(product(split_precision.matmul, a, b, layout), a, b)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kernel", [three_products, three_products_hopper], ids=name_of)
def test_three_products_are_right_with_every_tile_team_and_cut_of_k(sm_90, kernel, layout):
    a, b = normal((203, 1100, 708), "float32")
    some_are_not_finite(*(spoilt := (a.copy(), b.copy())))
    for plan in variety(plans_for(kernel, a, b, layout)):
        for pair in ((a, b), spoilt):
            assert_right(product(plan, *pair, layout), *pair)


def test_three_products_on_hopper_take_any_view_of_the_thin_operand(sm_90):
    a, b = normal((90, 400, 600), "float32")
    for view in (np.s_[1:, 1:301], np.s_[::2, ::2], np.s_[::-1, :299:-1]):
        left, out = on_device(a)[view], cupy.empty((len(a[view]), 400), a.dtype)
        three_products_hopper.matmul(left, on_device(b[:300]), out)
        assert_right(out.get(), a[view], b[:300])


def test_only_the_tiles_that_need_it_are_computed_again(sm_90):
    """Another way of summing would give other bits."""
    a, b = normal((3000, 1500, 300), "float32")
    a = np.maximum(a, 0)
    a[4], a[5, 5], b[7, 9] = 0, 1e-12, 0  # Zeros and tiny elements that do not matter.
    a[2000] *= 2.0**-40
    a[2000, 0], b[0] = 1, 0
    ordinary = np.where(np.arange(3000)[:, None] == 2000, np.float32(1), a)
    before, after = (product(split_precision.matmul, left, b) for left in (ordinary, a))
    assert_right(after, a, b)
    assert np.flatnonzero((before != after).any(1)).tolist() == list(range(1920, 2048))


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((65, 65, 8192), "float32"), ((700, 900, 800), "float32"), ((999, 1001, 997), "bfloat16")],
)
def test_threads_on_their_own_streams_get_the_same_bits_as_a_lone_call(nvidia, shape, dtype):
    matmul = pytest_gpumm.load("cuda/auto")
    inputs = [operands(*normal(shape, dtype, seed))[:2] for seed in range(4)]
    alone = [matmul(a, b).get().tobytes() for a, b in inputs]

    def repeat(arrays):
        with cupy.cuda.Stream(non_blocking=True):
            results = [matmul(*arrays) for _ in range(20)]
            return {result.get().tobytes() for result in results}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(repeat, inputs)) == [{bits} for bits in alone]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("side", [40, 1001, 1024])
def test_a_product_sees_the_whole_result_of_the_one_before(nvidia, side, dtype):
    """Launches overlap, so a queue of dependent ones would show a missing wait."""
    start = np.random.default_rng(0).integers(-8, 9, (side, side)).astype(dtype)
    shift = on_device(np.roll(np.eye(side), 1, axis=1).astype(dtype))
    x, y = on_device(start), on_device(start)
    auto.matmul(x, shift, y)  # Compiles.
    delay = cupy.zeros(1 << 28, np.uint8)
    for _ in range(100):  # Lets the host get ahead of the GPU.
        delay.data.memset_async(0, delay.nbytes)
    for _ in range(37):
        auto.matmul(x, shift, y)
        x, y = y, x
    assert np.array_equal(x.get(), np.roll(start, 37, axis=1))


@pytest.mark.parametrize("layout", ["nn", "tn"])
@pytest.mark.parametrize("kernel", DTYPES, ids=name_of)
@pytest.mark.parametrize(("n", "k"), [(3, 2051), (2051, 3)])
def test_operands_may_have_more_than_2_to_the_31_elements(sm_90, kernel, layout, n, k):
    m, dtype = 2**20 + 8, np.dtype(DTYPES[kernel][0])
    cupy.get_default_memory_pool().free_all_blocks()
    if cupy.cuda.runtime.memGetInfo()[0] < 24 << 30:
        pytest.skip("needs a GPU with 24 GiB free")
    last_rows, b = normal((5, n, k), dtype)
    a = cupy.zeros((m, k), dtype, order="C" if layout == "nn" else "F")
    a[-5:] = cupy.asarray(last_rows)
    out = cupy.empty((m, n), dtype)
    kernel.matmul(a, on_device(b), out)
    assert_right(out[-5:].get(), last_rows, b)
    assert not out[:5].get().any()
