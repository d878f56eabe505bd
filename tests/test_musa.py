"""The MUSA back end, on the stand-ins in tests/musa: the host, and an NVIDIA GPU for test_gpu_*."""

import os
import shutil
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from musa.stand_ins import build_on_host, build_on_nvidia

from pytest_gpumm import backends
from pytest_gpumm.compilers import mcc
from pytest_gpumm.measure.compiled import compiler_options
from pytest_gpumm.model import PLAIN_TIMER
from pytest_gpumm.sources.kernels import find_kernels
from pytest_gpumm.worker import Workers

MUSA = "--gpu-device=musa"
CHECK_ONLY = "--benchmark-disable"
HELD = "events on a held stream"
PRODUCTS = ["musa/naive", "musa/tiled", "musa/register_tiled"]
OPERATIONS = {
    "transpose": ["musa/transpose_rows", "musa/transpose_naive", "musa/transpose_tiled"],
    "add": ["musa/add_naive", "musa/add_vectorized"],
    "init": ["musa/init"],
}

PARAMETERS = "const float *a, const float *b, float *c, int m, int n, int k"
BODY = """{
    const int row = blockIdx.y * blockDim.y + threadIdx.y;
    const int col = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= m || col >= n) return;
    float sum = 0;
    for (int l = 0; l < k; l++) sum += a[row * k + l] * b[l * n + col];
    c[row * n + col] = sum;
}
"""
PLAIN = f"__global__ void product({PARAMETERS}) {BODY}"
HOST_FUNCTION = f"""// gpumm: entry = launch
#include <musa_runtime.h>
{PLAIN}
void launch({PARAMETERS}, musaStream_t stream) {{
    product<<<dim3((n + 7) / 8, (m + 7) / 8), dim3(8, 8), 0, stream>>>(a, b, c, m, n, k);
}}
"""
RIGHT = {
    "plain.mu": PLAIN,
    "host_function.mu": HOST_FUNCTION,
    "much_shared.mu": f"// gpumm: shared = 60000\n{PLAIN}",
    # The instance that is not asked for gives wrong results.
    "template.mu": f"""// gpumm: entry = tiles::product<float, 2 - 1>
        namespace tiles {{
        template <class T, int SCALE>
        __global__ void product({PARAMETERS.replace("float", "T")})
        {BODY.replace("= sum", "= SCALE * sum")}
        template __global__ void product<float, 2>({PARAMETERS});
        }}""",
    "mixed_arguments.mu": f"""
        __global__ void product(short m, size_t n, float alpha, const float *a, int k,
                                const float *b, double beta, float *c)
        {BODY.replace("= sum", "= alpha * sum + beta * c[row * n + col]")}""",
    "structs.mu": """
        struct Matrix { int width; int height; float *elements; };
        __global__ void product(Matrix A, Matrix B, Matrix C) {
            const float *a = A.elements, *b = B.elements;
            float *c = C.elements;
            const int m = C.height, n = C.width, k = A.width;"""
    + BODY[1:],
}
WRONG = PLAIN.replace("l < k", "l < k - 1")
CRASHING = PLAIN.replace("c[row * n + col] =", "c[(1ll << 44) + col] =")


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="session")
def host_home(tmp_path_factory):
    return build_on_host(tmp_path_factory.mktemp("musa_on_host"))


@pytest.fixture(scope="session")
def nvidia_home(nvidia, tmp_path_factory):
    from cuda import pathfinder

    cublas = pathfinder.load_nvidia_dynamic_lib("cublas").abs_path
    return build_on_nvidia(tmp_path_factory.mktemp("musa_on_nvidia"), cublas)


@pytest.fixture
def use(monkeypatch, cache):
    def use(home):
        monkeypatch.setenv("MUSA_HOME", str(home))
        monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
        return home

    return use


@pytest.fixture
def on_host(use, host_home):
    return use(host_home)


