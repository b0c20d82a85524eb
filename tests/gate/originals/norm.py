import torch
import triton
import triton.language as tl


@triton.jit
def norm_kernel(x_ptr, gain_ptr, y_ptr, mean_ptr, rstd_ptr, width, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * width + cols, cols < width, 0.0).to(tl.float32)
    mean = tl.sum(x) / width
    centred = tl.where(cols < width, x - mean, 0.0)
    rstd = tl.rsqrt(tl.sum(centred * centred) / width + 1e-5)
    gain = tl.load(gain_ptr + cols, cols < width, 0.0)
    tl.store(y_ptr + row * width + cols, centred * rstd * gain, cols < width)
    tl.store(mean_ptr + row, mean)
    tl.store(rstd_ptr + row, rstd)


class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(width))

    def forward(self, x):
        rows, width = x.shape
        y = x.new_empty(rows, width)
        mean = x.new_empty(rows, dtype=torch.float32)
        rstd = torch.empty_like(mean)
        block = triton.next_power_of_2(width)
        norm_kernel[(rows,)](x.contiguous(), self.gain, y, mean, rstd, width, BLOCK=block)
        return y, mean, rstd


def get_inputs():
    return [torch.rand(5, 256, dtype=torch.bfloat16)]


def get_init_inputs():
    return [256]
