"""Lets code in the worker say what it is doing, so that its parent knows how long to wait."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple


class Phase(NamedTuple):
    doing: str
    is_call: bool = False  # A call gets the user's deadline; compiling and checking get a long one.


_phases = [Phase("preparing the case")]
_listeners: list[Callable[[Phase], None]] = []


def listen(listener: Callable[[Phase], None]) -> None:
    _listeners.append(listener)


@contextmanager
def phase(doing: str, is_call: bool = False) -> Iterator[None]:
    _phases.append(Phase(doing, is_call))
    _announce()
    try:
        yield
    finally:
        _phases.pop()
        _announce()


def _announce() -> None:
    for listener in _listeners:
        listener(_phases[-1])
