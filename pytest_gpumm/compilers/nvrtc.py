"""CUDA source to a cubin through NVRTC."""

from collections.abc import Sequence
from pathlib import Path

from cuda import pathfinder
from cupy.cuda import nvrtc

from ..catalog.source import read_source
from ..deadline import phase
from ..errors import CompileError
from .cubin import Cubin, remembered


def version() -> str:
    return "NVRTC {}.{}".format(*nvrtc.getVersion())


def compile_cubin(path: Path, entry: str, arch: str, options: Sequence[str] = ()) -> Cubin:
    """Compile for `arch`, such as "sm_90a". `entry` may be a template instance."""
    options = [f"-arch={arch}", "--ptxas-options=-v", f"-I{path.parent}", *options]
    return remembered(lambda: _compile(path, entry, options), path, options, (version(), entry))


def _compile(path: Path, entry: str, options: list[str]) -> Cubin:
    folders = (pathfinder.find_nvidia_header_directory(name) for name in ("cudart", "cccl"))
    includes = [f"-I{folder}" for folder in folders if folder]
    program = nvrtc.createProgram(read_source(path), str(path), (), ())
    try:
        nvrtc.addNameExpression(program, entry)
        with phase(f"compiling {path.name}"):
            nvrtc.compileProgram(program, [*options, *includes])
        symbol = nvrtc.getLoweredName(program, entry)
        image = bytes(nvrtc.getCUBIN(program)) + b"\0"  # CuPy takes the last byte for a terminator.
        return Cubin(image, symbol, nvrtc.getProgramLog(program), version())
    except nvrtc.NVRTCError as error:
        raise CompileError(nvrtc.getProgramLog(program).strip() or str(error)) from None
    finally:
        nvrtc.destroyProgram(program)