@pytest.fixture
def home(use, host_home, tmp_path):
    """A copy of the host's stand-in, to be damaged."""
    return use(shutil.copytree(host_home, tmp_path / "musa", symlinks=True))


@pytest.fixture
def on_gpu(use, nvidia_home, bench, tmp_path):
    """As `bench` for these kernels, which are first compiled side by side, outside the lock."""
    use(nvidia_home)

    def run(names, *args):
        devices = discover()
        assert isinstance(devices, list), devices
        compile_all(names, tmp_path, devices[0].arch)
        return bench("--gpu-device=musa:0", f"--gpu-kernel={','.join(names)}", *args)

    return run


def discover():
    with Workers() as workers:
        return workers.discover(["musa"])["musa"]


def compile_all(names, folder, arch):
    hold = Path(backends.__file__).with_name("hold.mu")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        pool.submit(mcc.compile_kernel, hold, "hold", arch)
        for kernel in (k for name in names for k in find_kernels(name, [folder], folder, "matmul")):
            build = mcc.compile_library if kernel.kind == "host" else mcc.compile_kernel
            for options in {compiler_options(kernel, dtype) for dtype in kernel.dtypes}:
                pool.submit(build, kernel.path, kernel.entry, arch, options)


def remove_symbols(library, *names):
    image = library.read_bytes()
    for name in names:
        assert name.encode() in image
        image = image.replace(name.encode(), name.upper().encode())
    library.write_bytes(image)


def assert_all_passed(run, kernels, cases_each):
    assert run.ret == 0, run
    for kernel in kernels:
        outcomes = run.outcomes_of(kernel)
        assert len(outcomes) >= cases_each and set(outcomes) == {"passed"}, run


def assert_faults_are_contained(run):
    (wrong,), (crashed,) = run.failures_of("wrong.mu"), run.failures_of("crashing.mu")
    assert wrong.startswith("wrong result:") and crashed.startswith("crashed:"), run
    assert run.ret == 1 and list(run.outcomes.values())[-1] == "passed", run


def test_cards_are_described(on_host, monkeypatch):
    monkeypatch.setenv("STAND_IN_CARDS", "2")
    first, second = discover()
    assert (str(second), second.model, second.arch) == ("musa:1", "MTT Stand-in", "mp_22")
    assert (first.is_gpu, first.memory, first.driver) == (True, 4 << 30, "40300")
    assert [first.uid, second.uid] == [f"GPU-{uuid.UUID(int=number)}" for number in (1, 2)]


@pytest.mark.parametrize(
    ("missing", "uid"),
    [
        (["muDeviceGetUuid"], "0000:01:00.0"),
        (["muDeviceGetUuid", "muDeviceGetPCIBusId"], "MTT Stand-in:0"),
    ],
)
def test_card_without_a_uuid_still_has_an_identity(home, missing, uid):
    remove_symbols(home / "lib/libmusa.so", *missing)
    assert discover()[0].uid == uid


def test_driver_and_mcc_are_also_found_on_the_usual_paths(use, host_home, tmp_path, monkeypatch):
    use(tmp_path)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(host_home / "lib"), prepend=os.pathsep)
    monkeypatch.setenv("PATH", str(host_home / "bin"), prepend=os.pathsep)
    assert discover()[0].model == "MTT Stand-in"


def test_absent_driver_is_a_usage_error_that_says_where_it_looked(use, bench, tmp_path):
    use(tmp_path)
    run = bench(MUSA)
    assert run.ret == 4
    assert f"no libmusa.so under {tmp_path} (MUSA_HOME) or on the loader's path" in run.out


def test_absent_driver_is_noticed_without_importing_numpy(use, tmp_path):
    use(tmp_path)
    command = [sys.executable, "-X", "importtime", "-c", "import pytest_gpumm.backends.musa"]
    told = subprocess.run(command, capture_output=True, text=True).stderr
    assert "CannotRun: no libmusa.so" in told and " numpy\n" not in told


