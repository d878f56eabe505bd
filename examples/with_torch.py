"""pytest --gpu-bench --gpu-kernel=examples/with_torch.py"""

# gpumm: dtype = float32, bfloat16

import torch

# PyTorch lets cuBLAS round the parts of a split sum to 16 bits, and the check would catch that.
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False


def matmul(a, b, out):
    torch.mm(a, b, out=out)
