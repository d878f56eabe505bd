"""ASV's suite: every bundled kernel, by device, type and shape. See docs/history.md.

It has a folder of its own because ASV imports every module beside it.
"""

from pytest_gpumm.history.tracking import track
from pytest_gpumm.model import OPS

globals().update(track(ops=OPS, bundled_in="kernels"))
