"""--gpu-against in repositories that are laid out as teams lay them out.

The kernels sleep, so that their times hold on a busy machine.
"""

import json
import shlex
import sys

import pytest
from team_project import Project

SLEEPS = "import time\n\ndef matmul(a, b):\n    time.sleep({})\n    return a @ b\n"
FAST, SLOW = SLEEPS.format(0.002), SLEEPS.format(0.02)
CALLS_LIB = "from lib import gemm\n\ndef matmul(a, b):\n    return gemm.matmul(a, b)\n"
PACKAGE = {"lib/__init__.py": "", "lib/gemm.py": FAST, "bench/k.py": CALLS_LIB}
ON_PATH = {"pytest.ini": "[pytest]\npythonpath = .\n"}
IN_C = """
#include <unistd.h>
void gemm(const float *a, const float *b, float *c, int m, int n, int k) {
    usleep(PAUSE);
    for (int at = 0; at < m * n; at++) {
        c[at] = 0;
        for (int l = 0; l < k; l++) c[at] += a[at / n * k + l] * b[l * n + at % n];
    }
}
"""
QUICK, LONG = "#define PAUSE 2000\n", "#define PAUSE 20000\n"
BUILD = "mkdir -p build && cc -shared -fPIC k.c -o build/libk.so"
LOADS = """import ctypes
library = ctypes.CDLL({})

def matmul(a, b, out):
    library.gemm(*(ctypes.c_void_p(x.ctypes.data) for x in (a, b, out)), *out.shape, a.shape[1])
"""


def test_a_module_of_a_package_is_the_refs_and_counts_as_source(project):
    project.commit(PACKAGE | ON_PATH)
    assert project.against("bench/k.py").infos("k.py")[0]["verdict"] == "same"
    project.write({"lib/gemm.py": SLOW})
    message = project.failure("bench/k.py")
    assert message.startswith("slower:") and "Also changed: source" in message
    run = project.bench("--gpu-kernel=bench/k.py", "--gpu-asv")
    assert run.ret == 4 and "uncommitted changes to lib/gemm.py" in run.out


def test_a_kernel_inside_a_package_imports_from_its_parent(project):
    inner = CALLS_LIB.replace("from lib", "from ..") + "assert __name__ == 'lib.ops.k'\n"
    files = {"lib/__init__.py": "", "lib/gemm.py": FAST, "lib/ops/k.py": inner}
    project.commit({f"src/{name}": text for name, text in files.items()})
    project.write({"src/lib/gemm.py": SLOW})
    assert project.failure("src/lib/ops/k.py").startswith("slower:")


def test_an_editable_install_leads_to_the_refs_tree(project, outside):
    project.install(outside, {"python_code/gemm.py": FAST, "bench/k.py": CALLS_LIB}, "--editable")
    project.write({"python_code/gemm.py": SLOW})
    assert project.failure("bench/k.py").startswith("slower:")


def test_a_copy_in_site_packages_is_not_taken_for_the_ref(project, outside):
    project.install(outside, {"python_code/gemm.py": FAST, "bench/k.py": CALLS_LIB})
    message = project.failure("bench/k.py")
    assert message.startswith("not compared:") and "pip install -e" in message


def test_what_a_kernel_registers_is_not_shared_with_its_old_self(project, outside):
    (outside / "registry.py").write_text("operators = {}\n")
    registers = "import registry\nregistry.operators['mm'] = matmul\n"
    registers += "def matmul(a, b):\n    return registry.operators['mm'](a, b)\n"
    project.commit({"k.py": FAST + registers})
    project.write({"k.py": SLOW + registers})
    assert project.failure("k.py").startswith("slower:")


def test_the_ref_runs_in_its_own_working_directory(project):
    project.commit({"pause": "0.002", "k.py": SLEEPS.format("float(open('pause').read())")})
    project.write({"pause": "0.02"})
    assert project.failure("k.py").startswith("slower:")


def test_a_ref_that_reads_the_working_tree_is_not_compared(project):
    reads = f"float(open({str(project.path / 'pause')!r}).read())"
    project.commit({"pause": "0.002", "k.py": SLEEPS.format(reads)})
    assert project.against("k.py").ret == 0
    project.write({"pause": "0.02"})
    assert project.failure("k.py").startswith("not compared: at HEAD it used the working tree's pa")
    run = project.against("k.py", "--gpu-allow-uncompared")
    assert run.ret == 0 and "the working tree's pause" in run.out


