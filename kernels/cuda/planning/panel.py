"""What TMA fetches of an operand for one stage, as tiles/panel.cuh lays it out."""

from math import gcd
from typing import NamedTuple

from ..runtime.driver import tensor_map
from .problem import CACHE_LINE, Matrix, cdiv, round_up
from .schedule import Edge

BK = 64


class Panel(NamedTuple):
    matrix: Matrix
    planes: int
    rows: int  # Of a tile.
    sharers: int  # The blocks of a team that each fetch a share for all.
    edge: Edge
    streams: bool
    itemsize: int = 2

    @property
    def terms(self) -> int:
        return BK * 2 // self.itemsize

    @property
    def strip(self) -> int:
        """The rows of a strip, if the lines run across k."""
        return strip_width(self.rows, self.terms)

    @property
    def fetches_ahead(self) -> bool:
        """Whether L2 reads two cache lines at a time. Not if the second is another tile's: that
        may come for it only after it has left again."""
        is_own = self.matrix.k_major or self.rows * self.itemsize % (2 * CACHE_LINE) == 0
        return self.streams and is_own

    def map(self, address: int) -> bytes:
        matrix = self.matrix
        width, lines = (self.terms, self.rows) if matrix.k_major else (self.strip, self.terms)
        sizes = (matrix.inner, matrix.outer, self.planes * matrix.count)
        box = (width, lines // self.sharers - self.edge.spare)
        more = (matrix.stack_stride, self.fetches_ahead, self.itemsize)
        return tensor_map(address, sizes, matrix.outer_stride, box, *more)

    @property
    def straddling(self) -> float:
        return self.matrix.straddling(self.itemsize)

    @property
    def spread(self) -> float:
        """How many cache lines it touches for each 128 bytes."""
        strips = 1 if self.matrix.k_major else self.terms // self.strip
        return strips + self.straddling

    @property
    def fetched(self) -> int:
        """Of its rows."""
        return self.rows - self.edge.spare * self.sharers

    @property
    def lines(self) -> float:
        """Of the cache, for all its planes."""
        return self.planes * self.fetched * self.spread

    @property
    def outside(self) -> int:
        """The lines of the last tile that leave the matrix, if only in part."""
        start = min(round_up(self.matrix.rows, self.rows) - self.rows, self.edge.last)
        rows = start + self.fetched - self.matrix.rows
        return self.planes * (rows if self.matrix.k_major else self.terms * cdiv(rows, self.strip))


def strip_width(size: int, terms: int = BK) -> int:
    return gcd(size, terms)
