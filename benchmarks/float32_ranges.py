"""Does `cuda/auto` keep its speed in float32 when the values are not normally distributed?

    python benchmarks/float32_ranges.py

It needs an sm_90 GPU. It exits with 1 if a ratio to `cuda/cublaslt` is below its least.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial

import cupy
import numpy as np
from card import first_gpu
from pytest_gpumm.kernels.cuda import auto
from pytest_gpumm.kernels.cuda.vendor.rotation import Rotation

SIDE, ROUNDS = 2048, 5


def inputs() -> Iterator[tuple[str, np.ndarray, np.ndarray, float]]:
    """A name, A, B and the least ratio."""
    a, b = np.random.default_rng(0).standard_normal((2, SIDE, SIDE), np.float32)
    yield "normal", a, b, 2.5
    yield "normal × 1e-18", a * 1e-18, b * 1e-18, 2.5
    yield "softmax(8·normal) in A", np.exp(8 * a) / np.exp(8 * a).sum(1, keepdims=True), b, 1.3
    yield "exp(4·normal)", np.exp(4 * a), np.exp(4 * b), 1.3


def matrix(address: int) -> cupy.ndarray:
    memory = cupy.cuda.UnownedMemory(address, 4 * SIDE**2, owner=None)
    return cupy.ndarray((SIDE, SIDE), np.float32, cupy.cuda.MemoryPointer(memory, 0))


def call(matmul: Callable[..., None], addresses: tuple[int, ...]) -> None:
    a, b, out = map(matrix, addresses)
    matmul(a, b.T, out)


def main() -> int:
    print(first_gpu().model)
    from pytest_gpumm.kernels.cuda import cublaslt  # It cannot be imported without its library.

    rotation = Rotation([(np.dtype(np.float32), 4 * SIDE**2)] * 3)
    calls = [partial(call, kernel.matmul) for kernel in (auto, cublaslt)]
    for first in calls:  # They compile and choose.
        first(rotation.addresses[0])
    graphs, misses = [rotation.capture(each) for each in calls], 0
    print(f"{f'{SIDE}³, nt, rotated':26}{'auto µs':>10}{'cublaslt µs':>13}{'ratio':>8}")
    for name, a, b, least in inputs():
        for of_a, of_b, _ in rotation.addresses:
            matrix(of_a).set(a)
            matrix(of_b).set(b)
        cupy.cuda.Device().synchronize()
        ours, theirs = rotation.in_turns(graphs, ROUNDS)
        misses += (is_miss := theirs / ours < least)
        print(f"{name:26}{ours:10.1f}{theirs:13.1f}{theirs / ours:8.2f}{'  MISS' * is_miss}")
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
