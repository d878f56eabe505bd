"""Any shape and layout: the quickest plan of any of our kernels that the GPU can run.

Each kernel estimates its time for each of its tiles from the shape, the alignment and the number
of multiprocessors. On sm_90 float32 uses the tensor cores too: large products go to
split_precision, and thin ones to three_products_hopper, or to three_products if TMA cannot read
their weights. Large 16-bit ones go to hopper. The smallest and thinnest go to _dot_products,
_few_rows, _low_rank, split_k and tensor_core, as everything does on other GPUs. The choice depends
on no value in the operands and on no timing, so every run gives the same bits.

Layers, batches and groups use the same kernels, with an epilogue or another scheduler compiled in.
fp8 goes to scaled, and 4-bit weights to int4_packed or int4_hopper. Where neither serves, they are
unpacked on the clock for a plain product.
"""

# gpumm: op = matmul, linear, linear_relu, linear_gelu, batched, grouped, scaled_tensor, scaled_row, scaled_block, int4  # noqa: E501
# gpumm: dtype = float32, float16, bfloat16, float8_e4m3fn, float8_e5m2
# gpumm: pack = int4: pack
# gpumm: layout = nn, nt, tn, tt
# gpumm: strided = a, b

from collections.abc import Iterator
from functools import partial

from cupy import ndarray as Array

from pytest_gpumm.backends.base import Replay

from . import (
    _dot_products,
    _few_rows,
    _low_rank,
    hopper,
    int4_hopper,
    int4_packed,
    split_k,
    split_precision,
    tensor_core,
    three_products,
    three_products_hopper,
)
from .passes import nibbles
from .passes.nibbles import pack
from .planning.operations import batches, groups, layer, run
from .planning.plan import Launches, choose, multiply
from .planning.problem import Problem
from .runtime.driver import Gpu
from .scaled import scaled_block, scaled_row, scaled_tensor

__all__ = ["pack", "scaled_block", "scaled_row", "scaled_tensor"]

_BIAS, _RELU, _GELU = (partial(layer, epilogue) for epilogue in ("Bias", "Relu", "Gelu"))


def plans(gpu: Gpu, problem: Problem) -> Iterator[Launches]:
    yield from _dot_products.plans(gpu, problem)
    yield from _few_rows.plans(gpu, problem)
    yield from _low_rank.plans(gpu, problem)
    yield from hopper.plans(gpu, problem)
    yield from tensor_core.plans(gpu, problem)
    yield from split_precision.plans(gpu, problem)
    yield from three_products_hopper.plans(gpu, problem)
    if problem.dtype == "float32" or gpu.capability < 80:
        yield from split_k.plans(gpu, problem)
    if gpu.has_quick_tf32 and (gpu.capability == 90 or problem.batches > 1):
        yield from three_products.plans(gpu, problem)


def int4_plans(gpu: Gpu, problem: Problem) -> Iterator[Launches]:
    yield from int4_packed.plans(gpu, problem)
    yield from int4_hopper.plans(gpu, problem)
    yield nibbles.Unpacked(gpu, problem, choose(plans, gpu, problem))


def matmul(a: Array, b: Array, out: Array) -> Replay | None:
    return multiply(plans, a, b, out)


def linear(a: Array, b: Array, bias: Array, out: Array) -> Replay:
    return run(plans, _BIAS, a, b, bias, out)


def linear_relu(a: Array, b: Array, bias: Array, out: Array) -> Replay:
    return run(plans, _RELU, a, b, bias, out)


def linear_gelu(a: Array, b: Array, bias: Array, out: Array) -> Replay:
    return run(plans, _GELU, a, b, bias, out)


def batched(a: Array, b: Array, out: Array) -> Replay:
    return run(plans, batches, a, b, out)


def grouped(a: Array, b: Array, ends: Array, out: Array) -> Replay:
    return run(plans, groups, a, b, ends, out)


def int4(a: Array, b: Array, scale_b: Array, out: Array) -> Replay:
    return run(int4_plans, nibbles.pose, a, b, scale_b, out)