def test_driver_that_does_not_load_is_not_called_absent(home):
    (home / "lib/libmusa.so").write_text("not a library")
    assert discover().startswith(f"{home}/lib/libmusa.so does not load:")


def test_driver_without_mcc_says_where_it_looked(home):
    (home / "bin/mcc").unlink()
    assert f"no mcc in {home}/bin or on the PATH" in discover()


def test_missing_symbol_is_named_with_its_library(home):
    remove_symbols(home / "lib/libmusa.so", "muEventElapsedTime")
    assert discover().startswith(f"{home}/lib/libmusa.so lacks muEventElapsedTime")


@pytest.mark.parametrize(
    ("variable", "value", "reason"),
    [
        ("STAND_IN_CARDS", "0", "the MUSA driver lists none"),
        ("STAND_IN_FAIL", "muInit:100", "muInit returned MUSA_ERROR_NO_DEVICE"),
        ("STAND_IN_FAIL", "muInit:12345", "muInit returned error 12345"),
    ],
)
def test_driver_without_a_card_says_why(on_host, monkeypatch, variable, value, reason):
    monkeypatch.setenv(variable, value)
    assert discover().startswith(f"no Moore Threads GPU: {reason}")


def test_bundled_products_are_timed_beside_mublas(on_host, bench):
    run = bench(MUSA, "--gpu-shape=20", "--gpu-dtype=float32,int32", "--gpu-transfers")
    assert_all_passed(run, [*PRODUCTS, "musa/mublas"], 1)
    floats, integers = run.infos("musa/naive")
    assert (integers["dtype"], integers["error"]) == ("int32", 0)
    assert floats["vendor_ratio"] > 0 and floats["round_trip"] > 0
    assert (floats["registers"], floats["shared_memory"]) == (24, 0)
    assert (floats["compiler"], floats["timer"]) == ("mcc 0.0-host", HELD)


@pytest.mark.parametrize("op", OPERATIONS)
def test_other_operations_are_exact(on_host, bench, op):
    options = (MUSA, f"--gpu-op={op}", "--gpu-shape=20x20,1x1,67x45", CHECK_ONLY)
    assert_all_passed(bench(*options), OPERATIONS[op], 6)
    assert_all_passed(bench(*options, "--gpu-kernel=musa/copy"), ["musa/copy"], 6)


@pytest.mark.parametrize("cache", ["cold", "rotate"])
def test_each_cache_mode_is_timed_beside_a_copy(on_host, bench, cache):
    run = bench(MUSA, "--gpu-kernel=musa/init", "--gpu-shape=20x20", f"--gpu-cache={cache}")
    assert_all_passed(run, ["musa/init", "musa/copy"], 2)
    assert all(info["gbps"] > 0 and info["vendor_ratio"] > 0 for info in run.infos("musa/init"))


def test_mublas_serves_every_layout_and_skips_a_type_that_the_card_lacks(on_host, bench):
    layouts = "--gpu-layout=nn,nt,tn,tt"
    run = bench(MUSA, "--gpu-kernel=musa/mublas", layouts, "--gpu-shape=7x13x29,1x5x3", CHECK_ONLY)
    assert run.ret == 0
    assert list(run.outcomes.values()).count("passed") == 16
    assert len(run.skips) == 8 and all("refuses float16" in why for why in run.skips.values())


def test_kernels_are_timed_without_mublas_and_the_optional_calls(home, bench):
    (home / "lib/libmublas.so").unlink()
    remove_symbols(home / "lib/libmusa.so", "muFuncGetAttribute", "muFuncSetAttribute")
    run = bench(MUSA, "--gpu-kernel=musa/tiled", "--gpu-shape=20")
    (why,), (info,) = run.skips.values(), run.infos()
    assert run.ret == 0 and f"no libmublas.so under {home}" in why
    assert info["vendor_ratio"] is None and "registers" not in info


