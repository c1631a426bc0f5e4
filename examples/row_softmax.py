"""A softmax over rows, in Triton. Its 32-bit row offset overflows at 524,289 rows of 4,096.

workbook check row_softmax.py
workbook check row_softmax.py --call repaired
"""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_rows(x, out, stride, columns, BLOCK: tl.constexpr, WIDE: tl.constexpr):
    row = tl.program_id(0)
    if WIDE:
        row = row.to(tl.int64)
    lanes = tl.arange(0, BLOCK)
    scores = tl.load(x + row * stride + lanes, mask=lanes < columns, other=-float("inf"))
    weights = tl.exp(scores - tl.max(scores))
    tl.store(out + row * stride + lanes, weights / tl.sum(weights), mask=lanes < columns)


def softmax(x, wide=False):
    rows, columns = x.shape
    out = torch.empty_like(x)
    softmax_rows[(rows,)](x, out, x.stride(0), columns, triton.next_power_of_2(columns), wide)
    return out


def call(n):
    return softmax(torch.empty(n, 4096, device="cuda"))


def repaired(n):
    return softmax(torch.empty(n, 4096, device="cuda"), wide=True)
