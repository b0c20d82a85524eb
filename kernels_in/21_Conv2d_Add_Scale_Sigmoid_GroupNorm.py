# 2-D convolution, a bias, a scale, sigmoid and group norm.

import math

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _bias_scale_kernel(
    src, bias_ptr, scale_ptr, dst, planes, channels, spatial, PLANES: tl.constexpr, BLOCK_SIZE: tl.constexpr
):
    plane = tl.program_id(0) * PLANES + tl.arange(0, PLANES)
    pos = tl.program_id(1) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    offsets = plane[:, None] * spatial + pos[None, :]
    mask = (plane < planes)[:, None] & (pos < spatial)[None, :]
    ch = (plane % channels)[:, None]
    val = tl.load(src + offsets, mask=mask, other=0.0).to(tl.float32)
    bias = tl.load(bias_ptr + ch).to(tl.float32)
    scale = tl.load(scale_ptr + ch).to(tl.float32)
    val = val + bias
    val = val * scale
    tl.store(dst + offsets, val, mask=mask)


@triton.jit
def _sigmoid_kernel(src, dst, n_elements, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    val = tl.load(src + offsets, mask=mask, other=0.0).to(tl.float32)
    val = tl.sigmoid(val)
    tl.store(dst + offsets, val, mask=mask)


@triton.jit
def _group_stats_kernel(src, mean_ptr, rstd_ptr, length, eps, BLOCK_SIZE: tl.constexpr):
    row = tl.program_id(0)
    acc = tl.zeros((BLOCK_SIZE,), dtype=tl.float32)
    for chunk in range(tl.cdiv(length, BLOCK_SIZE)):
        col = chunk * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
        mask = col < length
        val = tl.load(src + row * length + col, mask=mask, other=0.0).to(tl.float32)
        acc += val
    mean = tl.sum(acc, axis=0) / length

    squares = tl.zeros((BLOCK_SIZE,), dtype=tl.float32)
    for chunk in range(tl.cdiv(length, BLOCK_SIZE)):
        col = chunk * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
        mask = col < length
        val = tl.load(src + row * length + col, mask=mask, other=0.0).to(tl.float32)
        centred = tl.where(mask, val - mean, 0.0)
        squares += centred * centred
    rstd = 1.0 / tl.sqrt(tl.sum(squares, axis=0) / length + eps)
    tl.store(mean_ptr + row, mean)
    tl.store(rstd_ptr + row, rstd)


@triton.jit
def _group_norm_kernel(
    src,
    mean_ptr,
    rstd_ptr,
    gamma_ptr,
    beta_ptr,
    dst,
    n_elements,
    length,
    channels,
    spatial,
    BLOCK_SIZE: tl.constexpr,
):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    val = tl.load(src + offsets, mask=mask, other=0.0).to(tl.float32)
    mean = tl.load(mean_ptr + offsets // length, mask=mask, other=0.0)
    rstd = tl.load(rstd_ptr + offsets // length, mask=mask, other=0.0)
    ch = offsets // spatial % channels
    gamma = tl.load(gamma_ptr + ch).to(tl.float32)
    beta = tl.load(beta_ptr + ch).to(tl.float32)
    tl.store(dst + offsets, (val - mean) * rstd * gamma + beta, mask=mask)


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, bias_shape, scale_shape, num_groups):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.bias = nn.Parameter(torch.randn(bias_shape))
        self.scale = nn.Parameter(torch.randn(scale_shape))
        self.group_norm = nn.GroupNorm(num_groups, out_channels)
        self.num_groups = num_groups

    def forward(self, x):
        conv_out = self.conv(x).contiguous()

        h = torch.empty_like(conv_out)
        planes = conv_out.shape[0] * conv_out.shape[1]
        spatial = conv_out.numel() // planes
        grid = (triton.cdiv(planes, 4), triton.cdiv(spatial, 512))
        _bias_scale_kernel[grid](
            conv_out, self.bias, self.scale, h, planes, conv_out.shape[1], spatial, PLANES=4, BLOCK_SIZE=512
        )

        h2 = torch.empty_like(h)
        grid = (triton.cdiv(h.numel(), 2048),)
        _sigmoid_kernel[grid](h, h2, h.numel(), BLOCK_SIZE=2048)

        rows = h2.shape[0] * self.num_groups
        length = h2.numel() // rows
        spatial = math.prod(h2.shape[2:])
        out = torch.empty_like(h2)
        mean = torch.empty((rows,), device="cuda", dtype=torch.float32)
        rstd = torch.empty_like(mean)
        _group_stats_kernel[(rows,)](h2, mean, rstd, length, 1e-5, BLOCK_SIZE=2048)
        _group_norm_kernel[(triton.cdiv(h2.numel(), 2048),)](
            h2,
            mean,
            rstd,
            self.group_norm.weight,
            self.group_norm.bias,
            out,
            h2.numel(),
            length,
            h2.shape[1],
            spatial,
            BLOCK_SIZE=2048,
        )
        return out


batch_size = 128
height, width = 256, 256
in_channels = 8
out_channels = 32
kernel_size = 3
bias_shape = (32, 1, 1)
scale_shape = (32, 1, 1)
num_groups = 8


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, bias_shape, scale_shape, num_groups]
