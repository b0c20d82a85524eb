import math

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _spatial_mean_kernel(p_x, p_out, rows, length, ROWS: tl.constexpr, TILE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    acc = tl.zeros((ROWS, TILE), dtype=tl.float32)
    for chunk in range(tl.cdiv(length, TILE)):
        col = chunk * TILE + tl.arange(0, TILE)
        ok = (row < rows)[:, None] & (col < length)[None, :]
        z = tl.load(p_x + row[:, None] * length + col[None, :], mask=ok, other=0.0).to(tl.float32)
        acc += z
    tl.store(p_out + row, tl.sum(acc, axis=1) / length, mask=row < rows)


@triton.jit
def _add_bias_kernel(p_x, p_bias, p_out, total, channels, spatial, TILE: tl.constexpr):
    idx = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    ok = idx < total
    ch = (idx // spatial) % channels
    z = tl.load(p_x + idx, mask=ok, other=0.0).to(tl.float32)
    bias = tl.load(p_bias + ch).to(tl.float32)
    z = z + bias
    tl.store(p_out + idx, z, mask=ok)


@triton.jit
def _channel_logsumexp_kernel(p_x, p_out, total, channels, inner, BLOCK_C: tl.constexpr, TILE: tl.constexpr):
    idx = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    ok = idx < total
    base = idx // inner * channels * inner + idx % inner
    ch = tl.arange(0, BLOCK_C)
    where = base[None, :] + ch[:, None] * inner
    live = (ch < channels)[:, None] & ok[None, :]
    z = tl.load(p_x + where, mask=live, other=0.0).to(tl.float32)
    z = tl.where((ch < channels)[:, None], z, float("-inf"))
    peak = tl.max(z, axis=0)
    denom = tl.sum(tl.exp(z - peak[None, :]), axis=0)
    tl.store(p_out + idx, peak + tl.log(denom), mask=ok)


@triton.jit
def _spatial_sum_kernel(p_x, p_out, rows, length, ROWS: tl.constexpr, TILE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    acc = tl.zeros((ROWS, TILE), dtype=tl.float32)
    for chunk in range(tl.cdiv(length, TILE)):
        col = chunk * TILE + tl.arange(0, TILE)
        ok = (row < rows)[:, None] & (col < length)[None, :]
        z = tl.load(p_x + row[:, None] * length + col[None, :], mask=ok, other=0.0).to(tl.float32)
        acc += z
    tl.store(p_out + row, tl.sum(acc, axis=1), mask=row < rows)


@triton.jit
def _apply_scale_kernel(p_x, p_out, total, TILE: tl.constexpr):
    idx = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    ok = idx < total
    z = tl.load(p_x + idx, mask=ok, other=0.0).to(tl.float32)
    z = z * 10.0
    tl.store(p_out + idx, z, mask=ok)


def spatial_mean(x):
    rows = x.shape[0] * x.shape[1]
    length = x.numel() // rows
    out = torch.empty((*x.shape[:2], 1, 1), device=x.device, dtype=x.dtype)
    _spatial_mean_kernel[(triton.cdiv(rows, 4),)](x, out, rows, length, ROWS=4, TILE=512)
    return out


def add_bias(x, bias):
    out = torch.empty_like(x)
    _add_bias_kernel[(triton.cdiv(x.numel(), 4096),)](
        x, bias, out, x.numel(), x.shape[1], math.prod(x.shape[2:]), TILE=4096
    )
    return out


def channel_logsumexp(x):
    out = torch.empty((x.shape[0], 1, *x.shape[2:]), device=x.device, dtype=x.dtype)
    positions = x.numel() // x.shape[1]
    inner = math.prod(x.shape[2:])
    _channel_logsumexp_kernel[(triton.cdiv(positions, 64),)](
        x, out, positions, x.shape[1], inner, BLOCK_C=triton.next_power_of_2(x.shape[1]), TILE=64
    )
    return out


def spatial_sum(x):
    rows = x.shape[0] * x.shape[1]
    length = x.numel() // rows
    out = torch.empty(x.shape[:2], device=x.device, dtype=x.dtype)
    _spatial_sum_kernel[(triton.cdiv(rows, 4),)](x, out, rows, length, ROWS=4, TILE=512)
    return out


def apply_scale(x):
    out = torch.empty_like(x)
    _apply_scale_kernel[(triton.cdiv(x.numel(), 4096),)](x, out, x.numel(), TILE=4096)
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, bias_shape):
        super().__init__()
        self.deconv = nn.ConvTranspose2d(in_channels, out_channels, kernel_size)
        self.bias = nn.Parameter(torch.randn(bias_shape))

    def forward(self, x):
        assert x.is_cuda
        x = self.deconv(x).contiguous()
        x = spatial_mean(x)
        x = add_bias(x, self.bias)
        x = channel_logsumexp(x)
        x = spatial_sum(x)
        return apply_scale(x)


batch_size = 16
height, width = 512, 512
in_channels = 64
out_channels = 128
kernel_size = 3
bias_shape = (128, 1, 1)


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, bias_shape]
