import math

import torch
import torch.nn as nn
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def _gelu_fwd(p_x, size, XBLOCK: tl.constexpr):
    index = tl.program_id(0).to(tl.int64) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < size
    u = tl.load(p_x + index, mask=inside, other=0.0).to(tl.float32)
    u = 0.5 * u * (1.0 + tl.erf(u * 0.7071067811865476))
    tl.store(p_x + index, u, mask=inside)


@triton.jit
def _group_stats_fwd(p_x, p_mean, p_rstd, length, eps, XBLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    acc = tl.zeros((XBLOCK,), dtype=tl.float32)
    start = 0
    while start < length:
        col = start + tl.arange(0, XBLOCK)
        inside = col < length
        u = tl.load(p_x + row * length + col, mask=inside, other=0.0).to(tl.float32)
        acc += u
        start += XBLOCK
    mean = tl.sum(acc, axis=0) / length

    squares = tl.zeros((XBLOCK,), dtype=tl.float32)
    start = 0
    while start < length:
        col = start + tl.arange(0, XBLOCK)
        inside = col < length
        u = tl.load(p_x + row * length + col, mask=inside, other=0.0).to(tl.float32)
        centred = tl.where(inside, u - mean, 0.0)
        squares += centred * centred
        start += XBLOCK
    rstd = 1.0 / tl.sqrt(tl.sum(squares, axis=0) / length + eps)
    tl.store(p_mean + row, mean)
    tl.store(p_rstd + row, rstd)


@triton.jit
def _group_norm_fwd(
    p_x, p_mean, p_rstd, p_gamma, p_beta, p_out, size, length, channels, spatial, XBLOCK: tl.constexpr
):
    index = tl.program_id(0).to(tl.int64) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < size
    u = tl.load(p_x + index, mask=inside, other=0.0).to(tl.float32)
    mean = tl.load(p_mean + index // length, mask=inside, other=0.0)
    rstd = tl.load(p_rstd + index // length, mask=inside, other=0.0)
    ch = index // spatial % channels
    gamma = tl.load(p_gamma + ch).to(tl.float32)
    beta = tl.load(p_beta + ch).to(tl.float32)
    tl.store(p_out + index, (u - mean) * rstd * gamma + beta, mask=inside)


def run(x, conv_weight, conv_bias, gn_weight, gn_bias, num_groups):
    conv_out = F.conv_transpose2d(x, conv_weight, conv_bias).contiguous()

    _gelu_fwd[(triton.cdiv(conv_out.numel(), 1024),)](conv_out, conv_out.numel(), XBLOCK=1024)

    rows = conv_out.shape[0] * num_groups
    length = conv_out.numel() // rows
    spatial = math.prod(conv_out.shape[2:])
    out = torch.empty_like(conv_out)
    mean = conv_out.new_empty((rows,), dtype=torch.float32)
    rstd = torch.empty_like(mean)
    _group_stats_fwd[(rows,)](conv_out, mean, rstd, length, 1e-5, XBLOCK=2048)
    _group_norm_fwd[(triton.cdiv(conv_out.numel(), 1024),)](
        conv_out,
        mean,
        rstd,
        gn_weight,
        gn_bias,
        out,
        conv_out.numel(),
        length,
        conv_out.shape[1],
        spatial,
        XBLOCK=1024,
    )
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, num_groups):
        super().__init__()
        self.conv_transpose = nn.ConvTranspose2d(in_channels, out_channels, kernel_size)
        self.group_norm = nn.GroupNorm(num_groups, out_channels)
        self.num_groups = num_groups

    def forward(self, x):
        return run(
            x,
            self.conv_transpose.weight,
            self.conv_transpose.bias,
            self.group_norm.weight,
            self.group_norm.bias,
            self.num_groups,
        )


batch_size = 128
height, width = 256, 256
in_channels = 64
out_channels = 64
kernel_size = 3
num_groups = 8


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, num_groups]
