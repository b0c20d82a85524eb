import math

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def relu_fwd(X, Out, total, TILE: tl.constexpr):
    idx = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = idx < total
    z = tl.load(X + idx, mask=ok, other=0.0).to(tl.float32)
    z = tl.maximum(z, 0.0)
    tl.store(Out + idx, z, mask=ok)


@triton.jit
def group_stats_fwd(X, Mean, Rstd, length, eps, TILE: tl.constexpr):
    row = tl.program_id(0)
    acc = tl.zeros((TILE,), dtype=tl.float32)
    for start in range(0, length, TILE):
        col = start + tl.arange(0, TILE)
        ok = col < length
        z = tl.load(X + row * length + col, mask=ok, other=0.0).to(tl.float32)
        acc += z
    mean = tl.sum(acc, axis=0) / length

    squares = tl.zeros((TILE,), dtype=tl.float32)
    for start in range(0, length, TILE):
        col = start + tl.arange(0, TILE)
        ok = col < length
        z = tl.load(X + row * length + col, mask=ok, other=0.0).to(tl.float32)
        centred = tl.where(ok, z - mean, 0.0)
        squares += centred * centred
    rstd = 1.0 / tl.sqrt(tl.sum(squares, axis=0) / length + eps)
    tl.store(Mean + row, mean)
    tl.store(Rstd + row, rstd)


@triton.jit
def group_norm_fwd(X, Mean, Rstd, Gamma, Beta, Out, total, length, channels, spatial, TILE: tl.constexpr):
    idx = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = idx < total
    z = tl.load(X + idx, mask=ok, other=0.0).to(tl.float32)
    mean = tl.load(Mean + idx // length, mask=ok, other=0.0)
    rstd = tl.load(Rstd + idx // length, mask=ok, other=0.0)
    ch = idx // spatial % channels
    gamma = tl.load(Gamma + ch).to(tl.float32)
    beta = tl.load(Beta + ch).to(tl.float32)
    tl.store(Out + idx, (z - mean) * rstd * gamma + beta, mask=ok)


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, num_groups):
        super().__init__()
        self.conv_transpose = nn.ConvTranspose3d(in_channels, out_channels, kernel_size, bias=False)
        self.group_norm = nn.GroupNorm(num_groups, out_channels)
        self.num_groups = num_groups

    def forward(self, x):
        conv_out = self.conv_transpose(x).contiguous()

        h = torch.empty_like(conv_out)
        relu_fwd[(triton.cdiv(conv_out.numel(), 2048),)](conv_out, h, conv_out.numel(), TILE=2048)

        rows = h.shape[0] * self.num_groups
        length = h.numel() // rows
        spatial = math.prod(h.shape[2:])
        out = torch.empty_like(h)
        mean = torch.empty((rows,), device="cuda", dtype=torch.float32)
        rstd = torch.empty_like(mean)
        group_stats_fwd[(rows,)](h, mean, rstd, length, 1e-5, TILE=2048)
        group_norm_fwd[(triton.cdiv(h.numel(), 2048),)](
            h,
            mean,
            rstd,
            self.group_norm.weight,
            self.group_norm.bias,
            out,
            h.numel(),
            length,
            h.shape[1],
            spatial,
            TILE=2048,
        )
        return out


batch_size = 16
depth, height, width = 32, 32, 32
in_channels = 64
out_channels = 128
kernel_size = 3
num_groups = 8


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, num_groups]
