"""Builds folders that MUSA_HOME can point to, on machines that have no Moore Threads card."""

import shlex
import subprocess
import sys
from pathlib import Path

from pytest_gpumm.compilers import nvcc

HOST, NVIDIA = Path(__file__).parent / "host", Path(__file__).parent / "nvidia"


def build_on_host(home):
    """Kernels run on the CPU, thread by thread."""
    lib = home / "lib"
    sources = (HOST / "libmusa.cpp", HOST / "device.cpp")
    _library("c++", lib / "libmusa.so", *sources, "-std=c++17", "-pthread", "-ldl")
    _library("c++", lib / "libmublas.so", HOST / "libmublas.cpp", f"-L{lib}", "-lmusa")
    (lib / "libmusart.so").symlink_to("libmusa.so")
    _mcc(home, HOST / "mcc.py", lib)
    return home


def build_on_nvidia(home, cublas):
    """Every call goes to NVIDIA's driver, to nvcc, or to the cuBLAS at this path."""
    assert nvcc.find(), "the stand-in for mcc needs nvcc"
    lib = home / "lib"
    _library("cc", lib / "libmusa.so", NVIDIA / "libmusa.c", "-ldl")
    _library("cc", lib / "libmublas.so", NVIDIA / "libmublas.c", f'-DLIBRARY="{cublas}"', "-ldl")
    _mcc(home, NVIDIA / "mcc.py", nvcc.find())
    return home


def _library(compiler, output, *arguments):
    output.parent.mkdir(exist_ok=True)
    flags = ["-shared", "-fPIC", f"-Wl,-soname,{output.name}", "-Wl,-rpath,$ORIGIN"]
    subprocess.run([compiler, *flags, *arguments, "-o", output], check=True)


def _mcc(home, script, argument):
    mcc = home / "bin/mcc"
    mcc.parent.mkdir()
    command = shlex.join([sys.executable, "-S", str(script), str(argument)])
    mcc.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    mcc.chmod(0o755)
