"""CUDA source to a cubin through NVRTC, cached on disk."""

import hashlib
import pickle
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cuda import pathfinder
from cupy.cuda import nvrtc

from ..catalog.source import local_files, read_source
from ..deadline import phase
from ..errors import CompileError
from ..files import cache_folder, write_whole


class Cubin(NamedTuple):
    image: bytes
    symbol: str  # The entry's mangled name.
    log: str

    @property
    def spills(self) -> int:
        """The bytes of registers that the entry stores to local memory."""
        pattern = rf"properties for {re.escape(self.symbol)}\n.*?(\d+) bytes spill stores"
        return int(found[1]) if (found := re.search(pattern, self.log)) else 0


def version() -> str:
    return "NVRTC {}.{}".format(*nvrtc.getVersion())


def compile_cubin(path: Path, entry: str, arch: str, options: Sequence[str] = ()) -> Cubin:
    """Compile for `arch`, such as "sm_90a". `entry` may be a template instance."""
    options = [f"-arch={arch}", "--ptxas-options=-v", f"-I{path.parent}", *options]
    sources = [(file, file.read_bytes()) for file in local_files(path, options)]
    key = hashlib.sha256(repr((version(), entry, options, sources)).encode()).hexdigest()
    cached = cache_folder() / f"{key}.cubin.pickle"
    if cached.is_file():
        return Cubin(*pickle.loads(cached.read_bytes()))
    with phase(f"compiling {path.name}"):
        cubin = _compile(path, entry, options)
    with suppress(OSError):  # A read-only home costs time and nothing else.
        write_whole(cached, pickle.dumps(tuple(cubin)))
    return cubin


def _compile(path: Path, entry: str, options: list[str]) -> Cubin:
    folders = (pathfinder.find_nvidia_header_directory(name) for name in ("cudart", "cccl"))
    includes = [f"-I{folder}" for folder in folders if folder]
    program = nvrtc.createProgram(read_source(path), str(path), (), ())
    try:
        nvrtc.addNameExpression(program, entry)
        nvrtc.compileProgram(program, [*options, *includes])
        symbol = nvrtc.getLoweredName(program, entry)
        image = bytes(nvrtc.getCUBIN(program)) + b"\0"  # CuPy takes the last byte for a terminator.
        return Cubin(image, symbol, nvrtc.getProgramLog(program))
    except nvrtc.NVRTCError as error:
        raise CompileError(nvrtc.getProgramLog(program).strip() or str(error)) from None
    finally:
        nvrtc.destroyProgram(program)