def test_users_kernels_get_their_arguments(on_host, bench, write):
    for name, text in RIGHT.items():
        write(name, text)
    run = bench(MUSA, "--gpu-kernel=*.mu", "--gpu-shape=7x13x29")
    assert_all_passed(run, RIGHT, 1)
    assert run.infos("much_shared.mu")[0]["shared_memory"] == 60000


def test_wrong_and_crashing_kernels_fail_alone(on_host, bench, write):
    write("wrong.mu", WRONG)
    write("crashing.mu", CRASHING)
    run = bench(MUSA, "--gpu-kernel=wrong.mu,crashing.mu,musa/tiled", "--gpu-shape=20", CHECK_ONLY)
    assert_faults_are_contained(run)


def test_kernels_that_cannot_start_are_told_why(on_host, bench, write):
    typo = write("typo.mu", PLAIN.replace("float sum", "flaot sum"))
    write("threads.mu", f"// gpumm: block = 64, 64\n{PLAIN}")
    write("shared.mu", f"// gpumm: shared = 100000\n{PLAIN}")
    write("host.mu", HOST_FUNCTION.replace("dim3(8, 8)", "dim3(64, 64)"))
    run = bench(MUSA, "--gpu-kernel=*.mu", "--gpu-shape=20", CHECK_ONLY)
    expected = {
        "typo.mu": ("compile error:", f"{typo}:5"),
        "threads.mu": ("launch error:", "4096 threads, and the limit is 1024"),
        "shared.mu": ("launch error:", "the limit is 73728"),
        "host.mu": ("launch error:", "the host function left the error: invalid argument"),
    }
    for name, (prefix, words) in expected.items():
        (message,) = run.failures_of(name)
        assert message.startswith(prefix) and words in message


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("muModuleLoadData:200", "compile error: muModuleLoadData returned MUSA_ERROR_INVALID_IM"),
        ("muLaunchKernel:701", "launch error: muLaunchKernel returned MUSA_ERROR_LAUNCH_OUT_OF_"),
        ("muCtxSynchronize:700", "crashed: muCtxSynchronize returned MUSA_ERROR_ILLEGAL_ADDRESS"),
        ("muMemAlloc_v2:2", "it does not fit in memory: muMemAlloc_v2 returned MUSA_ERROR_OUT_OF"),
    ],
)
def test_driver_errors_are_reported_by_name(on_host, bench, monkeypatch, fault, message):
    monkeypatch.setenv("STAND_IN_FAIL", fault)
    run = bench(MUSA, "--gpu-kernel=musa/tiled", "--gpu-shape=20", "-k", "tiled", CHECK_ONLY)
    run.failures.pop("gpumm", None)  # The run's own error, that the kernel ran nowhere.
    (told,) = (run.failures | run.skips).values()
    assert run.ret != 0 and message in told


def test_python_kernel_that_waits_for_the_device_gets_plain_events(on_host, bench, write):
    write(
        "waits.py",
        """
        from pytest_gpumm.backends.musa_driver import driver
        from pytest_gpumm.kernels.musa import mublas

        def matmul(a, b, out):
            mublas.matmul(a, b, out)
            driver().call("muCtxSynchronize")
        """,
    )
    run = bench(MUSA, "--gpu-kernel=waits.py", "--gpu-shape=20")
    assert run.ret == 0 and run.infos("waits.py")[0]["timer"] == PLAIN_TIMER


def test_python_kernel_may_return_its_result(on_host, bench, write):
    write(
        "returns.py",
        """
        from pytest_gpumm.backends.musa import Buffer, MusaArray
        from pytest_gpumm.kernels.musa import mublas

        def matmul(a, b):
            m, n = a.shape[0], b.shape[1]
            memory = Buffer(4 * m * n)
            out = MusaArray(memory.address, (m, n), a.dtype, (4 * n, 4), memory)
            mublas.matmul(a, b, out)
            return out
        """,
    )
    run = bench(MUSA, "--gpu-kernel=returns.py", "--gpu-shape=7x13x29", CHECK_ONLY)
    assert_all_passed(run, ["returns.py"], 1)


