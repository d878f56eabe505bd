"""Which of the devices that were found a run uses."""

import os
from collections.abc import Mapping, Sequence

from ..errors import BadInput, unknown
from ..model import Device
from ..platforms import HOST, PLATFORMS

NO_GPU = "No GPU was found, so this runs on the CPU"

Found = Mapping[str, list[Device] | str]  # For each back end its devices, or why it has none.


def backend_of(name: str) -> str:
    backend, colon, index = name.partition(":")
    if backend not in PLATFORMS or (colon and not (index.isascii() and index.isdigit())):
        raise unknown("device", name, PLATFORMS)
    return backend


def all_devices(found: Found) -> list[Device]:
    return [device for devices in found.values() if isinstance(devices, list) for device in devices]


def choose_devices(names: Sequence[str], found: Found) -> list[Device]:
    if names:
        return list(dict.fromkeys(device for name in names for device in named(name, found)))
    devices = all_devices(found)
    if any(device.is_gpu for device in devices):
        return [device for device in devices if device.is_gpu or device.backend == HOST.name]
    return devices


def named(name: str, found: Found) -> list[Device]:
    backend = backend_of(name)
    devices = found[backend]
    if isinstance(devices, str):
        raise BadInput(f"the device {name} is missing: {devices}.{_offer(found)}")
    if name == backend:
        return [device for device in devices if device.is_gpu] or devices
    if chosen := [device for device in devices if f"{backend}:{device.index}" == name]:
        return chosen
    raise BadInput(f"the device {name} is missing. Did you mean {devices[-1]}?")


def no_gpu_note(devices: Sequence[Device], found: Found) -> str:
    if any(device.is_gpu for device in devices):
        return ""
    reasons = "; ".join(f"{name}: {why}" for name, why in found.items() if isinstance(why, str))
    return NO_GPU + (f" ({reasons})." if reasons else ".")


def _offer(found: Found) -> str:
    if found.keys() < PLATFORMS.keys():
        return " Without --gpu-device, a run takes what this machine has."
    return f" This machine has {', '.join(map(str, all_devices(found)))}."


def busy_note(devices: Sequence[Device]) -> str:
    """A BLAS whose threads wait for a core can be a hundred times slower, and steadily so. It has
    one for each core, so that begins before all cores are taken."""
    load, cores = os.getloadavg()[0], os.cpu_count() or 1
    if load <= cores / 2 or all(device.is_gpu for device in devices):
        return ""
    return (
        f"The CPU was busy, with a load of {load:.1f} on {cores} cores: distrust its times. "
        "With OMP_NUM_THREADS=1, NumPy's are steadier."
    )
