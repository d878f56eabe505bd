"""PyTorch's view of our memory."""

from .base import Array, Matrix


def as_tensor(data: Array, matrix: Matrix) -> Array:
    """`data` is the matrix's bytes, in any array that speaks DLPack."""
    import torch

    flat = torch.from_dlpack(data).view(getattr(torch, matrix.dtype.name))
    rows, columns = matrix.shape
    return flat.view(columns, rows).T if matrix.transposed else flat.view(rows, columns)