def test_work_that_bypasses_the_stream_is_refused(on_host, bench, write):
    write(
        "bypass.py",
        """
        import ctypes
        import numpy as np

        def view(array):
            memory = (ctypes.c_char * array.nbytes).from_address(array.address)
            return np.ndarray(array.shape, array.dtype, memory, strides=array.strides)

        def matmul(a, b, out):
            np.matmul(view(a), view(b), out=view(out))
        """,
    )
    (message,) = bench(MUSA, "--gpu-kernel=bypass.py", "--gpu-shape=20").failures_of("bypass.py")
    assert "not in order with the stream" in message


def test_a_changed_header_is_compiled_anew_and_an_unchanged_file_is_not(home, write):
    source = write("kernel.mu", f'#include "scale.h"\n{PLAIN.replace("= sum", "= SCALE * sum")}')
    write("scale.h", "#define SCALE 2")
    doubled = mcc.compile_kernel(source, "product", "mp_22")
    write("scale.h", "#define SCALE 3")
    tripled = mcc.compile_kernel(source, "product", "mp_22")
    (home / "bin/mcc").write_text("#!/bin/sh\nexit 1\n")
    assert doubled.image != tripled.image
    assert mcc.compile_kernel(source, "product", "mp_22") == tripled


def test_gpu_tutorial_shapes_are_timed_beside_mublas(on_gpu):
    run = on_gpu(PRODUCTS, "--gpu-shape=tutorial", "--gpu-dtype=float32")
    assert_all_passed(run, [*PRODUCTS, "musa/mublas"], 4)
    info = run.infos("musa/tiled")[0]
    assert info["timer"] == HELD and info["vendor_ratio"] > 0
    assert info["registers"] > 0 and info["shared_memory"] >= 2 * 32 * 32 * 4


def test_gpu_edges_pass(on_gpu):
    kernels = [*PRODUCTS, "musa/mublas"]
    assert_all_passed(on_gpu(kernels, "--gpu-shape=edges", CHECK_ONLY), kernels, 16)


def test_gpu_int32_is_exact(on_gpu):
    run = on_gpu(["musa/naive"], "--gpu-shape=20", "--gpu-dtype=int32", "--gpu-cache=cold")
    assert run.ret == 0 and [info["error"] for info in run.infos("musa/naive")] == [0], run


def test_gpu_mublas_serves_every_layout_and_type(on_gpu):
    run = on_gpu(["musa/mublas"], "--gpu-layout=nn,nt,tn,tt", "--gpu-shape=67x45x131", CHECK_ONLY)
    assert_all_passed(run, ["musa/mublas"], 12)


@pytest.mark.parametrize("op", OPERATIONS)
def test_gpu_other_operations_are_exact(on_gpu, op):
    kernels = [*OPERATIONS[op], "musa/copy"]
    options = [f"--gpu-op={op}", "--gpu-dtype=float32,int32", "--gpu-shape=20x20,8192x65,1x1,67x45"]
    assert_all_passed(on_gpu(kernels, *options, CHECK_ONLY), kernels, 8)


def test_gpu_users_kernels_get_their_arguments(on_gpu, write):
    for name, text in RIGHT.items():
        write(name, text)
    assert_all_passed(on_gpu(list(RIGHT), "--gpu-shape=67x45x131"), RIGHT, 1)


def test_gpu_wrong_and_crashing_kernels_fail_alone(on_gpu, write):
    write("wrong.mu", WRONG)
    write("crashing.mu", CRASHING)
    run = on_gpu(["wrong.mu", "crashing.mu", "musa/tiled"], "--gpu-shape=20", CHECK_ONLY)
    assert_faults_are_contained(run)
    assert "MUSA_ERROR_" in run.failures_of("crashing.mu")[0]
