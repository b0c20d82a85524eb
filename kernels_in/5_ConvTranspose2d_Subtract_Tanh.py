# 2-D transposed convolution, a subtraction and tanh.

import math

import torch
import torch.nn as nn
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def _tanh(x):
    return 2.0 * tl.sigmoid(2.0 * x) - 1.0


@triton.jit
def _subtract_tanh_kernel(x_ptr, bias_ptr, size, channels, spatial, XBLOCK: tl.constexpr):
    index = tl.program_id(0).to(tl.int64) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < size
    ch = (index // spatial) % channels
    u = tl.load(x_ptr + index, mask=inside, other=0.0).to(tl.float32)
    bias = tl.load(bias_ptr + ch).to(tl.float32)
    u = u - bias
    u = _tanh(u)
    tl.store(x_ptr + index, u, mask=inside)


def subtract_tanh_(x, bias):
    grid = (triton.cdiv(x.numel(), 1024),)
    _subtract_tanh_kernel[grid](x, bias, x.numel(), x.shape[1], math.prod(x.shape[2:]), XBLOCK=1024)
    return x


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, stride, padding, output_padding, bias_shape):
        super().__init__()
        bound = (out_channels * kernel_size**2) ** -0.5
        shape = (in_channels, out_channels, kernel_size, kernel_size)
        self.conv_weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.conv_bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound))
        self.stride = stride
        self.padding = padding
        self.output_padding = output_padding
        self.bias = nn.Parameter(torch.randn(bias_shape))

    def forward(self, x):
        x = F.conv_transpose2d(
            x,
            self.conv_weight,
            self.conv_bias,
            stride=self.stride,
            padding=self.padding,
            output_padding=self.output_padding,
        ).contiguous()
        return subtract_tanh_(x, self.bias)


batch_size = 32
height, width = 256, 256
in_channels = 64
out_channels = 64
kernel_size = 4
stride = 2
padding = 1
output_padding = 1
bias_shape = (64, 1, 1)


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding, output_padding, bias_shape]
