import math

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _swish_fwd(x_ptr, out_ptr, total, TILE: tl.constexpr):
    idx = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = idx < total
    z = tl.load(x_ptr + idx, mask=ok, other=0.0).to(tl.float32)
    z = z * tl.sigmoid(z)
    tl.store(out_ptr + idx, z, mask=ok)


@triton.jit
def _group_norm_fwd(x_ptr, gamma_ptr, beta_ptr, out_ptr, length, spatial, groups, eps, TILE: tl.constexpr):
    row = tl.program_id(0)
    acc = tl.zeros((TILE,), dtype=tl.float32)
    for chunk in range(tl.cdiv(length, TILE)):
        col = chunk * TILE + tl.arange(0, TILE)
        ok = col < length
        z = tl.load(x_ptr + row * length + col, mask=ok, other=0.0).to(tl.float32)
        acc += z
    mean = tl.sum(acc, axis=0) / length

    squares = tl.zeros((TILE,), dtype=tl.float32)
    for chunk in range(tl.cdiv(length, TILE)):
        col = chunk * TILE + tl.arange(0, TILE)
        ok = col < length
        z = tl.load(x_ptr + row * length + col, mask=ok, other=0.0).to(tl.float32)
        centred = tl.where(ok, z - mean, 0.0)
        squares += centred * centred
    rstd = 1.0 / tl.sqrt(tl.sum(squares, axis=0) / length + eps)

    first = row % groups * (length // spatial)
    for chunk in range(tl.cdiv(length, TILE)):
        col = chunk * TILE + tl.arange(0, TILE)
        ok = col < length
        z = tl.load(x_ptr + row * length + col, mask=ok, other=0.0).to(tl.float32)
        ch = first + col // spatial
        gamma = tl.load(gamma_ptr + ch, mask=ok, other=0.0).to(tl.float32)
        beta = tl.load(beta_ptr + ch, mask=ok, other=0.0).to(tl.float32)
        tl.store(out_ptr + row * length + col, (z - mean) * rstd * gamma + beta, mask=ok)


@triton.jit
def _hardswish_fwd(x_ptr, out_ptr, total, TILE: tl.constexpr):
    idx = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = idx < total
    z = tl.load(x_ptr + idx, mask=ok, other=0.0).to(tl.float32)
    z = z * tl.minimum(tl.maximum(z + 3.0, 0.0), 6.0) / 6.0
    tl.store(out_ptr + idx, z, mask=ok)


def swish(x):
    out = torch.empty_like(x)
    _swish_fwd[(triton.cdiv(x.numel(), 2048),)](x, out, x.numel(), TILE=2048)
    return out


def group_norm(x, gn_weight, gn_bias, num_groups):
    rows = x.shape[0] * num_groups
    length = x.numel() // rows
    spatial = math.prod(x.shape[2:])
    out = torch.empty_like(x)
    _group_norm_fwd[(rows,)](
        x, gn_weight, gn_bias, out, length, spatial, num_groups, 1e-5, TILE=2048, num_warps=8
    )
    return out


def hardswish(x):
    out = torch.empty_like(x)
    _hardswish_fwd[(triton.cdiv(x.numel(), 2048),)](x, out, x.numel(), TILE=2048)
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, stride, padding, num_groups):
        super().__init__()
        self.deconv = nn.ConvTranspose3d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding
        )
        self.group_norm = nn.GroupNorm(num_groups, out_channels)
        self.num_groups = num_groups

    def forward(self, x):
        if not x.is_cuda:
            raise RuntimeError("expected a CUDA tensor")
        x = self.deconv(x).contiguous()
        x = swish(x)
        x = group_norm(x, self.group_norm.weight, self.group_norm.bias, self.num_groups)
        return hardswish(x)


batch_size = 128
depth, height, width = 16, 32, 32
in_channels = 3
out_channels = 16
kernel_size = 3
stride = 2
padding = 1
num_groups = 4


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding, num_groups]
