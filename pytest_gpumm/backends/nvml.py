"""Clocks and throttling of NVIDIA cards. Nothing here changes a setting."""

from functools import cache
from typing import Any

import pynvml

# The bits of nvmlClocksEventReasons that slow a busy GPU down.
_THROTTLING = {
    0x04: "power cap",
    0x08: "hardware slowdown",
    0x20: "temperature",
    0x40: "temperature",
    0x80: "power brake",
}


def conditions(uid: str) -> dict[str, Any]:
    if (card := _card(uid)) is None:
        return {}
    try:
        reasons = pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(card)
        return {
            "clock_mhz": pynvml.nvmlDeviceGetClockInfo(card, pynvml.NVML_CLOCK_SM),
            "memory_clock_mhz": pynvml.nvmlDeviceGetClockInfo(card, pynvml.NVML_CLOCK_MEM),
            "throttling": sorted({name for bit, name in _THROTTLING.items() if reasons & bit}),
        }
    except pynvml.NVMLError:
        return {}


def driver_version() -> str:
    try:
        pynvml.nvmlInit()
        return pynvml.nvmlSystemGetDriverVersion()
    except pynvml.NVMLError:
        return ""


@cache
def _card(uid: str) -> Any:
    """By UUID, because NVML's indices ignore CUDA_VISIBLE_DEVICES."""
    if not uid.startswith("GPU-"):
        return None
    try:
        pynvml.nvmlInit()
        return pynvml.nvmlDeviceGetHandleByUUID(uid)
    except pynvml.NVMLError:
        return None
