import math

import torch
import torch.nn as nn
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def _bias_clamp_kernel(p_x, p_bias, p_out, total, channels, spatial, TILE: tl.constexpr):
    idx = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    ok = idx < total
    ch = (idx // spatial) % channels
    z = tl.load(p_x + idx, mask=ok, other=0.0).to(tl.float32)
    bias = tl.load(p_bias + ch).to(tl.float32)
    z = z + bias
    z = tl.minimum(tl.maximum(z, 0.0), 1.0)
    tl.store(p_out + idx, z, mask=ok)


@triton.jit
def _scale_clamp_kernel(p_x, p_out, total, scaling_factor, TILE: tl.constexpr):
    idx = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    ok = idx < total
    z = tl.load(p_x + idx, mask=ok, other=0.0).to(tl.float32)
    z = z * scaling_factor
    z = tl.minimum(tl.maximum(z, 0.0), 1.0)
    tl.store(p_out + idx, z, mask=ok)


@triton.jit
def _apply_divide_kernel(p_x, p_out, total, scaling_factor, TILE: tl.constexpr):
    idx = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    ok = idx < total
    z = tl.load(p_x + idx, mask=ok, other=0.0).to(tl.float32)
    z = z / scaling_factor
    tl.store(p_out + idx, z, mask=ok)


def bias_clamp(x, bias):
    out = torch.empty_like(x)
    _bias_clamp_kernel[lambda meta: (triton.cdiv(x.numel(), meta["TILE"]),)](
        x, bias, out, x.numel(), x.shape[1], math.prod(x.shape[2:]), TILE=1024
    )
    return out


def scale_clamp(x, scaling_factor):
    out = torch.empty_like(x)
    _scale_clamp_kernel[lambda meta: (triton.cdiv(x.numel(), meta["TILE"]),)](
        x, out, x.numel(), scaling_factor, TILE=1024
    )
    return out


def apply_divide(x, scaling_factor):
    out = torch.empty_like(x)
    _apply_divide_kernel[lambda meta: (triton.cdiv(x.numel(), meta["TILE"]),)](
        x, out, x.numel(), scaling_factor, TILE=1024
    )
    return out


class Model(nn.Module):
    def __init__(
        self,
        in_channels,
        out_channels,
        kernel_size,
        stride,
        padding,
        output_padding,
        bias_shape,
        scaling_factor,
    ):
        super().__init__()
        bound = (out_channels * kernel_size**2) ** -0.5
        shape = (in_channels, out_channels, kernel_size, kernel_size)
        self.conv_weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.conv_bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound))
        self.stride = stride
        self.padding = padding
        self.output_padding = output_padding
        self.bias = nn.Parameter(torch.randn(bias_shape))
        self.scaling_factor = scaling_factor

    def forward(self, x):
        x = F.conv_transpose2d(
            x,
            self.conv_weight,
            self.conv_bias,
            stride=self.stride,
            padding=self.padding,
            output_padding=self.output_padding,
        ).contiguous()
        x = bias_clamp(x, self.bias)
        x = scale_clamp(x, self.scaling_factor)
        return apply_divide(x, self.scaling_factor)


batch_size = 128
height, width = 128, 128
in_channels = 64
out_channels = 64
kernel_size = 3
stride = 2
padding = 1
output_padding = 1
bias_shape = (64, 1, 1)
scaling_factor = 2.0


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [
        in_channels,
        out_channels,
        kernel_size,
        stride,
        padding,
        output_padding,
        bias_shape,
        scaling_factor,
    ]
