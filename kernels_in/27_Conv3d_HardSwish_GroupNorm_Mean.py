# 3-D convolution, HardSwish, group norm and a spatial mean.

import math

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _hardswish_kernel(x_ptr, size, XBLOCK: tl.constexpr):
    index = tl.program_id(0).to(tl.int64) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < size
    u = tl.load(x_ptr + index, mask=inside, other=0.0).to(tl.float32)
    u = u * tl.minimum(tl.maximum(u + 3.0, 0.0), 6.0) / 6.0
    tl.store(x_ptr + index, u, mask=inside)


@triton.jit
def _group_stats_kernel(x_ptr, mean_ptr, rstd_ptr, length, eps, XBLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    acc = tl.zeros((XBLOCK,), dtype=tl.float32)
    for start in range(0, length, XBLOCK):
        col = start + tl.arange(0, XBLOCK)
        inside = col < length
        u = tl.load(x_ptr + row * length + col, mask=inside, other=0.0).to(tl.float32)
        acc += u
    mean = tl.sum(acc, axis=0) / length

    squares = tl.zeros((XBLOCK,), dtype=tl.float32)
    for start in range(0, length, XBLOCK):
        col = start + tl.arange(0, XBLOCK)
        inside = col < length
        u = tl.load(x_ptr + row * length + col, mask=inside, other=0.0).to(tl.float32)
        centred = tl.where(inside, u - mean, 0.0)
        squares += centred * centred
    rstd = 1.0 / tl.sqrt(tl.sum(squares, axis=0) / length + eps)
    tl.store(mean_ptr + row, mean)
    tl.store(rstd_ptr + row, rstd)


@triton.jit
def _group_norm_kernel(
    x_ptr,
    mean_ptr,
    rstd_ptr,
    gamma_ptr,
    beta_ptr,
    out_ptr,
    size,
    length,
    channels,
    spatial,
    XBLOCK: tl.constexpr,
):
    index = tl.program_id(0).to(tl.int64) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < size
    u = tl.load(x_ptr + index, mask=inside, other=0.0).to(tl.float32)
    mean = tl.load(mean_ptr + index // length, mask=inside, other=0.0)
    rstd = tl.load(rstd_ptr + index // length, mask=inside, other=0.0)
    ch = index // spatial % channels
    gamma = tl.load(gamma_ptr + ch).to(tl.float32)
    beta = tl.load(beta_ptr + ch).to(tl.float32)
    tl.store(out_ptr + index, (u - mean) * rstd * gamma + beta, mask=inside)


@triton.jit
def _spatial_mean_kernel(x_ptr, out_ptr, rows, length, ROWS: tl.constexpr, XBLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    acc = tl.zeros((ROWS, XBLOCK), dtype=tl.float32)
    for start in range(0, length, XBLOCK):
        col = start + tl.arange(0, XBLOCK)
        inside = (row < rows)[:, None] & (col < length)[None, :]
        u = tl.load(x_ptr + row[:, None] * length + col[None, :], mask=inside, other=0.0).to(tl.float32)
        acc += u
    tl.store(out_ptr + row, tl.sum(acc, axis=1) / length, mask=row < rows)


def hardswish_(x):
    grid = (triton.cdiv(x.numel(), 4096),)
    _hardswish_kernel[grid](x, x.numel(), XBLOCK=4096)
    return x


def group_norm(x, gn_weight, gn_bias, num_groups):
    rows = x.shape[0] * num_groups
    length = x.numel() // rows
    spatial = math.prod(x.shape[2:])
    out = torch.empty_like(x)
    mean = x.new_empty((rows,), dtype=torch.float32)
    rstd = torch.empty_like(mean)
    _group_stats_kernel[(rows,)](x, mean, rstd, length, 1e-5, XBLOCK=2048)
    _group_norm_kernel[(triton.cdiv(x.numel(), 4096),)](
        x, mean, rstd, gn_weight, gn_bias, out, x.numel(), length, x.shape[1], spatial, XBLOCK=4096
    )
    return out


def spatial_mean(x):
    rows = x.shape[0] * x.shape[1]
    length = x.numel() // rows
    out = x.new_empty(x.shape[:2])
    _spatial_mean_kernel[(triton.cdiv(rows, 4),)](x, out, rows, length, ROWS=4, XBLOCK=512)
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, num_groups):
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size)
        self.group_norm = nn.GroupNorm(num_groups, out_channels)
        self.num_groups = num_groups

    def forward(self, x):
        x = self.conv(x).contiguous()
        x = hardswish_(x)
        x = group_norm(x, self.group_norm.weight, self.group_norm.bias, self.num_groups)
        return spatial_mean(x)


batch_size = 1024
depth, height, width = 16, 32, 32
in_channels = 3
out_channels = 16
kernel_size = 4
num_groups = 4


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, num_groups]
