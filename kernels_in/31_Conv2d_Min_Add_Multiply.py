# 2-D convolution, a cap, a bias and a scale.

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def triton_minimum_bias(
    X, Bias, Out, planes, channels, spatial, constant_value, PLANES: tl.constexpr, BLOCK_SIZE: tl.constexpr
):
    plane = tl.program_id(0) * PLANES + tl.arange(0, PLANES)
    pos = tl.program_id(1) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    offsets = plane[:, None] * spatial + pos[None, :]
    mask = (plane < planes)[:, None] & (pos < spatial)[None, :]
    ch = (plane % channels)[:, None]
    val = tl.load(X + offsets, mask=mask, other=0.0).to(tl.float32)
    bias = tl.load(Bias + ch).to(tl.float32)
    val = tl.minimum(val, constant_value)
    val = val + bias
    tl.store(Out + offsets, val, mask=mask)


@triton.jit
def triton_apply_scale(X, Out, n_elements, scaling_factor, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    val = tl.load(X + offsets, mask=mask, other=0.0).to(tl.float32)
    val = val * scaling_factor
    tl.store(Out + offsets, val, mask=mask)


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, constant_value, bias_shape, scaling_factor):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.constant_value = constant_value
        self.bias = nn.Parameter(torch.randn(bias_shape))
        self.scaling_factor = scaling_factor

    def forward(self, x):
        conv_out = self.conv(x).contiguous()

        h = torch.empty_like(conv_out)
        planes = conv_out.shape[0] * conv_out.shape[1]
        spatial = conv_out.numel() // planes
        grid = (triton.cdiv(planes, 4), triton.cdiv(spatial, 512))
        triton_minimum_bias[grid](
            conv_out,
            self.bias,
            h,
            planes,
            conv_out.shape[1],
            spatial,
            self.constant_value,
            PLANES=4,
            BLOCK_SIZE=512,
        )

        out = torch.empty_like(h)
        grid = (triton.cdiv(h.numel(), 2048),)
        triton_apply_scale[grid](h, out, h.numel(), self.scaling_factor, BLOCK_SIZE=2048)
        return out


batch_size = 128
height, width = 128, 128
in_channels = 64
out_channels = 128
kernel_size = 3
constant_value = 0.5
bias_shape = (128, 1, 1)
scaling_factor = 2.0


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, constant_value, bias_shape, scaling_factor]
