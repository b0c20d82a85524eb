import torch
import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x_ptr, y_ptr, width, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * width + tl.arange(0, BLOCK)
    mask = tl.arange(0, BLOCK) < width
    x = tl.load(x_ptr + offsets, mask, float("-inf"))
    powers = tl.exp(x - tl.max(x))
    tl.store(y_ptr + offsets, powers / tl.sum(powers), mask)


class Model(torch.nn.Module):
    def forward(self, x):
        x = x.contiguous()
        rows, width = x.shape
        y = torch.empty_like(x)
        softmax_kernel[(rows,)](x, y, width, BLOCK=triton.next_power_of_2(width))
        return y


def get_inputs():
    return [torch.rand(6, 2048)]
