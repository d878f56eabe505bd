"""Lets code in the worker say what it is doing, so that its parent knows how long to wait."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple


class Phase(NamedTuple):
    """Calls of a kernel get the user's deadline each. Compiling and our own work get a long one."""

    doing: str
    calls: int = 0


_phases = [Phase("preparing the case")]
_listeners: list[Callable[[Phase], None]] = []


def listen(listener: Callable[[Phase], None]) -> None:
    _listeners.append(listener)


@contextmanager
def phase(doing: str, calls: int = 0) -> Iterator[None]:
    _phases.append(Phase(doing, calls))
    _announce()
    try:
        yield
    finally:
        _phases.pop()
        _announce()


def _announce() -> None:
    for listener in _listeners:
        listener(_phases[-1])
