import torch
import torch.nn as nn
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def _mish_fwd(x_ptr, count, BS: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BS + tl.arange(0, BS)
    valid = i < count
    a = tl.load(x_ptr + i, mask=valid, other=0.0).to(tl.float32)
    soft = tl.maximum(a, 0.0) + tl.log(1.0 + tl.exp(-tl.abs(a)))
    a = a * (2.0 * tl.sigmoid(2.0 * soft) - 1.0)
    soft = tl.maximum(a, 0.0) + tl.log(1.0 + tl.exp(-tl.abs(a)))
    a = a * (2.0 * tl.sigmoid(2.0 * soft) - 1.0)
    tl.store(x_ptr + i, a, mask=valid)


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size):
        super().__init__()
        bound = (in_channels * kernel_size**2) ** -0.5
        shape = (out_channels, in_channels, kernel_size, kernel_size)
        self.conv_weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.conv_bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound))

    def forward(self, x):
        if not x.is_cuda:
            raise RuntimeError("expected a CUDA tensor")
        out = F.conv2d(x, self.conv_weight, self.conv_bias).contiguous()

        _mish_fwd[(triton.cdiv(out.numel(), 1024),)](out, out.numel(), BS=1024)
        return out


batch_size = 64
height, width = 256, 256
in_channels = 64
out_channels = 128
kernel_size = 3


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size]
