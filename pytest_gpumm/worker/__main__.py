"""The child: answers requests on its private socket until that closes."""

import fcntl
import os
import signal
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from typing import Any

from .. import deadline
from ..backends import backend_class
from ..errors import CannotRun, Crashed, Failure
from ..model import Job


class Server:
    def __init__(self, backend: str, sanitized: bool) -> None:
        self._backend, self._sanitized = backend, sanitized
        self._bench: Any = None

    def answer(self, job: Job | None) -> object:
        """Without a job, the devices."""
        try:
            backend = backend_class(self._backend)
            if job is None:
                return backend.discover()
            if self._bench is None:
                from ..measure.bench import Bench

                self._bench = Bench(backend(job.case.device), self._sanitized)
            return self._bench.measure(job)
        except (CannotRun, Failure) as error:
            return error.with_traceback(None)
        except Exception as error:
            if os.environ.get("GPUMM_DEBUG"):
                traceback.print_exc()
            cause = f"{type(error).__name__}: {error}"
            return Crashed(f"{cause}\n  That was between calls. GPUMM_DEBUG=1 shows where.")


def die_with_parent(lifeline: int) -> None:
    """The parent holds the other end of this pipe, which closes however the parent ends."""
    group = os.getpgrp()
    if hasattr(fcntl, "F_SETSIG"):  # Linux sends the signal itself, whatever we are stuck in.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -group)
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        os.read(lifeline, 1)
        os.killpg(group, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def main(backend: str, socket: str, lifeline: str, sanitizer: str) -> None:
    die_with_parent(int(lifeline))
    os.set_inheritable(int(socket), False)
    sys.dont_write_bytecode = True  # Leave no __pycache__ beside the user's kernels.
    channel = Connection(int(socket))
    deadline.listen(channel.send)
    sys.path[:] = channel.recv()
    server = Server(backend, sanitized=bool(sanitizer))
    while True:
        try:
            request = channel.recv()
        except EOFError:
            return
        channel.send(server.answer(request))


if __name__ == "__main__":
    main(*sys.argv[1:])
