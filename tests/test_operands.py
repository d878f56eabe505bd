"""How kernels get an operation's operands: by name, packed, null, or with a workspace."""

import re

import pytest

from pytest_gpumm.errors import BadInput
from pytest_gpumm.sources.reader import read_kernels

SIZES = "int M, int N, int K"


@pytest.fixture
def bound(write):
    def bound(parameters, op, header="", body=""):
        path = write("k.cu", f"{header}\n__global__ void k({parameters}) {{ {body} }}")
        [kernel] = read_kernels(path, path.name, op=op)
        return kernel, " ".join(argument.value for argument in kernel.arguments)

    return bound


@pytest.mark.parametrize(
    ("op", "parameters", "values", "types"),
    [
        ("linear", "half *out, half *d_bias, half *x, half *w", "c bias a b", "float16"),
        ("linear", "half *A, half *B, float *bias, float *C", "a b bias c", "float16 float32"),
        ("batched", "float *A, float *B, float *C, int batch_count", "a b c g", "float32"),
        ("batched", "char *A, char *B, int *C, long strideA, int lda", "a b c stridea lda", "int8"),
        (
            "grouped",
            "int *offs, half *A, half *B, half *C, int num_experts",
            "ends a b c g",
            "float16",
        ),
        (
            "scaled_row",
            "__nv_fp8_e4m3 *A, __nv_fp8_e4m3 *B, float *b_scales, float *scaleA, nv_bfloat16 *C",
            "a b scale_b scale_a c",
            "float8_e4m3fn",
        ),
        ("grouped", "half *X, half *W, int *offs, half *Y, int E", "a b ends c g", "float16"),
        ("int4", "half *A, int8_t *B, half *scales, half *C", "a b scale_b c", "float16"),
    ],
)
def test_pointers_and_sizes_bind_by_name(bound, op, parameters, values, types):
    kernel, got = bound(f"{parameters}, {SIZES}", op)
    assert (
        got == f"{values} m n k"
        and [*kernel.dtypes, *filter(None, [kernel.out_dtype])] == types.split()
    )


def test_a_bias_that_is_tested_gets_null_and_one_that_is_not_names_its_operation(bound):
    parameters = f"float *A, float *B, float *bias, float *C, {SIZES}"
    for body in ("if (bias) {}", "x = bias != NULL;", "x = bias ? 1 : 0;"):
        assert bound(parameters, "matmul", body=body)[1] == "a b null c m n k"
    assert bound(parameters, "linear", body="if (bias) {}")[1] == "a b bias c m n k"
    with pytest.raises(BadInput, match=r"k\.cu:\d.*takes bias.*pass --gpu-op=linear "):
        bound(parameters, "matmul")


@pytest.mark.parametrize(
    ("op", "parameters", "message"),
    [
        ("linear", "int *A, int *B, int *bias, int *C", "linear does not take int32"),
        ("linear", "half *A, half *B, float *bias, half *C", "bias must have the type of C"),
        ("grouped", "half *A, half *B, long *ends, half *C", "ends points to int64"),
        ("matmul", "half *A, half *B, half *C, char *workspace", "gpumm: workspace ="),
        ("matmul", "char *A, char *B, float *sa, float *sb, int *C", "scaled_block or scaled_row"),
    ],
)
def test_what_does_not_suit_the_operation_is_refused(bound, op, parameters, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        bound(f"{parameters}, {SIZES}", op)


PACKED = """
    # gpumm: op = int4
    # gpumm: pack = widen
    def widen(b, scale_b):
        return b * scale_b.repeat(128, 0)[: len(b)]

    def int4(a, b, scale_b):
        return a @ b
"""
WITH_A_WORKSPACE = """
    // gpumm: op = int4
    // gpumm: workspace = 4 * m * n
    // gpumm: args = a, b, scale_b, null, workspace, c, m, n, k
    void run(const float *a, const signed char *b, const float *scale, const float *zeros,
             float *sums, float *c, int m, int n, int k) {
        for (int at = 0; at < m * n && !zeros; at++) {
            for (int p = 0; p < k; p++)
                sums[at] += a[at / n * k + p] * b[p * n + at % n] * scale[p / 128 * n + at % n];
            c[at] = sums[at];
        }
    }
"""
IN_OPENCL = """
    // gpumm: op = batched
    __kernel void run(__global const float *a, __global const float *b, __global const float *bias,
                      __global float *c, int m, int n, int k) {
        int j = get_global_id(0), i = get_global_id(1), g = get_global_id(2);
        if (i >= m || j >= n) return;
        float sum = bias ? 1 : 0;
        for (int p = 0; p < k; p++) sum += a[(g * m + i) * k + p] * b[(g * k + p) * n + j];
        c[(g * m + i) * n + j] = sum;
    }
"""


def test_packing_workspaces_and_null_and_what_is_not_allowed_of_them(bench, write):
    write("packed.py", PACKED)
    write("packs_a.py", PACKED.replace("widen(b,", "widen(a, b,"))
    stale = "def widen(b, scale_b, kept={}):\n        b = kept.setdefault(0, b.copy())"
    write("packs_once.py", PACKED.replace("def widen(b, scale_b):", stale))
    write("scratch.c", WITH_A_WORKSPACE)
    write("overruns.c", WITH_A_WORKSPACE.replace("c[at] =", "sums[m * n] = c[at] ="))
    write("null.cl", IN_OPENCL)
    write("biased.py", "def matmul(a, b, bias): ...")
    write("renamed.py", "def matmul(a, b, result): result[...] = a @ b")
    options = ["--gpu-dtype=float32", "--gpu-shape=9x20x130,3x9x20x13"]
    run = bench("--gpu-kernel=*.py,*.c,*.cl", *options, "-k", "not numpy and not clblast")
    passed = {info["kernel"]: info for info in run.infos()}
    assert passed.keys() == {"packed.py", "scratch.c", "null.cl", "renamed.py"}
    assert passed["packed.py"]["packed"] and "packed" not in passed["scratch.c"]
    assert passed["scratch.c"]["clears_workspace"]
    assert "packs_a.py:3: `pack` asks for a" in run.failures_of("packs_a")[0]
    assert run.failures_of("packs_once")[0].startswith("wrong result:")
    assert "beyond workspace" in run.failures_of("overruns")[0]
    assert re.search(r"biased.py:1: .*--gpu-op=linear ", run.failures_of("biased")[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--gpu-op=batched --gpu-shape=4x5x6", "bad shape '4x5x6': batched takes GxMxNxK"),
        ("--gpu-op=linear --gpu-dtype=int8", "linear does not take int8"),
        ("--gpu-dtype=float8_e5m2", "matmul does not take float8_e5m2"),
        ("--gpu-op=missing.py", "missing.py"),
    ],
)
def test_options_that_do_not_suit_the_operation_end_the_run(bench, options, message):
    run = bench("--gpu-device=cpu", *options.split())
    assert run.ret == 4 and message in run.out and "Traceback" not in run.out
