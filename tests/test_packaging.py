"""Installed outside the checkout, the plugin brings its kernels along."""

import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("route", ["sdist", "git"])
def test_an_installed_copy_runs_in_an_empty_folder(tmp_path, route):
    source, empty = tmp_path / "source", tmp_path / "empty"
    for name in ("pytest_gpumm", "kernels"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    shipped = {path.relative_to(source) for path in source.glob("*/**/*.*")}
    if route == "sdist":
        run(sys.executable, "-m", "build", cwd=source)  # It builds the wheel from the sdist.
        [package] = source.glob("dist/*.whl")
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for words in (["init"], ["add", "."], ["commit", "-m", "All"]):
            run("git", *identity, *words, cwd=source)
        package = f"git+{source.as_uri()}"

    # The dependencies are borrowed from here, without this checkout's editable hook.
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    python, [packages] = tmp_path / "venv/bin/python", tmp_path.glob("venv/lib/*/site-packages")
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-deps",
        package,
        cwd=tmp_path,
    )
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    shutil.rmtree(source)
    for path in shipped:
        assert (packages / ("pytest_gpumm" if path.parts[0] == "kernels" else "") / path).is_file()

    empty.mkdir()
    bench = [python, "-m", "pytest", "--gpu-bench", "--gpu-shape=20", "--gpu-dtype=float32"]
    assert "opencl/tiled" in run(*bench, "--gpu-report=page.html", cwd=empty)
    (empty / "test_mine.py").write_text("def test_mine(gpu_bench):\n    gpu_bench('cpu/loops')\n")
    assert "1 passed" in run(*bench, cwd=empty)
