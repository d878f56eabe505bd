"""One measurement at a time on each physical device, across processes and back ends."""

import hashlib
import tempfile
from pathlib import Path

from filelock import FileLock

from ..model import Device


def device_lock(device: Device) -> FileLock:
    name = hashlib.sha256(device.uid.encode()).hexdigest()[:16]
    return FileLock(Path(tempfile.gettempdir()) / f"pytest-gpumm-{name}.lock", mode=0o666)
