"""cuda/auto and the kernels that it chooses among: plans and builds anywhere, runs on a GPU."""

from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from types import SimpleNamespace

import cupy
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest_gpumm.kernels.cuda import auto, hopper, split_k, split_precision, tensor_core
from pytest_gpumm.kernels.cuda._driver import Gpu, current_gpu
from pytest_gpumm.kernels.cuda._plan import choose
from pytest_gpumm.kernels.cuda._problem import Problem
from pytest_gpumm.kernels.cuda._repack import ALIGN_LINES

import pytest_gpumm
from pytest_gpumm.compilers import nvrtc
from pytest_gpumm.model import LAYOUTS

T4 = Gpu(75, 40, 65536, 4 << 20)
A100 = Gpu(80, 108, 166912, 40 << 20)
H100 = Gpu(90, 132, 232448, 50 << 20)
RTX_5090 = Gpu(120, 170, 101376, 96 << 20)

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


def outline(rows, columns, dtype, letter="n"):
    """An array with no memory behind it: all that a planner looks at."""
    dtype = np.dtype(dtype)
    strides = (columns, 1) if letter == "n" else (1, rows)
    return SimpleNamespace(
        ndim=2,
        shape=(rows, columns),
        strides=tuple(stride * dtype.itemsize for stride in strides),
        dtype=dtype,
        itemsize=dtype.itemsize,
        data=SimpleNamespace(ptr=0),
        flags=SimpleNamespace(c_contiguous=letter == "n"),
    )


def problem(m, n, k, dtype, layout="nn"):
    a, b = outline(m, k, dtype, layout[0]), outline(k, n, dtype, layout[1])
    return Problem.of(a, b, outline(m, n, dtype))


def by_tile(plans):
    """Each tile's plans, from the fewest slices of k to the most."""
    found = {}
    for plan in plans:
        found.setdefault((plan.tile, plan.problem.transposed), []).append(plan)
    return found.values()


def build(entry, gpu):
    return nvrtc.compile_cubin(entry.source, entry.name, entry.arch or f"sm_{gpu.capability}")


# Plans.

sides = st.integers(0, 21).flatmap(lambda bits: st.integers(2**bits, 2 ** (bits + 1) - 1))
problems = st.builds(
    problem, sides, sides, sides, st.sampled_from(["float32", *HALVES]), st.sampled_from(LAYOUTS)
)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


@seeded
@given(problems, st.sampled_from([T4, A100, H100, RTX_5090]))
def test_every_kernel_has_a_plan_within_the_workspace_bound(problem, gpu):
    m, n, k = problem.m, problem.n, problem.k
    bound = max(2 * (m * k + k * n + m * n) * problem.itemsize, 64 << 20)
    kernels = [auto, split_k]
    if gpu == H100:
        kernels += [split_precision] if problem.dtype == "float32" else [hopper, tensor_core]
    for kernel in kernels:
        assert choose(kernel.plans, gpu, problem).workspace <= bound


@seeded
@given(problems)
def test_slices_cover_k_and_none_is_empty(problem):
    for plan in auto.plans(H100, problem):
        terms = plan.slices.steps * getattr(plan.tile, "bk", 64)
        assert (plan.slices.parts - 1) * terms < problem.k <= plan.slices.parts * terms


