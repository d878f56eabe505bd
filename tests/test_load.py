"""`load`: a kernel as a function of the caller's own arrays."""

import gc
import weakref

import numpy as np
import pytest

from pytest_gpumm import load
from pytest_gpumm.errors import BadInput, CompileError

A, B = np.arange(35, dtype="f").reshape(5, 7), np.arange(42, dtype="f").reshape(7, 6) % 5
LOOP = """
    for (int at = 0; at < m * n; at++) {
        float sum = 0;
        for (int l = 0; l < k; l++) sum += a[at / n * LDA + l] * b[l * LDB + at % n];
        c[at / n * LDC + at % n] = sum + BETA * c[at / n * LDC + at % n];
    }
"""
TAKES_LEADING = f"""
#define LDA lda
#define LDB ldb
#define LDC ldc
#define BETA beta
void gemm(const float *a, int lda, const float *b, int ldb, float beta, float *c, int ldc,
          int m, int n, int k) {{ {LOOP} }}
"""
ASSUMES_CONTIGUOUS = """
def matmul(a, b, out):
    assert a.flags.forc and b.flags.forc and out.flags.forc
    out[:] = a @ b
"""
PACKS = """
# gpumm: op = linear
# gpumm: pack = pack
# gpumm: workspace = 4 * n
def pack(b):
    print("packing")
    return {"rows": b.T.copy()}
def linear(a, b, bias, out, workspace):
    assert not workspace.any()
    workspace.view("f")[:] = bias
    out[:] = a @ b["rows"].T + workspace.view("f")
"""


def with_gaps(array, filler=np.nan, margin=9):
    whole = np.full((len(array) + 2, array.shape[1] + margin), filler, array.dtype)
    whole[:-2, :-margin] = array
    return whole[:-2, :-margin]


@pytest.mark.parametrize("margin", [1, 16])
@pytest.mark.parametrize(
    "name", ["cpu/numpy", "cpu/loops", "takes_leading.c", "assumes_contiguous.py"]
)
def test_views_with_a_leading_dimension_suit_every_kernel(write, monkeypatch, name, margin):
    write("takes_leading.c", TAKES_LEADING)
    monkeypatch.chdir(write("assumes_contiguous.py", ASSUMES_CONTIGUOUS).parent)
    a, b, out = (with_gaps(x, margin=margin) for x in (A, B, np.full((5, 6), np.nan, "f")))
    matmul = load(name)
    assert matmul(a, b, out) is out and (out == A @ B).all()
    assert np.isnan(out.base).sum() == out.base.size - out.size
    assert (matmul(a[1:], b) == A[1:] @ B).all()


def test_a_kernel_that_says_strided_gets_the_view_itself_and_a_run_holds_it_to_that(write, bench):
    source = """
        # gpumm: strided = a
        import numpy as np
        def matmul(a, b):
            return np.lib.stride_tricks.as_strided(a, strides=(4 * a.shape[1], 4)) @ b
        """
    assert np.isnan(load(write("mine.py", source))(with_gaps(A), B)).any()
    [message] = bench("--gpu-device=cpu", "--gpu-kernel=mine.py", "--gpu-shape=8").failures.values()
    assert "It is right on packed rows" in message


def test_each_call_works_on_its_own_arrays_and_keeps_none_alive():
    matmul = load("cpu/numpy")
    for factor in range(4):
        a = A * factor
        assert (matmul(a, B) == a @ B).all()
    watched = weakref.ref(a)
    del a
    gc.collect()
    assert watched() is None


def test_empty_products():
    matmul = load("cpu/loops")
    assert matmul(A[:0], B).shape == (0, 6) and matmul(A, B[:, :0]).shape == (5, 0)
    assert (matmul(A[:, :0], B[:0], np.ones((5, 6), "f")) == 0).all()


def test_an_output_that_overlaps_an_input_is_refused():
    rows = np.ones((13, 12), "f")
    with pytest.raises(ValueError, match="out must not overlap b"):
        load("cpu/loops")(np.ones((12, 12), "f"), rows[:12], rows[1:])


def test_an_output_may_lie_between_the_rows_of_an_input(tmp_path):
    kernel = tmp_path / "strided.py"
    kernel.write_text("# gpumm: strided = a, c\ndef matmul(a, b, out):\n    out[:] = a @ b\n")
    both = np.ones((8, 16), "f")
    load(kernel)(both[:, :8], np.ones((8, 8), "f"), both[:, 8:])
    assert (both[:, :8] == 1).all() and (both[:, 8:] == 8).all()


def test_errors_name_the_output_as_the_caller_does():
    with pytest.raises(ValueError, match="out must be float32, not float64"):
        load("cpu/loops")(A, B, out=np.empty((5, 6)))
    with pytest.raises(ValueError, match=r"b \(24, 4\), out \(48, 8\)"):
        load("cpu/loops")(A, B, out=np.empty((5, 12), "f")[:, ::2])


def test_a_read_only_output_is_refused():
    out = np.frombuffer(kept := bytes(120), "f").reshape(5, 6)
    with pytest.raises(ValueError, match="out is read-only"):
        load("cpu/loops")(A, B, out)
    assert not any(kept)


def test_an_output_that_is_an_input_is_refused():
    square = np.ones((4, 4), "f")
    with pytest.raises(ValueError, match="out must not be one of the inputs"):
        load("cpu/numpy")(square, square.copy(), square[:])


def test_op_chooses_the_operation():
    assert (load("cpu/numpy", op="transpose")(A) == A.T).all()
    stacks = np.stack([A, 2 * A]), np.stack([B, -B])
    assert (load("cpu/numpy", op="batched")(*stacks) == np.matmul(*stacks)).all()
    with pytest.raises(ValueError, match="cpu/loops does matmul, not add"):
        load("cpu/loops", op="add")


@pytest.mark.parametrize(("function", "error"), [("linear", BadInput), ("run", CompileError)])
def test_a_kernel_of_another_operation_is_told_the_argument_that_names_it(write, function, error):
    path = write("biased.py", f"def {function}(a, b, bias):\n    return a @ b + bias\n")
    with pytest.raises(error, match='in load, op="linear"'):
        load(path)(A, B)
    assert (load(path, op="linear")(A, B, B[0]) == A @ B + B[0]).all()


def test_weights_are_packed_once_or_else_on_every_call(write, capsys):
    linear, bias = load(write("packs.py", PACKS)), np.arange(6, dtype="f")
    packed = linear.pack(B, bias)
    for rows, weights in ((5, packed), (5, packed), (2, packed), (5, B), (5, B)):
        assert (linear(A[:rows], weights, bias) == A[:rows] @ B + bias).all()
    assert capsys.readouterr().out.count("packing") == 3
    plain = load("cpu/numpy", op="linear")
    assert plain.pack(B) is B
    with pytest.raises(ValueError, match="packed for another kernel"):
        plain(A, packed, bias)


def test_tensors_go_in_and_come_out():
    torch = pytest.importorskip("torch")
    a, weight = torch.from_numpy(with_gaps(A)), torch.nn.Parameter(torch.tensor(B.T.copy()))
    assert torch.equal(load("cpu/numpy")(a, weight.T), a @ weight.T)
    assert torch.equal(load("cpu/loops")(a, torch.tensor(B)), a @ weight.T)
    with pytest.raises(TypeError, match=r"takes a torch\.Tensor"):
        load("cpu/numpy")(a, B)
    with pytest.raises(ValueError, match="cuda/auto is for cuda, and the tensor is on cpu"):
        load("cuda/auto")(a, weight.T)
