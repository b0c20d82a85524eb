import math

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def triton_apply_residual(src, bias_ptr, total, channels, spatial, TILE: tl.constexpr):
    idx = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = idx < total
    ch = (idx // spatial) % channels
    z = tl.load(src + idx, mask=ok, other=0.0).to(tl.float32)
    bias = tl.load(bias_ptr + ch).to(tl.float32)
    z = (z + bias + z) * z + z
    tl.store(src + idx, z, mask=ok)


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, stride, padding, output_padding, bias_shape):
        super().__init__()
        self.conv_transpose = nn.ConvTranspose3d(
            in_channels,
            out_channels,
            kernel_size,
            stride=stride,
            padding=padding,
            output_padding=output_padding,
        )
        self.bias = nn.Parameter(torch.randn(bias_shape))

    def forward(self, x):
        assert x.is_cuda
        out = self.conv_transpose(x).contiguous()

        triton_apply_residual[(triton.cdiv(out.numel(), 4096),)](
            out, self.bias, out.numel(), out.shape[1], math.prod(out.shape[2:]), TILE=4096
        )
        return out


batch_size = 16
depth, height, width = 16, 32, 32
in_channels = 32
out_channels = 64
kernel_size = 3
stride = 2
padding = 1
output_padding = 1
bias_shape = (64, 1, 1, 1)


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding, output_padding, bias_shape]
