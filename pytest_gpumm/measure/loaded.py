"""A kernel that is ready to be called on its operands."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..backends.base import Call


def _nothing(*_: Any) -> None:
    pass


@dataclass(frozen=True)
class Loaded:
    bind: Callable[[float, float], Call]  # Takes alpha and beta. The call queues one product.
    collect: Callable[[Any], None] = _nothing  # Moves what a call returned into C, off the clock.
    enter: Callable[[], None] = _nothing  # Comes before calls, if another kernel may have run.
    facts: Callable[[], dict[str, Any]] = dict
