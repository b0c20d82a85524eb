import torch
import triton
import triton.language as tl


@triton.jit
def dropout_kernel(x_ptr, y_ptr, count, share, seed, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets, offsets < count)
    kept = tl.rand(seed, offsets) > share
    tl.store(y_ptr + offsets, tl.where(kept, x / (1 - share), 0.0), offsets < count)


def dropout(x, share, seed):
    y, block = x.new_empty(len(x)), 2048
    dropout_kernel[(triton.cdiv(len(x), block),)](x.contiguous(), y, len(x), share, seed, BLOCK=block)
    return y


def get_inputs():
    return [torch.rand(4096, dtype=torch.float16), 0.25, 7]
