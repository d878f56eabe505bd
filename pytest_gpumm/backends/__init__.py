"""The back ends. Each is a module of this package, imported only in a worker that uses it."""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from ..errors import CannotRun

if TYPE_CHECKING:
    from .base import Backend


class Row(NamedTuple):
    backend: str  # The class in the module of this row's name.
    vendor: str  # The bundled kernel that its matrix products are compared with.
    install: str = ""
    sanitizer: str = ""


BACKENDS = {
    "cuda": Row(
        "Cuda",
        "cuda/cublas",
        "install pytest-gpumm's extra cuda13, or cuda12 for an older driver",
        "compute-sanitizer",
    ),
    "opencl": Row(
        "OpenCL",
        "opencl/clblast",
        "install pytest-gpumm's extra opencl, or pocl for OpenCL on the CPU",
        "oclgrind",
    ),
    "musa": Row("Musa", "musa/mublas"),
    "cpu": Row("Cpu", "cpu/numpy"),
}


def backend_class(name: str) -> "type[Backend]":
    row = BACKENDS[name]
    try:
        return getattr(import_module(f".{name}", __name__), row.backend)
    except ImportError as error:
        cause = " ".join(str(error).split())[:200]
        raise CannotRun(f"{cause}: {row.install}") from None
