"""pytest --gpu-bench --gpu-kernel=examples/with_triton.py

Triton's dot rounds float32 inputs to TF32 by default. Without the next line this kernel fails.
"""

# gpumm: precision = tf32

import triton
import triton.language as tl


@triton.jit
def _tiles(a, b, c, m, n, k, a_row, a_term, b_term, b_column, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    sums = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, 32):
        across, down = start + tl.arange(0, 32)[None, :], start + tl.arange(0, 32)[:, None]
        left = tl.load(a + rows * a_row + across * a_term, (rows < m) & (across < k), 0)
        right = tl.load(b + down * b_term + columns * b_column, (down < k) & (columns < n), 0)
        sums = tl.dot(left, right, sums)
    tl.store(c + rows * n + columns, sums, (rows < m) & (columns < n))


def matmul(a, b, out):
    (m, k), n = a.shape, b.shape[1]
    grid = (triton.cdiv(m, 64), triton.cdiv(n, 64))
    _tiles[grid](a, b, out, m, n, k, *a.stride(), *b.stride(), TILE=64)