@pytest.mark.parametrize(
    ("gpu", "shape", "dtype", "kernel"),
    [
        (H100, (3000, 5000, 2000), "float32", split_precision),
        (H100, (3000, 5000, 2000), "bfloat16", hopper),
        (H100, (3001, 5001, 2001), "float16", hopper),
        (H100, (24, 24, 24), "float32", split_k),
        (H100, (3, 5000, 5000), "float32", split_k),
        (H100, (37, 41, 43), "bfloat16", tensor_core),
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
    assert plan.slices.parts > 1 and plan.tiles >= 0.9 * H100.multiprocessors


def test_only_the_unaligned_operand_is_copied():
    plan = choose(hopper.plans, H100, problem(3000, 3001, 3000, "bfloat16"))
    assert plan.a.nbytes == 0 and plan.b.nbytes >= 2 * 3001 * 3000


def test_a_kernel_refuses_a_gpu_that_it_cannot_run_on():
    with pytest.raises(TypeError, match="cuda/hopper does not serve float16 on sm_80"):
        choose(hopper.plans, A100, problem(8, 8, 8, "float16"))


@pytest.mark.parametrize(
    ("a", "b", "out", "message"),
    [
        ((2, 3, "float32"), (4, 5, "float32"), (2, 5, "float32"), "cannot multiply"),
        ((2, 3, "float32"), (3, 5, "float16"), (2, 5, "float32"), "must share one of"),
        ((2, 3, "float64"), (3, 5, "float64"), (2, 5, "float64"), "must share one of"),
        ((2, 3, "float32"), (3, 5, "float32"), (2, 4, "float32"), "row-major and 2 × 5"),
        ((2, 3, "float32"), (3, 5, "float32"), (2, 5, "float32", "t"), "row-major and 2 × 5"),
        ((2, 0, "float32"), (0, 5, "float32"), (2, 5, "float32"), "must be from 1 to"),
        ((1, 2**31, "float16"), (2**31, 1, "float16"), (1, 1, "float16"), "must be from 1 to"),
    ],
)
def test_unsuitable_arrays_are_refused_with_the_cause(a, b, out, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Problem.of(outline(*a), outline(*b), outline(*out))


# Builds. There are thousands of instances, so types, layouts and alignments take turns.


@pytest.mark.parametrize("kernel", DTYPES, ids=name_of)
def test_every_tile_compiles_for_sm_90_and_keeps_its_sums_in_registers(kernel):
    turns = (cycle(DTYPES[kernel]), cycle(LAYOUTS), cycle([512, 514, 511]))
    for tile, dtype, layout, side in zip(kernel.TILES, *turns, strict=False):
        dtype = "float32" if tile.bn < 8 else dtype
        plans = kernel.plans(H100, problem(side, side, side, dtype, layout))
        cubin = build(next(plan for plan in plans if plan.tile == tile).entry, H100)
        assert cubin.spills <= 128, tile
        assert "Performance Loss" not in cubin.log, tile  # ptxas has serialized the wgmmas.


def test_the_kernels_around_a_product_compile():
    plan = choose(hopper.plans, H100, problem(128, 128, 100_000, "float16"))
    passes = (split_precision.CLEAR, split_precision.FIND_PEAKS, split_precision.SPLIT)
    for entry in (plan.entry, plan.slices.entry, ALIGN_LINES, *passes):
        assert build(entry, H100).spills == 0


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


@pytest.mark.parametrize(
    ("shape", "offset", "layout"),
    [
        ((392, 328, 712), 0, "nn"),
        ((67, 141, 131), 1, "nt"),
        ((24, 520, 1000), 0, "tn"),
        ((300, 14, 500), 2, "tt"),
    ],
)
@pytest.mark.parametrize("kernel", DTYPES, ids=name_of)
def test_every_tile_is_right_with_k_whole_and_sliced(nvidia, kernel, shape, offset, layout):
    dtype = DTYPES[kernel][LAYOUTS.index(layout) % len(DTYPES[kernel])]
    a, b = normal(shape, dtype)
    tiles = by_tile(kernel.plans(current_gpu(), Problem.of(*operands(a, b, layout, offset))))
    if not tiles:
        pytest.skip("needs another GPU")
    for plans in tiles:
        for plan in (plans[0], plans[-1]):
            assert_right(product(plan, a, b, layout, offset), a, b)


@pytest.mark.parametrize(("n", "k"), [(2504, 8), (2504, 520), (2501, 136), (2502, 200)])
@pytest.mark.parametrize("width", [256, 160])
def test_hopper_writes_each_of_the_many_tiles_of_a_block(sm_90, width, n, k):
    a, b = normal((4000, n, k), "bfloat16")
    plans = hopper.plans(current_gpu(), Problem.of(*operands(a, b)))
    plan = next(plan for plan in plans if plan.tile.bn == width)
    assert plan.defers and plan.tiles > 2 * plan.blocks
    assert_right(product(plan, a, b), a, b)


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


def a_row_is_too_large_to_scale(a, b):
    a[7] *= 2.0**100


def a_column_is_subnormal(a, b):
    a *= 2.0**60
    b[:, 9] *= 2.0**-135


def some_are_not_finite(a, b):
    a[3, 5], b[7, 9] = np.nan, -np.inf


@pytest.mark.parametrize("layout", ["nn", "tt"])
@pytest.mark.parametrize(
    "spoil",
    [
        one_tiny_element_decides,
        large_terms_meet_small_ones,
        a_row_is_too_large_to_scale,
        a_column_is_subnormal,
        some_are_not_finite,
    ],
)
def test_split_precision_takes_the_plain_path_for_what_float16_cannot_hold(sm_90, spoil, layout):
    a, b = normal((130, 140, 300), "float32")
    spoil(a, b)
    c = product(split_precision.matmul, a, b, layout)
    assert_right(c, a, b)
    plan = choose(split_precision.plans, current_gpu(), Problem.of(*operands(a, b, layout)))
    assert np.array_equal(c, product(plan.plain, a, b, layout), equal_nan=True)


def test_split_precision_keeps_its_result_if_zeros_and_tiny_elements_do_not_matter(sm_90):
    a, b = normal((130, 140, 300), "float32")
    a = np.maximum(a, 0)
    a[3, 5], a[4], b[7, 9] = 1e-12, 0, 0
    c = product(split_precision.matmul, a, b)
    assert_right(c, a, b)
    plan = choose(split_precision.plans, current_gpu(), Problem.of(*operands(a, b)))
    assert not np.array_equal(c, product(plan.plain, a, b))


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