@pytest.mark.parametrize("flags", ["'-I$PROJECT/inc'", "-isystem '{}/inc'"])
def test_paths_in_flags_lead_to_the_refs_tree(project, monkeypatch, flags):
    monkeypatch.setenv("PROJECT", str(project.path))
    source = f"// gpumm: flags = {flags.format(project.path)}\n#include <pause.h>\n{IN_C}"
    project.commit({"inc/pause.h": QUICK, "k.c": source})
    project.write({"inc/pause.h": LONG})
    assert project.failure("k.c").startswith("slower:")


def test_ignored_headers_are_shared_and_listed(project):
    project.write({"build/pause.h": QUICK})
    project.commit({"k.c": f"// gpumm: flags = -include build/pause.h\n{IN_C}"})
    run = project.against("k.c")
    assert run.ret == 0 and run.infos("k.c")[0]["shared_files"] == ["build/pause.h"]


def test_a_submodule_is_taken_at_the_refs_commit(project, tmp_path):
    library = Project(tmp_path / "library")
    library.commit({"pause.h": QUICK})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.path), "sub")
    project.commit({"k.c": f'#include "sub/pause.h"\n{IN_C}'})
    project.write({"sub/pause.h": LONG})
    assert project.failure("k.c").startswith("slower:")


def test_a_library_must_be_built_on_both_sides(project):
    project.commit({"k.c": QUICK + IN_C, "k.py": LOADS.format("'build/libk.so'")})
    project.shell(BUILD)
    message = project.failure("k.py")
    assert message.startswith("not compared: HEAD lacks build/libk.so") and "--gpu-build" in message
    project.write({"k.c": LONG + IN_C})
    assert project.failure("k.py", f"--gpu-build={BUILD}").startswith("slower:")
    run = project.bench("--gpu-kernel=k.py", "--gpu-asv")
    assert run.ret == 4 and "uncommitted changes to k.c" in run.out


@pytest.mark.parametrize("kernel", ["build/libk.so:gemm", "build/k.c"])
def test_a_built_kernel_is_recorded_only_while_its_sources_are_committed(project, kernel):
    project.commit({"k.c": QUICK + IN_C})
    project.shell(BUILD)
    is_library = ".so" in kernel
    option = "--gpu-set=args = a, b, c, m, n, k" if is_library else "--gpu-build=cp k.c build"
    options = (f"--gpu-kernel={kernel}", option, "--gpu-asv")
    assert project.bench(*options).ret == 0
    [sheet] = project.path.glob(".asv/results/*/*-gpumm.json")
    abouts = json.loads(sheet.read_text())["about"].values()
    added = {name: is_added for name, *_, is_added in abouts}
    assert added == {kernel: False, "cpu/numpy": True}
    project.write({"k.c": LONG + IN_C})
    run = project.bench(*options)
    assert run.ret == 4 and "uncommitted changes to k.c" in run.out


