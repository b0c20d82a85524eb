import math

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def tanh(x):
    return 2.0 * tl.sigmoid(2.0 * x) - 1.0


@triton.jit
def group_stats_fwd(x_ptr, mean_ptr, rstd_ptr, length, eps, XBLOCK: tl.constexpr):
    row = tl.program_id(0)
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
def group_norm_fwd(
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
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < size
    u = tl.load(x_ptr + index, mask=inside, other=0.0).to(tl.float32)
    mean = tl.load(mean_ptr + index // length, mask=inside, other=0.0)
    rstd = tl.load(rstd_ptr + index // length, mask=inside, other=0.0)
    ch = index // spatial % channels
    gamma = tl.load(gamma_ptr + ch).to(tl.float32)
    beta = tl.load(beta_ptr + ch).to(tl.float32)
    tl.store(out_ptr + index, (u - mean) * rstd * gamma + beta, mask=inside)


@triton.jit
def tanh_hardswish_fwd(x_ptr, out_ptr, size, XBLOCK: tl.constexpr):
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < size
    u = tl.load(x_ptr + index, mask=inside, other=0.0).to(tl.float32)
    u = tanh(u)
    u = u * tl.minimum(tl.maximum(u + 3.0, 0.0), 6.0) / 6.0
    tl.store(out_ptr + index, u, mask=inside)


@triton.jit
def add_term_fwd(x_ptr, skip_ptr, out_ptr, size, XBLOCK: tl.constexpr):
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < size
    u = tl.load(x_ptr + index, mask=inside, other=0.0).to(tl.float32)
    skip = tl.load(skip_ptr + index, mask=inside, other=0.0).to(tl.float32)
    u = u + skip
    tl.store(out_ptr + index, u, mask=inside)


@triton.jit
def channel_logsumexp_fwd(x_ptr, out_ptr, size, channels, inner, BLOCK_C: tl.constexpr, XBLOCK: tl.constexpr):
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < size
    base = index // inner * channels * inner + index % inner
    ch = tl.arange(0, BLOCK_C)
    where = base[None, :] + ch[:, None] * inner
    live = (ch < channels)[:, None] & inside[None, :]
    u = tl.load(x_ptr + where, mask=live, other=0.0).to(tl.float32)
    u = tl.where((ch < channels)[:, None], u, float("-inf"))
    peak = tl.max(u, axis=0)
    denom = tl.sum(tl.exp(u - peak[None, :]), axis=0)
    tl.store(out_ptr + index, peak + tl.log(denom), mask=inside)


def group_norm(x, gn_weight, gn_bias, num_groups):
    rows = x.shape[0] * num_groups
    length = x.numel() // rows
    spatial = math.prod(x.shape[2:])
    out = torch.empty_like(x)
    mean = x.new_empty((rows,), dtype=torch.float32)
    rstd = torch.empty_like(mean)
    group_stats_fwd[(rows,)](x, mean, rstd, length, 1e-5, XBLOCK=2048)
    group_norm_fwd[(triton.cdiv(x.numel(), 1024),)](
        x, mean, rstd, gn_weight, gn_bias, out, x.numel(), length, x.shape[1], spatial, XBLOCK=1024
    )
    return out


def tanh_hardswish(x):
    out = torch.empty_like(x)
    tanh_hardswish_fwd[(triton.cdiv(x.numel(), 1024),)](x, out, x.numel(), XBLOCK=1024)
    return out


def add_term(x, skip):
    out = torch.empty_like(x)
    add_term_fwd[(triton.cdiv(x.numel(), 1024),)](x, skip, out, x.numel(), XBLOCK=1024)
    return out


def channel_logsumexp(x):
    out = x.new_empty((x.shape[0], 1, *x.shape[2:]))
    positions = x.numel() // x.shape[1]
    inner = math.prod(x.shape[2:])
    channel_logsumexp_fwd[(triton.cdiv(positions, 128),)](
        x, out, positions, x.shape[1], inner, BLOCK_C=triton.next_power_of_2(x.shape[1]), XBLOCK=128
    )
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, num_groups):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.group_norm = nn.GroupNorm(num_groups, out_channels)
        self.num_groups = num_groups

    def forward(self, x):
        x = self.conv(x).contiguous()
        skip = x
        x = group_norm(x, self.group_norm.weight, self.group_norm.bias, self.num_groups)
        x = tanh_hardswish(x)
        x = add_term(x, skip)
        return channel_logsumexp(x)


batch_size = 128
height, width = 128, 128
in_channels = 8
out_channels = 64
kernel_size = 3
num_groups = 16


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, num_groups]
