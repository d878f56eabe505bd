"""Compiled CUDA code, and its cache on disk."""

import hashlib
import pickle
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..catalog.source import local_files
from ..files import cache_folder, write_whole


class Cubin(NamedTuple):
    image: bytes
    symbol: str  # The entry's mangled name.
    log: str
    compiler: str

    @property
    def spills(self) -> int:
        """The bytes of registers that the entry stores to local memory."""
        pattern = rf"properties for {re.escape(self.symbol)}\n.*?(\d+) bytes spill stores"
        return int(found[1]) if (found := re.search(pattern, self.log)) else 0


def remembered(
    build: Callable[[], Cubin], path: Path, options: Sequence[str], key: object
) -> Cubin:
    """The result of `build`, which runs only if the sources, the options or the key are new."""
    sources = [(file, file.read_bytes()) for file in local_files(path, options)]
    if any(_COMPUTED_INCLUDE.search(text) for _, text in sources):
        return build()
    digest = hashlib.sha256(repr((Cubin._fields, key, list(options), sources)).encode())
    cached = cache_folder() / f"{digest.hexdigest()}.pickle"
    with suppress(OSError, pickle.UnpicklingError, EOFError):
        return Cubin(*pickle.loads(cached.read_bytes()))
    cubin = build()
    with suppress(OSError):  # A read-only home costs time and nothing else.
        write_whole(cached, pickle.dumps(tuple(cubin)))
    return cubin


# Which file `#include NAME` reads is unknown to us, so a change to it would go unnoticed.
_COMPUTED_INCLUDE = re.compile(rb"#[ \t]*include[ \t]+\w")