def test_a_library_outside_the_tree_is_not_recorded_if_built_after_a_change(project, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (project.path / "build").symlink_to(tmp_path / "elsewhere")
    project.commit({"k.c": QUICK + IN_C, "k.py": LOADS.format("'build/libk.so'")})
    project.shell(BUILD)
    project.write({"k.c": LONG + IN_C})
    assert project.bench("--gpu-kernel=k.py", "--gpu-asv").ret == 0
    project.shell(BUILD)
    for kernel in ("k.py", "build/libk.so:gemm"):
        names = ["--gpu-set=args = a, b, c, m, n, k"] * (".so" in kernel)
        run = project.bench(f"--gpu-kernel={kernel}", *names, "--gpu-asv")
        assert run.ret == 4 and "libk.so was written after uncommitted changes to k.c" in run.out


def test_history_is_red_for_a_run_in_which_a_kernel_ran_nowhere(project):
    project.commit({"k.py": FAST, "odd.py": "# gpumm: requires = m % 1001 == 0\n" + FAST})
    for kernels, code, colour in [("k.py,odd.py", 5, "red"), ("k.py", 0, "green")]:
        assert project.bench(f"--gpu-kernel={kernels}", "--gpu-asv").ret == code
        project.run("pytest_gpumm.history", "--site=.asv/site")
        page = (project.path / ".asv/site/index.html").read_text()
        assert f"The last run was {colour}" in page and "odd.py ran nowhere" in page
        project.commit()


def test_a_ref_that_falls_back_for_want_of_a_library_is_not_compared(project):
    loads = LOADS.format("'build/libk.so'").replace("\n", "\n    ")
    optional = f"import os\n{SLOW}if os.path.exists('build'):\n    {loads}"
    project.commit({"k.c": QUICK + IN_C, "k.py": optional})
    project.shell(BUILD)
    assert project.failure("k.py").startswith("not compared: HEAD lacks build/libk.so")


def test_a_failed_build_names_its_side_and_shows_its_output(project):
    project.commit({"k.py": FAST, "old": ""})
    (project.path / "old").rename(project.path / "new")
    for file, side in (("new", "at HEAD"), ("old", "in the working tree")):
        run = project.against("k.py", f"--gpu-build=cat {file}")
        assert run.ret == 4 and f"failed {side}" in run.out and f"cat: {file}:" in run.out


def test_the_build_comes_before_conftest_and_runs_once_under_xdist(project, tmp_path):
    command = f"mkdir -p build; touch build/made.py; echo >> {tmp_path / 'count'}"
    ini = f"[pytest]\npythonpath = build\ngpu_build = {command}\n"
    project.commit({"k.py": FAST, "conftest.py": "import made\n", "pytest.ini": ini})
    run = project.against("k.py", "-n", "2")
    assert run.ret == 0 and run.infos("k.py")[0]["verdict"] == "same"
    assert (tmp_path / "count").read_text() == "\n\n"


def test_a_renamed_kernel_is_gated_under_its_old_name(project):
    project.commit({"old.py": FAST})
    (project.path / "old.py").unlink()
    project.write({"new.py": SLOW})
    assert project.failure("new.py").startswith("slower:")


def test_only_a_change_can_mend_a_kernel_that_fails_at_the_ref(project):
    in_git = "import os\nassert os.path.exists('.git/config')\n"
    project.commit({"mended.py": "def matmul(a, b):\n    return a @", "same.py": in_git + FAST})
    project.write({"mended.py": FAST})
    assert "none of the files that it uses has changed" in project.failure("mended.py,same.py")


def test_a_package_that_moved_is_found_where_the_ref_had_it(project):
    project.commit(PACKAGE | {"lib/__init__.py": "'A library of kernels.'\n"} | ON_PATH)
    (project.path / "src").mkdir()
    project.git("mv", "lib", "src/lib")
    project.write({"pytest.ini": "[pytest]\npythonpath = src\n", "src/lib/gemm.py": SLOW})
    assert project.failure("bench/k.py").startswith("slower:")


def test_a_function_is_compared_with_the_one_that_the_refs_test_passes(project):
    test = "from lib import gemm\n\ndef test_k(gpu_bench):\n    pause = {}\n"
    test += "    gpu_bench(lambda a, b: (gemm.time.sleep(pause), gemm.matmul(a, b))[1])\n"
    project.commit(PACKAGE | ON_PATH | {"test_k.py": test.format(0)})
    assert project.against("").infos()[0]["verdict"] == "same"
    for change in ({"test_k.py": test.format(0.02)}, {"lib/gemm.py": SLOW}):
        project.git("checkout", ".")
        project.write(change)
        assert project.failure("").startswith("slower:")


def test_a_case_that_the_ref_has_may_not_vanish(project):
    tests = "import pytest\n\ndef test_a(gpu_bench):\n    gpu_bench('a.py')\n"
    second = "def test_b(gpu_bench):\n    {}\n    gpu_bench('b.py')\n"
    project.commit({"a.py": FAST, "b.py": FAST, "test_k.py": tests + second.format("pass")})
    project.write({"test_k.py": tests + second.format("pytest.importorskip('absent')")})
    assert project.failure("").startswith("not compared:")
    project.write({"test_k.py": tests})
    run = project.against("")
    assert run.ret == 0 and "test_b" in run.out
    project.write({"a.py": "# gpumm: requires = m == 17\n" + FAST})
    assert project.failure("a.py", "--gpu-shape=17").startswith("not compared:")


def test_asv_run_builds_each_commit_and_imports_its_package(project):
    tracks = "from pytest_gpumm.history.tracking import track\n"
    tracks += "globals().update(track('bench/k.py', shapes=['16']))\n"
    ini = f"[pytest]\npythonpath = src\ngpu_build = {BUILD}\n"
    code = {"src/lib/__init__.py": "", "src/lib/gemm.py": LOADS.format("'build/libk.so'")}
    kernel = "from lib.gemm import matmul\n"
    files = {"benchmarks/__init__.py": tracks, "pytest.ini": ini, "bench/k.py": kernel}
    quick = project.commit(files | code | {"k.c": QUICK + IN_C})
    slow = project.commit({"k.c": LONG + IN_C})
    assert project.bench("--gpu-kernel=bench/k.py", "--gpu-asv").ret == 0
    project.run("asv", "run", "--show-stderr", "-m", "cpu", "HEAD~2..HEAD")
    seconds = {}
    for file in project.path.glob(".asv/results/*/*-*.json"):
        stored = json.loads(file.read_text())
        [row] = [row for name, row in stored["results"].items() if "bench" in name]
        seconds[stored["commit_hash"]] = row[0][0]
    assert seconds[quick] < 0.01 < 0.02 < seconds[slow]


def test_a_case_that_runs_on_neither_side_only_skips(project):
    declines = "from pytest_gpumm.errors import CannotRun\n\ndef prepare(m, n, k, dtype):\n"
    declines += "    if m in {}:\n        raise CannotRun('not this size')\n"
    project.commit({"k.py": declines.format([17]) + FAST})
    project.write({"k.py": declines.format([17, 18]) + FAST})
    run = project.against("k.py", "--gpu-shape=17,18")
    assert run.outcomes_of("k.py") == ["passed", "skipped", "failed"]


def test_each_side_gets_the_variables_that_its_own_conftest_and_test_set(project):
    kernel = "import os\n" + SLEEPS.format("float(os.environ.get('PAUSE', 0.002))")
    test = "def test_{}(gpu_bench, monkeypatch):\n    {}\n    gpu_bench('k.py')\n"
    same = test.format("same", "monkeypatch.setenv('PAUSE', '0.03')")
    project.commit({"k.py": kernel, "test_k.py": same + test.format("changed", "pass")})
    project.write(
        {"test_k.py": same + test.format("changed", "monkeypatch.setenv('PAUSE', '.01')")}
    )
    run = project.against("")
    assert list(run.outcomes.values()) == ["passed", "failed"]
    assert [entry["stats"]["min"] < 0.03 for entry in run.entries] == [False, True]
    project.write({"conftest.py": "import os\nos.environ.setdefault('PAUSE', '0.02')\n"})
    assert project.failure("k.py").startswith("slower:")


def test_a_library_that_both_sides_build_in_one_place_is_not_compared(project, outside):
    library = outside.parent / "libk.so"
    build = f"--gpu-build=cc -shared -fPIC k.c -o {library}"
    project.commit({"k.c": QUICK + IN_C, "k.py": LOADS.format(repr(str(library))), "notes": ""})
    project.write({"notes": "Nothing that is compiled has changed."})
    assert project.against("k.py", build).ret == 0
    project.write({"k.c": LONG + IN_C})
    for options in ([build], []):
        message = project.failure("k.py", *options)
        assert message.startswith(f"not compared: both sides used {library}")


def test_a_cache_that_one_side_fills_for_the_other_is_not_compared(project, outside):
    tuned = f"import pathlib\ncache = pathlib.Path({str(outside.parent / 'tuned')!r})\n"
    tuned += "if not cache.exists():\n    cache.write_text('{}')\n"
    kernel = SLEEPS.format("float(cache.read_text())")
    project.commit({"k.py": tuned.format(0.002) + kernel})
    project.write({"k.py": tuned.format(0.02) + kernel})
    assert project.failure("k.py").startswith("not compared: both sides used")


def test_bytecode_that_python_keeps_elsewhere_is_no_shared_cache(project, outside, monkeypatch):
    (module := outside.parent / "common.py").write_text("")
    kernel = f"import sys\nsys.path.append({str(module.parent)!r})\nimport common\n"
    project.commit({"k.py": kernel + FAST})
    project.write({"k.py": kernel + SLOW})
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(outside.parent / "bytecode"))
    build = f"--gpu-build={shlex.join([sys.executable, '-m', 'py_compile', str(module)])}"
    assert project.failure("k.py", build).startswith("slower:")


def test_compiled_code_that_names_a_changed_file_of_the_working_tree_is_not_compared(project):
    reads = f'int n = 0; FILE *f = fopen("{project.path}/pause", "r"); fscanf(f, "%d", &n);'
    source = f"#include <stdio.h>\n#define PAUSE ({{ {reads} fclose(f); n; }})\n{IN_C}"
    project.commit({"pause": "2000", "k.c": source})
    assert project.against("k.c").ret == 0
    project.write({"pause": "20000"})
    assert project.failure("k.c").startswith("not compared: at HEAD it used the working tree's pa")
