"""A plan is one way to run a problem. Each launcher lists its plans; the quickest is taken."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cupy

from pytest_gpumm.backends.base import Replay

from ..passes.groups import LIST_TILES, TileList
from ..passes.slices import Slices
from ..runtime.driver import Entry, Gpu, Launch, current_device, current_gpu
from ..runtime.workspace import with_workspace
from .costs import FITTED, Costs
from .problem import Outline, Problem, cdiv, outline, sizes
from .schedule import Edge, Grid, Order, banded, work

Product = Callable[[cupy.ndarray, cupy.ndarray, cupy.ndarray], Replay | None]

# The costs are fitted in graphs, with other work between two calls. On a stream, and the more so
# back to back, each later launch of a call takes about this much longer.
STREAM_GAP = 1.4  # Microseconds.


class Launches(ABC):
    """Kernels that follow each other on the current stream, and the bytes that they need."""

    @cached_property
    @abstractmethod
    def workspace(self) -> int: ...

    @abstractmethod
    def launches(self, addresses: tuple[int, ...], workspace: int) -> list[Launch]: ...

    @cached_property
    @abstractmethod
    def entry(self) -> Entry:
        """Its own kernel."""

    @property
    def entries(self) -> list[Entry]:
        """All the kernels that it launches."""
        return [self.entry]

    @property
    @abstractmethod
    def name(self) -> str:
        """Tells it from the other plans for its problem."""

    @abstractmethod
    def estimate(self, costs: Costs) -> float:
        """Microseconds, for operands that come from memory.

        Only arithmetic may touch the costs, since fitting passes arrays of them.
        """

    @property
    def microseconds(self) -> float:
        return self.estimate(FITTED) + STREAM_GAP * (len(self.entries) - 1)

    def __call__(self, *arrays: cupy.ndarray) -> Replay:
        addresses = tuple([array.data.ptr for array in arrays])
        self._queue(Launch.__call__, addresses, cupy.cuda.get_current_stream().ptr)
        return Replay(self._queue, Launch.again, addresses)

    def _queue(
        self, make: Callable[[Launch, int], None], addresses: tuple[int, ...], stream: int
    ) -> None:
        def queue(workspace: int) -> None:
            for launch in _launches(self, addresses, workspace):
                make(launch, stream)

        with_workspace(self.workspace, stream, queue)


@dataclass(frozen=True, eq=False)
class Plan(Launches):
    gpu: Gpu
    problem: Problem
    slices: Slices

    @property
    def entries(self) -> list[Entry]:
        around = {self.slices.entry: self.slices.count > 1, LIST_TILES: self.problem.groups}
        return [self.entry, *filter(around.get, around)]

    @property
    @abstractmethod
    def piece(self) -> tuple[int, int, int]:
        """The rows and columns of C that the scheduler hands out at once, and the parts of k."""

    @property
    def cluster(self) -> int:
        """The blocks that work on a piece."""
        return 1

    @cached_property
    def grid(self) -> Grid:
        return Grid.of(self.gpu, self.problem, self.piece[:2], self.cluster, self.slices.count)

    @cached_property
    def order(self) -> Order:
        return banded(self.grid)

    @cached_property
    def edges(self) -> tuple[Edge, Edge]:
        """Of A and of B."""
        return Edge(), Edge()

    @property
    def tile_list(self) -> TileList:
        return TileList.of(self.problem, *self.piece[:2])

    @property
    def name(self) -> str:
        words = (
            self.entry.source.stem,
            *self.choices,
            f"{self.slices.count} slices" * (self.slices.count > 1),
            "swapped" * self.problem.transposed,
        )
        return " ".join(filter(None, words))

    @property
    @abstractmethod
    def choices(self) -> tuple[str, ...]:
        """The words of its name that are its kernel's own."""

    @cached_property
    def workspace(self) -> int:
        return self.schedule_bytes + self.scratch_bytes

    @property
    def schedule_bytes(self) -> int:
        """For the slices, or else for the list of tiles."""
        return self.tile_list.nbytes if self.problem.groups else self.slices.workspace

    @property
    def scratch_bytes(self) -> int:
        """The workspace that it needs besides that."""
        return 0

    @abstractmethod
    def product(self, a: int, b: int, output: bytes, work: bytes, scratch: int) -> list[Launch]:
        """The launches that take the operands at these addresses to `output`."""

    def launches(self, addresses: tuple[int, ...], workspace: int) -> list[Launch]:
        """For A, B, the epilogue's operands or the groups' ends, and C."""
        (a, b, *more, out), problem, slices = addresses, self.problem, self.slices
        c = problem.output(out, more)
        operands = (b, a) if problem.transposed else (a, b)
        scratch = workspace + self.schedule_bytes
        before = [self.tile_list.launch(workspace, *more)] if problem.groups else []
        product = self.product(
            *operands, slices.output(c, workspace), self._work(workspace), scratch
        )
        return before + product + slices.launches(c, workspace)

    def _work(self, listed: int) -> bytes:
        problem, slices = self.problem, self.slices
        steps = (cdiv(problem.k, slices.bk), cdiv(slices.steps, self.piece[2]))
        rest = (steps, slices.count, listed)
        return work(problem, self.grid, self.order, self.edges, *rest)


Planner = Callable[[Gpu, Problem], Iterable[Launches]]


def ranked(planner: Planner, gpu: Gpu, problem: Problem) -> list[Launches]:
    """The plans whose workspace is allowed, with the quickest first."""
    limit = problem.workspace_limit
    allowed = (plan for plan in planner(gpu, problem) if plan.workspace <= limit)
    return sorted(allowed, key=lambda plan: plan.microseconds)


def choose(planner: Planner, gpu: Gpu, problem: Problem) -> Launches:
    if not (plans := ranked(planner, gpu, problem)):
        name = planner.__module__.rpartition(".")[2]
        raise TypeError(f"cuda/{name} does not serve {problem.dtype} on sm_{gpu.capability}")
    return plans[0]


def multiply(
    planner: Planner, a: cupy.ndarray, b: cupy.ndarray, out: cupy.ndarray
) -> Replay | None:
    """Queue out = a·b on the current stream."""
    return _chosen(planner, current_device(), outline(a), outline(b), outline(out))(a, b, out)


def spell(template: str, *arguments: object) -> str:
    """A template instance in C++."""
    words = (str(word).lower() if isinstance(word, bool) else str(word) for word in arguments)
    return f"{template}<{', '.join(words)}>"


@lru_cache(maxsize=4096)
def _chosen(planner: Planner, device: int, a: Outline, b: Outline, out: Outline) -> Product:
    if 0 in sizes(a, b, out):
        return _clear
    return choose(planner, current_gpu(), Problem.of(a, b, out))


def _clear(a: cupy.ndarray, b: cupy.ndarray, out: cupy.ndarray) -> None:
    """A sum of no terms is zero."""
    if out.size:
        out.view(f"u{out.itemsize}").fill(0)


@lru_cache(maxsize=4096)
def _launches(plan: Launches, addresses: tuple[int, ...], workspace: int) -> list[Launch]:
    """A program meets the same addresses again and again, and packing costs more than a launch."""
    return plan.launches(addresses, workspace)
