"""Walking over matrices in pieces, so that float64 copies of them stay small."""

from collections.abc import Iterator

BLOCK_ELEMENTS = 1 << 25


def blocks(count: int, width: int) -> Iterator[slice]:
    """Slices over `count` rows of `width` elements each."""
    step = max(1, BLOCK_ELEMENTS // width)
    for start in range(0, count, step):
        yield slice(start, min(start + step, count))
