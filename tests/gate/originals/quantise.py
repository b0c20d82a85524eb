import torch
import triton
import triton.language as tl


@triton.jit
def quantise_kernel(x_ptr, q_ptr, scale_ptr, width, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * width + cols, cols < width, 0.0).to(tl.float32)
    scale = tl.max(tl.abs(x)) / 448
    tl.store(q_ptr + row * width + cols, (x / scale).to(tl.float8e4nv), cols < width)
    tl.store(scale_ptr + row, scale)


def quantise(x):
    rows, width = x.shape
    q, scale = x.new_empty(x.shape, dtype=torch.float8_e4m3fn), x.new_empty(rows, dtype=torch.float32)
    quantise_kernel[(rows,)](x.contiguous(), q, scale, width, BLOCK=triton.next_power_of_2(width))
    return q, scale


def get_inputs():
    return [torch.rand(4, 512, dtype=torch.float16)]
