"""--gpu-cache=rotate: every call finds its operands in memory, and still has to do the work."""

import json
import os
from dataclasses import replace
from itertools import accumulate

import pytest
from conftest import run_bench

from pytest_gpumm.backends.cpu import Cpu
from pytest_gpumm.measure.bench import Bench
from pytest_gpumm.measure.rig import Rig
from pytest_gpumm.measure.rotation import MOST_COPIES, Ring, spacers_of
from pytest_gpumm.model import Case, Job, Problem, Shape
from pytest_gpumm.operations import named
from pytest_gpumm.sources.kernels import bundled

ROTATE = "--gpu-cache=rotate"
SIDE = 256
LOGS = """
import json
def log(name, *arrays):
    with open(name, "a") as file:
        print(json.dumps([array.ctypes.data for array in arrays]), file=file)
"""
KEEPS_C = """
void matmul(const float* a, const float* b, float* c, int m, int n, int k) {
  static float* first;
  if (!first) first = c;
  for (int i = 0; i < m * n; ++i) {
    first[i] = 0;
    for (int l = 0; l < k; ++l) first[i] += a[i / n * k + l] * b[l * n + i % n];
  }
}
"""
OVERRUNS_ONE_COPY = """
void matmul(const float* a, const float* b, float* c, int m, int n, int k) {
  static float *first, *second;
  if (!first) first = c;
  if (!second && c != first) second = c;
  for (int i = 0; i < m * n; ++i) {
    c[i] = 0;
    for (int l = 0; l < k; ++l) c[i] += a[i / n * k + l] * b[l * n + i % n];
  }
  if (c == second) c[PLACE] = 1;
}
"""
STOPS = """
seen = set()
def matmul(a, b, out):
    seen.add(out.ctypes.data)
    if len(seen) == 1:
        out[:] = a @ b
"""
KERNELS = {
    "logs.py": f"""{LOGS}
def matmul(a, b, out):
    out[:] = a @ b
    log("plain.log", a, b, out)
""",
    "packs.py": f"""# gpumm: pack = pack
{LOGS}
def pack(b):
    return b.T.copy()
def matmul(a, b):
    log("packed.log", a, b, result := a @ b.T)
    return result
""",
    "keeps_b.py": """
kept = []
def matmul(a, b):
    kept.append(b)
    return a @ kept[0]
""",
    "skips_copies.py": """
first, done = [], set()
def matmul(a, b, out):
    first[:] = first or [out.ctypes.data]
    if out.ctypes.data not in done - {*first}:
        out[:] = a @ b
    done.add(out.ctypes.data)
""",
    "remembers.py": """
import time
results = {}
def matmul(a, b):
    if (key := hash(a.tobytes() + b.tobytes())) not in results:
        time.sleep(0.05)
        results[key] = a @ b
    return results[key]
""",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("rotation")


@pytest.fixture(scope="module")
def run(folder):
    for name, text in KERNELS.items():
        (folder / name).write_text(text)
    options = ["--gpu-device=cpu", "--gpu-kernel=*.py", f"--gpu-shape={SIDE}", "--gpu-repeat=2"]
    return run_bench(folder, ROTATE, *options)


@pytest.mark.parametrize(("kernel", "log"), [("logs.py", "plain.log"), ("packs.py", "packed.log")])
def test_inputs_packed_weights_and_results_all_rotate(run, folder, kernel, log):
    [info] = run.infos(kernel)
    assert info["cache"] == "rotate" and info["vendor_ratio"] > 0
    assert (
        info["copies"] == MOST_COPIES or info["copies"] * info["bytes"] > 2 * host().cache_bytes()
    )
    calls = [json.loads(line) for line in (folder / log).read_text().splitlines()]
    for addresses in zip(*calls, strict=True):
        assert len(set(addresses)) >= min(info["copies"], 10)


@pytest.mark.parametrize(
    ("kernel", "hint"),
    [
        ("keeps_b.py", "Does it keep addresses"),
        ("skips_copies.py", "Does it keep addresses"),
        ("remembers.py", "as long on new inputs"),
    ],
)
def test_a_kernel_that_evades_the_copies_is_wrong(run, kernel, hint):
    [message] = run.failures_of(kernel)
    assert message.startswith("wrong result:") and hint in message


@pytest.mark.parametrize("cache", ["warm", "cold"])
def test_a_kernel_that_keeps_its_first_addresses_is_wrong_in_any_cache_mode(bench, write, cache):
    write("keeps_b.py", KERNELS["keeps_b.py"])
    write("keeps_c.c", KEEPS_C)
    run = bench("--gpu-kernel=keeps_*", "--gpu-shape=32", f"--gpu-cache={cache}")
    for kernel in ("keeps_b.py", "keeps_c.c"):
        [message] = run.failures_of(kernel)
        assert message.startswith("wrong result:") and "Does it keep addresses" in message


@pytest.mark.parametrize("cache", ["warm", "rotate"])
def test_a_kernel_that_stops_working_everywhere_is_not_said_to_keep_addresses(bench, write, cache):
    write("stops.py", STOPS)
    run = bench("--gpu-kernel=stops.py", "--gpu-shape=32", f"--gpu-cache={cache}")
    [message] = run.failures_of("stops.py")
    assert message.startswith("wrong result:") and "It was right at first" in message
    assert "addresses" not in message


@pytest.mark.parametrize("cache", ["warm", "rotate"])
def test_the_copies_have_guard_bands(bench, write, cache):
    for side, place in {"before": "-1", "beyond": "m * n"}.items():
        write(f"{side}.c", OVERRUNS_ONE_COPY.replace("PLACE", place))
    run = bench("--gpu-kernel=be*.c", "--gpu-shape=33", f"--gpu-cache={cache}")
    for side in ("before", "beyond"):
        [message] = run.failures_of(f"{side}.c")
        assert f"1 element {side} C was overwritten" in message


def test_a_cold_time_on_a_cpu_has_the_processor_time_of_the_call_alone(bench):
    run = bench("--gpu-kernel=cpu/loops,opencl/naive", "--gpu-shape=128", "--gpu-cache=cold")
    infos = [*run.infos("cpu/loops"), *run.infos("opencl/naive")]
    assert len(infos) >= 2
    assert all(0 < info["busy_cores"] < os.cpu_count() + 1 for info in infos)


def test_the_first_flush_of_a_cold_case_is_not_behind_a_hold():
    backend, events = host(), []
    flush, time = backend.flush_cache, backend.time
    backend.flush_cache = lambda: events.append("flush") or flush()
    backend.time = lambda *arguments, **named: events.append("time") or time(*arguments, **named)
    problem = Problem(named("matmul"), Shape(16, 16, 16), "float32", "float32")
    as_gpu = replace(backend.device, is_gpu=True)
    job = Job(Case(bundled("cpu/numpy")[0], as_gpu, problem, "cold"))
    bench = Bench(backend)
    bench.do("enter", job)
    bench.do("finish", job)
    assert events[0] == "flush" and "time" in events


def host():
    return Cpu(Cpu.discover()[0])


@pytest.mark.parametrize(("cache", "copies", "flushes"), [(1 << 14, 12, 0), (1 << 24, 256, 4)])
def test_twice_the_cache_goes_by_between_two_uses_of_a_copy(cache, copies, flushes):
    backend, events = host(), []
    backend.cache_bytes, backend.flush_cache = lambda: cache, lambda: events.append("flush")
    ring = Ring(
        Rig(backend, Problem(named("matmul"), Shape(16, 16, 16), "float32", "float32"), 0, False)
    )
    for _ in range(100):
        ring.make_ready(10)
        events += [ring.take() for _ in range(10)]
    assert len(ring.rigs) == copies and events.count("flush") == flushes
    latest = {}
    for now, event in enumerate(events):
        between = events[latest.get(event, 0) + 1 : now]
        if event != "flush" and event in latest:
            assert "flush" in between or len(set(between)) * 3 * 16 * 16 * 4 >= 2 * cache
        latest[event] = now


@pytest.mark.parametrize("calls", [2, 4, 32])
def test_half_of_a_batch_are_even_launches_and_half_odd(calls):
    launches_before = [*accumulate((1 + spacers for spacers in spacers_of(calls)), initial=0)][:-1]
    assert sum(count % 2 for count in launches_before) == calls // 2


def test_every_operation_rotates(bench):
    ops = bundled("cpu/numpy")[0].ops
    dtypes = "--gpu-dtype=float32,int8"
    run = bench(
        ROTATE, "--gpu-kernel=cpu/numpy", f"--gpu-op={','.join(ops)}", "--gpu-shape=8", dtypes
    )
    assert run.ret == 0
    assert {info["op"] for info in run.infos() if info["copies"] > 1} == {*ops}


def test_opencl_rotates(bench):
    options = ["--gpu-kernel=opencl/naive", "--gpu-dtype=int32", "--gpu-shape=20"]
    run = bench(ROTATE, "--gpu-device=opencl", *options)
    assert run.ret == 0 and run.infos("naive")[0]["copies"] > 1
    assert "Rotated operands: each call gets other copies" in run.out


@pytest.mark.parametrize("device", ["cuda", "opencl"])
def test_a_gpu_runs_from_its_cache_only_when_warm(nvidia, bench, device):
    options = [f"--gpu-kernel={device}/add_vectorized", "--gpu-op=add", "--gpu-shape=1024x2048"]
    warm, rotated = (
        bench(*options, "--gpu-dtype=float32", f"--gpu-cache={cache}")
        for cache in ("warm", "rotate")
    )
    assert warm.ret == rotated.ret == 0
    assert all(0 < info["limit_share"] <= 1 for info in rotated.infos())
    is_too_quick = any(info["limit_share"] > 1 for info in warm.infos())
    assert ("--gpu-cache=rotate" in warm.out) == is_too_quick
