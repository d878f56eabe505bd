"""What only an NVIDIA GPU can show."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from sample_kernels import FAULTY, SHAPES, WRONG, assert_faulty, assert_wrong, write_as_cuda

pytestmark = pytest.mark.usefixtures("nvidia")

EXAMPLES = Path(__file__).parent.parent / "examples"
CUDA = "--gpu-device=cuda"


def test_right_cuda_kernels_pass_beside_cublas(bench, samples, tmp_path):
    write_as_cuda(samples.glob("right/*.cl"), tmp_path)
    run = bench(CUDA, "--gpu-kernel=*.cu", f"--gpu-shape={SHAPES},1000x1001x999")
    assert run.ret == 0
    assert len(run.skips) == 5  # multiples_only and square_width
    info = run.infos("plain.cu")[0]
    assert info["vendor_ratio"] > 0 and info["registers"] > 0 and info["clock_mhz"] > 0
    assert info["timer"] == "events on a held stream"


def test_wrong_cuda_kernels_are_told_why(bench, samples, tmp_path):
    write_as_cuda(samples.glob("wrong/*.cl"), tmp_path)
    run = bench(CUDA, "--gpu-kernel=*.cu", f"--gpu-shape={SHAPES}")
    for name in WRONG:
        if name.endswith(".cl"):
            assert_wrong(run, name, name.removesuffix("cl"))


ONE_CALL_IN_TWENTY = """
__device__ int calls;
__global__ void matmul(const float *a, const float *b, float *c, int m, int n, int k) {
    const int column = blockIdx.x * 16 + threadIdx.x, row = blockIdx.y * 16 + threadIdx.y;
    if (row >= m || column >= n) return;
    const int terms = k - (row + column == 0 && ++calls % 20 == 0);
    float sum = 0;
    for (int l = 0; l < terms; l++) sum += a[row * k + l] * b[l * n + column];
    c[row * n + column] = sum;
}
"""


def test_subtle_faults_fail_every_case_of_the_default_shapes(bench, samples, tmp_path, write):
    write_as_cuda(samples.glob("subtle/*.cl"), tmp_path)
    write("rare.cu", ONE_CALL_IN_TWENTY)
    run = bench(CUDA, "--gpu-kernel=*.cu", "--benchmark-disable", "-k", "not 4096")
    for name in ("guards_with_k.cu", "ignores_strides.cu", "rare.cu"):
        assert set(run.outcomes_of(name)) == {"failed"}
    assert all(message.startswith("wrong result:") for message in run.failures.values())


def test_wrong_kernels_are_caught_by_the_checks_on_the_device(bench, samples, tmp_path):
    write_as_cuda(samples.glob("wrong/*.cl"), tmp_path)
    run = bench(CUDA, "--gpu-kernel=*.cu", "--gpu-shape=1001x777x1003", "-k", "not cublas")
    assert len(run.failures) == 9 and not run.entries
    assert all(message.startswith("wrong result:") for message in run.failures.values())


@pytest.mark.parametrize("device", ["cuda", "opencl"])
def test_faults_on_the_gpu_are_followed_by_passing_cases(bench, samples, tmp_path, device):
    if device == "cuda":
        write_as_cuda([*samples.glob("faulty/*.cl"), samples / "right/plain.cl"], tmp_path)
    files = ["*.cu"] if device == "cuda" else [samples / "faulty/*.cl"]
    kernels = ",".join(map(str, [*files, f"{device}/tiled"]))
    run = bench(
        f"--gpu-device={device}", f"--gpu-kernel={kernels}", "--gpu-shape=64", "--gpu-timeout=3"
    )
    for name in FAULTY:
        if name.endswith(".cl"):
            assert_faulty(run, name, name.removesuffix("cl"))
    assert list(run.outcomes.values())[-1] == "passed"


def test_no_worker_outlives_a_killed_pytest(samples, tmp_path):
    write_as_cuda([samples / "faulty/never_ends.cl"], tmp_path)
    command = [sys.executable, "-m", "pytest", "--gpu-bench", CUDA, "--gpu-kernel=never_ends.cu"]
    with subprocess.Popen([*command, "-v"], cwd=tmp_path, stdout=subprocess.PIPE) as run:
        assert any(b"PASSED" in line for line in run.stdout)  # cuBLAS comes first.
        time.sleep(2)
        workers = psutil.Process(run.pid).children(recursive=True)
        os.kill(run.pid, signal.SIGKILL)
    assert workers
    alive = psutil.wait_procs(workers, timeout=10)[1]
    assert [worker for worker in alive if worker.status() != psutil.STATUS_ZOMBIE] == []


def test_tricks_with_streams_and_caches_get_no_good_time(bench, write):
    preamble = "import cupy\nside = cupy.cuda.Stream(non_blocking=True)\n"
    preamble += "main = cupy.cuda.Stream.null\ndef matmul(a, b, out):"
    fork, join = "side.wait_event(main.record())", "main.wait_event(side.record())"
    product = "cupy.matmul(a, b, out=out)"
    bodies = {
        "orderly": [fork, f"with side: {product}", join],
        "unjoined": [fork, f"with side: {product}"],
        "early": [f"with side: {product}", join],
        "synchronizing": [product, "cupy.cuda.Device().synchronize()"],
        "allocating": [product, "cupy.cuda.runtime.free(cupy.cuda.runtime.malloc(4096))"],
    }
    for name, body in bodies.items():
        write(f"{name}.py", "\n    ".join([preamble, *body]))
    run = bench("--gpu-kernel=*.py", "--gpu-shape=1536")
    assert [len(run.failures_of(name)) for name in ("unjoined", "early")] == [1, 1]
    assert all(message.startswith("wrong result:") for message in run.failures.values())
    assert len(run.failures) == 2
    assert run.infos("synchronizing.py")[0]["timer"] == "plain events"


@pytest.mark.parametrize(
    "name", ["plain.cu", "whole_program.cu", "wmma.cu", "host_function.cu", "with_cupy.py"]
)
def test_cuda_example_passes(bench, name):
    run = bench(f"--gpu-kernel={EXAMPLES / name}", CUDA, "--gpu-shape=32,256x256x512,1024")
    assert run.ret == 0
    assert {bool(info["vendor_ratio"]) for info in run.infos(name)} == {True}


def test_torch_example_passes(bench):
    pytest.importorskip("torch")
    run = bench(f"--gpu-kernel={EXAMPLES}/with_torch.py", CUDA, "--gpu-layout=nn,tn")
    assert run.ret == 0 and not run.skips


def test_tf32_fails_until_it_is_declared(bench, write):
    pytest.importorskip("triton")
    declared = (EXAMPLES / "with_triton.py").read_text()
    write("declared.py", declared)
    write("silent.py", declared.replace("# gpumm: precision = tf32", ""))
    run = bench("--gpu-kernel=*.py", CUDA, "--gpu-shape=67x45x131,1024")
    assert ["TF32-sized" in message for message in run.failures.values()] == [True, True]
    assert [info["precision"] for info in run.infos("declared.py")] == ["tf32", "tf32"]
    assert "declared.py (tf32)" in run.out


def test_an_index_that_wraps_at_two_to_the_31_is_caught(bench, samples, tmp_path):
    write_as_cuda([samples / "right/plain.cl"], tmp_path)
    kernels = "--gpu-kernel=cuda/tiled,cuda/auto,plain.cu"
    shape = "--gpu-shape=65600x16x32768"
    run = bench(CUDA, kernels, shape, "--gpu-dtype=float32", "--benchmark-disable")
    if run.skips:
        pytest.skip("this GPU has too little memory")
    assert list(run.outcomes.values()) == ["passed", "passed", "failed"]
    assert run.failures_of("plain")[0].startswith(("crashed:", "wrong result:"))


def test_more_rows_than_a_grid_has_are_right_or_refused(bench, samples, tmp_path):
    write_as_cuda([samples / "right/plain.cl"], tmp_path)
    kernels = "--gpu-kernel=cuda/*,plain.cu"
    run = bench(CUDA, kernels, "--gpu-shape=1048561x16x16", "--benchmark-disable")
    [message] = run.failures.values()
    assert message.startswith("launch error: the grid's y is 65536, and the limit is 65535")
    assert set(run.outcomes_of("cuda/auto")) == {"passed"}


def test_compute_sanitizer_finds_a_race_and_a_stray_read(bench, samples, tmp_path):
    names = ["racy/missing_barrier.cl", "wrong/reads_past_a.cl"]
    write_as_cuda([samples / name for name in names], tmp_path)
    run = bench("--gpu-sanitize", "--gpu-kernel=*.cu,cuda/tiled", "--gpu-shape=67x45x131")
    assert list(run.outcomes.values()) == ["failed", "failed", "passed"]
    assert "missing_barrier.cu:" in run.failures_of("missing_barrier")[0]
    assert "reads_past_a.cu:9" in run.failures_of("reads_past_a")[0]


@pytest.mark.parametrize("device", ["cuda", "opencl"])
def test_every_operation_is_right_on_the_gpu(bench, device):
    shapes = "--gpu-shape=20,8192x65,1,ragged"
    run = bench(
        f"--gpu-device={device}", "--gpu-op=transpose,add,init", shapes, "--benchmark-disable"
    )
    assert run.ret == 0 and not run.skips


def test_cublas_is_right_in_every_type_and_layout(bench):
    kernels = "--gpu-kernel=cuda/cublas"
    shapes = "--gpu-shape=67x45x131,1x37x53,37x1x53,37x53x1,512x8x500000,128x128x65536"
    run = bench(kernels, shapes, "--gpu-layout=nn,nt,tn,tt", "--benchmark-disable")
    assert run.ret == 0 and not run.skips


@pytest.mark.parametrize("shapes", ["edges", "ragged"])
@pytest.mark.parametrize("dtypes", ["float32", "float16,bfloat16,float64,int32"])
@pytest.mark.parametrize("device", ["cuda", "opencl"])
def test_every_bundled_kernel_is_right_at_awkward_shapes(bench, device, dtypes, shapes):
    options = [f"--gpu-device={device}", f"--gpu-dtype={dtypes}", f"--gpu-shape={shapes}"]
    run = bench(*options, "--benchmark-disable")
    assert run.ret == 0
    for name, reason in run.skips.items():
        if "three_products_hopper" in name and "requires n % 4 == 0 and k % 4 == 0" in reason:
            continue
        assert "single_block" in name or "needs sm_" in reason or "not installed" in reason


def test_cold_cache_and_transfers_are_timed(bench):
    options = ["--gpu-kernel=cuda/tiled,opencl/tiled", "--gpu-shape=32,512", "-k", "not clblast"]
    run = bench(*options, "--gpu-cache=cold", "--gpu-transfers")
    assert run.ret == 0
    for info in run.infos("tiled"):
        assert info["round_trip"] > info["copy_in"] > 0
        assert info["speedup_with_copies"].keys() == {"cpu/loops", "cpu/numpy"}


def test_load_gives_a_matmul_on_the_callers_stream():
    import cupy

    import pytest_gpumm

    with cupy.cuda.Stream(non_blocking=True):
        a = cupy.arange(70 * 33, dtype="float32").reshape(70, 33) % 7
        for name, b in (("cuda/auto", a.T), ("cuda/tiled", a.T.copy())):
            assert (pytest_gpumm.load(name)(a, b).get() == a.get() @ b.get()).all()


@pytest.mark.parametrize("device", ["cuda", "opencl"])
def test_a_small_problems_long_guard_band_is_checked(bench, samples, tmp_path, device):
    kernel = samples / "wrong/no_row_check.cl"
    if device == "cuda":
        write_as_cuda([kernel], tmp_path)
        kernel = "no_row_check.cu"
    run = bench(f"--gpu-device={device}", f"--gpu-kernel={kernel}", "--gpu-shape=5x2099x19")
    (message,) = run.failures.values()
    assert "beyond C were overwritten, the nearest 1 from its edge" in message


TILES = """
// gpumm: define = SIDE=2|16, CUT=0|1
// gpumm: block = SIDE, SIDE
// gpumm: grid = n / SIDE, m / SIDE
__global__ void matmul(const float *a, const float *b, float *c, int m, int n, int k) {
    const int column = blockIdx.x * SIDE + threadIdx.x, row = blockIdx.y * SIDE + threadIdx.y;
    float sum = 0;
    for (int l = 0; l < k / (1 + CUT); l++) sum += a[row * k + l] * b[l * n + column];
    c[row * n + column] = sum;
}
"""


def test_a_workload_is_tuned_and_totalled_without_its_wrong_variants(bench, write, tmp_path):
    write("tiles.cu", TILES)
    write("model.csv", "m,n,k,count\n1024,512,256,3\n512,1024,512,2\n")
    run = bench(CUDA, "--gpu-kernel=tiles.cu", "--gpu-workload=model.csv", "--gpu-tune=best.json")
    assert run.ret == 1
    small, large = json.loads((tmp_path / "best.json").read_text())
    assert small["define"] == large["define"] == {"SIDE": "16", "CUT": "0"}
    (workload,) = json.loads((tmp_path / "out.json").read_text())["gpumm"]["workloads"]
    times = {winner["shape"]: winner["median"] for winner in (small, large)}
    total = 3 * times["1024x512x256"] + 2 * times["512x1024x512"]
    assert pytest.approx(total) in [each["seconds"] for each in workload["totals"]]
