# 3-D convolution, leaky ReLU, a sum, a clamp and GELU.

import math

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _epilogue_kernel(x_ptr, sum_tensor_ptr, size, channels, spatial, XBLOCK: tl.constexpr):
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < size
    ch = (index // spatial) % channels
    u = tl.load(x_ptr + index, mask=inside, other=0.0).to(tl.float32)
    sum_tensor = tl.load(sum_tensor_ptr + ch).to(tl.float32)
    u = tl.where(u >= 0, u, u * 0.2)
    u = u + sum_tensor
    u = tl.minimum(tl.maximum(u, -1.0), 1.0)
    u = 0.5 * u * (1.0 + tl.erf(u * 0.7071067811865476))
    tl.store(x_ptr + index, u, mask=inside)


def epilogue_(x, sum_tensor):
    grid = (triton.cdiv(x.numel(), 1024),)
    _epilogue_kernel[grid](x, sum_tensor, x.numel(), x.shape[1], math.prod(x.shape[2:]), XBLOCK=1024)
    return x


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, sum_tensor_shape):
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size)
        self.sum_tensor = nn.Parameter(torch.randn(sum_tensor_shape))

    def forward(self, x):
        assert x.is_cuda
        x = self.conv(x).contiguous()
        return epilogue_(x, self.sum_tensor)


batch_size = 128
depth, height, width = 16, 64, 64
in_channels = 8
out_channels = 64
kernel_size = 3
sum_tensor_shape = (64, 1, 1, 1)


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, sum_tensor_shape]
