"""pytest --gpu-bench examples/test_own.py"""

import pytest


def test_variants(gpu_bench):
    gpu_bench("variants.cl")


@pytest.mark.gpu_threshold(10)
@pytest.mark.parametrize("gpu_shape", ["64x48x32"])
@pytest.mark.parametrize("gpu_device", ["cpu"])
@pytest.mark.parametrize("gpu_dtype", ["float32", "float64"])
def test_function(gpu_bench):
    result = gpu_bench(lambda a, b: a @ b)
    assert result.error < 0.5  # It uses less than half of the tolerance.
