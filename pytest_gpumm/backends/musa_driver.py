"""The MUSA driver through ctypes. Names and numbers are from MooreThreads/mt-codec-headers."""

import ctypes
from ctypes import c_char_p, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from functools import cache
from typing import Any

from ..compilers import mcc
from ..errors import CannotRun, CompileError, Crashed, LaunchError

# For each call, the type that it returns through its first parameter, then its other parameters.
_CALLS: dict[str, tuple[Any, ...]] = {
    "muInit": (None, c_uint),
    "muDriverGetVersion": (c_int,),
    "muGetErrorName": (None, c_int, c_void_p),
    "muGetErrorString": (None, c_int, c_void_p),
    "muDeviceGetCount": (c_int,),
    "muDeviceGet": (c_int, c_int),
    "muDeviceGetName": (None, c_char_p, c_int, c_int),
    "muDeviceGetAttribute": (c_int, c_int, c_int),
    "muDeviceTotalMem_v2": (c_size_t, c_int),
    "muDevicePrimaryCtxRetain": (c_void_p, c_int),
    "muCtxPushCurrent_v2": (None, c_void_p),
    "muCtxSynchronize": (None,),
    "muMemGetInfo_v2": (c_size_t, c_void_p),
    "muMemAlloc_v2": (c_uint64, c_size_t),
    "muMemFree_v2": (None, c_uint64),
    "muMemHostAlloc": (c_void_p, c_size_t, c_uint),
    "muMemHostGetDevicePointer_v2": (c_uint64, c_void_p, c_uint),
    "muMemcpyHtoD_v2": (None, c_uint64, c_void_p, c_size_t),
    "muMemcpyDtoH_v2": (None, c_void_p, c_uint64, c_size_t),
    "muMemcpyDtoDAsync_v2": (None, c_uint64, c_uint64, c_size_t, c_void_p),
    "muMemsetD8Async": (None, c_uint64, ctypes.c_ubyte, c_size_t, c_void_p),
    "muModuleLoadData": (c_void_p, c_char_p),
    "muModuleGetFunction": (c_void_p, c_void_p, c_char_p),
    "muLaunchKernel": (None, c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p),
    "muEventCreate": (c_void_p, c_uint),
    "muEventRecord": (None, c_void_p, c_void_p),
    "muEventSynchronize": (None, c_void_p),
    "muEventElapsedTime": (c_float, c_void_p, c_void_p),
}
_OPTIONAL_CALLS: dict[str, tuple[Any, ...]] = {
    "muDeviceGetUuid_v2": (ctypes.c_ubyte * 16, c_int),
    "muDeviceGetUuid": (ctypes.c_ubyte * 16, c_int),
    "muDeviceGetPCIBusId": (None, c_char_p, c_int, c_int),
    "muFuncGetAttribute": (c_int, c_int, c_void_p),
    "muFuncSetAttribute": (None, c_void_p, c_int, c_int),
}

# MUdevice_attribute
MAX_THREADS, MAX_BLOCK, MAX_GRID = 1, (2, 3, 4), (5, 6, 7)
MAX_SHARED, MAX_SHARED_ON_REQUEST = 8, 97
L2_BYTES, CAPABILITY = 38, (75, 76)
# MUfunction_attribute
KERNEL_MAX_THREADS, KERNEL_STATIC_SHARED, KERNEL_REGISTERS, KERNEL_MAX_DYNAMIC_SHARED = 0, 1, 4, 8

MAPPED_TO_DEVICE = 2
STREAM = None  # The default one.

_OUT_OF_MEMORY = 2
_REFUSALS = {1, 701}  # An invalid value; out of resources. A kernel that faulted gives others.


class Driver:
    def __init__(self) -> None:
        library = load_library("libmusa")
        if missing := [name for name in _CALLS if not hasattr(library, name)]:
            raise CannotRun(f"{library._name} lacks {', '.join(missing)}: update the MUSA driver")
        self._library = library
        self._calls = {}
        for name, (result, *parameters) in (_CALLS | _OPTIONAL_CALLS).items():
            if function := getattr(library, name, None):
                function.argtypes = [c_void_p, *parameters] if result else parameters
                self._calls[name] = function, result
        self.call("muInit", 0)

    def call(self, name: str, *arguments: Any) -> Any:
        """What the call returns through its first parameter, or a failure that names the error."""
        if name not in self._calls:
            raise CannotRun(f"{self._library._name} lacks {name}: update the MUSA driver")
        function, result = self._calls[name]
        if result:
            value = result()
            arguments = (ctypes.byref(value), *arguments)
        if status := function(*arguments):
            raise self._error(name, status)
        return getattr(value, "value", value) if result else None

    def ask(self, name: str, *arguments: Any) -> Any:
        """As `call`, but None where this driver does not tell."""
        try:
            return self.call(name, *arguments)
        except (CannotRun, Crashed):
            return None

    def _error(self, call: str, status: int) -> Exception:
        name, meaning = c_char_p(), c_char_p()
        self._library.muGetErrorName(status, ctypes.byref(name))
        self._library.muGetErrorString(status, ctypes.byref(meaning))
        text = f"{call} returned {name.value.decode() if name.value else f'error {status}'}"
        if meaning.value:
            text += f" ({meaning.value.decode(errors='replace')})"
        if status == _OUT_OF_MEMORY:
            return MemoryError(text)
        if call in ("muLaunchKernel", "muFuncSetAttribute") and status in _REFUSALS:
            return LaunchError(text)
        return CompileError(text) if call.startswith("muModule") else Crashed(text)


@cache
def driver() -> Driver:
    return Driver()


def load_library(stem: str) -> ctypes.CDLL:
    """From the toolkit, else from the loader's path, else CannotRun."""
    names = (f"{stem}.so", f"{stem}.so.1")
    folders = (mcc.home() / "lib", mcc.home() / "lib64")
    files = [str(folder / name) for folder in folders for name in names if (folder / name).exists()]
    faults = []
    for candidate in (*files, *names):
        try:
            return ctypes.CDLL(candidate)
        except OSError as error:
            if candidate in files or not str(error).startswith(f"{candidate}: cannot open"):
                faults.append(f"{candidate} does not load: {error}")
    absent = f"no {names[0]} under {mcc.home()} (MUSA_HOME) or on the loader's path"
    raise CannotRun(faults[0] if faults else absent)
