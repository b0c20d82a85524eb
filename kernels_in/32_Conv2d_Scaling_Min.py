# 2-D convolution, a scale and a minimum over channels.

import math

import torch
import torch.nn as nn
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def apply_scale_kernel(src, dst, total, scale_factor, TILE: tl.constexpr):
    idx = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    ok = idx < total
    z = tl.load(src + idx, mask=ok, other=0.0).to(tl.float32)
    z = z * scale_factor
    tl.store(dst + idx, z, mask=ok)


@triton.jit
def channel_min_kernel(src, dst, total, channels, inner, BLOCK_C: tl.constexpr, TILE: tl.constexpr):
    idx = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    ok = idx < total
    base = idx // inner * channels * inner + idx % inner
    ch = tl.arange(0, BLOCK_C)
    where = base[None, :] + ch[:, None] * inner
    live = (ch < channels)[:, None] & ok[None, :]
    z = tl.load(src + where, mask=live, other=0.0).to(tl.float32)
    z = tl.where((ch < channels)[:, None], z, float("inf"))
    tl.store(dst + idx, tl.min(z, axis=0), mask=ok)


def apply_scale(x, scale_factor):
    out = torch.empty_like(x)
    grid = (triton.cdiv(x.numel(), 1024),)
    apply_scale_kernel[grid](x, out, x.numel(), scale_factor, TILE=1024)
    return out


def channel_min(x):
    out = torch.empty((x.shape[0], 1, *x.shape[2:]), device="cuda", dtype=x.dtype)
    positions = x.numel() // x.shape[1]
    inner = math.prod(x.shape[2:])
    channel_min_kernel[(triton.cdiv(positions, 64),)](
        x, out, positions, x.shape[1], inner, BLOCK_C=triton.next_power_of_2(x.shape[1]), TILE=64
    )
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, scale_factor):
        super().__init__()
        bound = (in_channels * kernel_size**2) ** -0.5
        shape = (out_channels, in_channels, kernel_size, kernel_size)
        self.conv_weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.conv_bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound))
        self.scale_factor = scale_factor

    def forward(self, x):
        x = F.conv2d(x, self.conv_weight, self.conv_bias).contiguous()
        x = apply_scale(x, self.scale_factor)
        return channel_min(x)


batch_size = 64
height, width = 256, 256
in_channels = 64
out_channels = 128
kernel_size = 3
scale_factor = 2.0


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, scale_factor]
