import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _instance_stats_kernel(p_x, p_mean, p_rstd, rows, length, eps, ROWS: tl.constexpr, TILE: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    acc = tl.zeros((ROWS, TILE), dtype=tl.float32)
    start = 0
    while start < length:
        col = start + tl.arange(0, TILE)
        ok = (row < rows)[:, None] & (col < length)[None, :]
        z = tl.load(p_x + row[:, None] * length + col[None, :], mask=ok, other=0.0).to(tl.float32)
        acc += z
        start += TILE
    mean = tl.sum(acc, axis=1) / length

    squares = tl.zeros((ROWS, TILE), dtype=tl.float32)
    start = 0
    while start < length:
        col = start + tl.arange(0, TILE)
        ok = (row < rows)[:, None] & (col < length)[None, :]
        z = tl.load(p_x + row[:, None] * length + col[None, :], mask=ok, other=0.0).to(tl.float32)
        centred = tl.where(ok, z - mean[:, None], 0.0)
        squares += centred * centred
        start += TILE
    rstd = 1.0 / tl.sqrt(tl.sum(squares, axis=1) / length + eps)
    tl.store(p_mean + row, mean, mask=row < rows)
    tl.store(p_rstd + row, rstd, mask=row < rows)


@triton.jit
def _instance_norm_kernel(p_x, p_mean, p_rstd, p_out, total, length, TILE: tl.constexpr):
    idx = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = idx < total
    z = tl.load(p_x + idx, mask=ok, other=0.0).to(tl.float32)
    mean = tl.load(p_mean + idx // length, mask=ok, other=0.0)
    rstd = tl.load(p_rstd + idx // length, mask=ok, other=0.0)
    tl.store(p_out + idx, (z - mean) * rstd, mask=ok)


@triton.jit
def _apply_divide_kernel(p_x, p_out, total, divide_by, TILE: tl.constexpr):
    idx = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = idx < total
    z = tl.load(p_x + idx, mask=ok, other=0.0).to(tl.float32)
    z = z / divide_by
    tl.store(p_out + idx, z, mask=ok)


def instance_norm(x):
    rows = x.shape[0] * x.shape[1]
    length = x.numel() // rows
    out = torch.empty_like(x)
    mean = torch.empty((rows,), device="cuda", dtype=torch.float32)
    rstd = torch.empty_like(mean)
    _instance_stats_kernel[(triton.cdiv(rows, 4),)](x, mean, rstd, rows, length, 1e-5, ROWS=4, TILE=512)
    _instance_norm_kernel[(triton.cdiv(x.numel(), 1024),)](x, mean, rstd, out, x.numel(), length, TILE=1024)
    return out


def apply_divide(x, divide_by):
    out = torch.empty_like(x)
    _apply_divide_kernel[lambda meta: (triton.cdiv(x.numel(), meta["TILE"]),)](
        x, out, x.numel(), divide_by, TILE=1024
    )
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, divide_by):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.divide_by = divide_by

    def forward(self, x):
        x = self.conv(x).contiguous()
        x = instance_norm(x)
        return apply_divide(x, self.divide_by)


batch_size = 128
height, width = 128, 128
in_channels = 64
out_channels = 128
kernel_size = 3
divide_by = 2.0


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, divide_by]
