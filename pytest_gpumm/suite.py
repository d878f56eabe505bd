"""The bundled test. The plugin collects it when a project has none of its own."""

from collections.abc import Callable

from pytest_gpumm import Kernel, Result


def test_kernel(gpu_bench: Callable[[Kernel], Result], gpu_kernel: Kernel) -> None:
    gpu_bench(gpu_kernel)
