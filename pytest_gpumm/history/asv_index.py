"""An ASV plugin that keeps every stored series on the site.

`asv run` rewrites benchmarks.json with only what it discovered, and `asv publish` leaves out
whatever that file does not list: other devices' kernels, and shapes that pytest recorded.
"""

from pathlib import Path

from asv.benchmarks import Benchmarks
from asv.util import UserError

from ..errors import BadInput
from . import store


def setup() -> None:
    Benchmarks.save = _save


def _save(benchmarks: Benchmarks) -> None:
    results = Path(benchmarks._conf.results_dir)
    try:
        with store.locked(results):
            store.write_index(results, benchmarks._all_benchmarks)
    except BadInput as error:
        raise UserError(str(error)) from None
