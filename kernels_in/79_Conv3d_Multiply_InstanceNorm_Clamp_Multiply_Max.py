import math

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def conv3d_fwd(
    x_ptr,
    weight_ptr,
    bias_ptr,
    out_ptr,
    C_IN,
    C_OUT,
    D,
    H,
    W,
    OD,
    OH,
    OW,
    KS: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    plane = OD * OH * OW
    image = tl.program_id(2).to(tl.int64)
    pixel = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    co = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    pixel_ok = pixel < plane
    ow = pixel % OW
    oh = pixel // OW % OH
    od = pixel // (OH * OW)

    acc = tl.zeros((BLOCK_N, BLOCK_M), dtype=tl.float32)
    depth = C_IN * KS * KS * KS
    for start in range(0, depth, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        kw = k % KS
        kh = k // KS % KS
        kd = k // (KS * KS) % KS
        ci = k // (KS * KS * KS)
        iz = od[None, :] + kd[:, None]
        ih = oh[None, :] + kh[:, None]
        iw = ow[None, :] + kw[:, None]
        hit = pixel_ok[None, :] & (k < depth)[:, None]
        patch = tl.load(
            x_ptr + (((image * C_IN + ci[:, None]) * D + iz) * H + ih) * W + iw, mask=hit, other=0.0
        )
        filt = tl.load(
            weight_ptr + co[:, None] * depth + k[None, :],
            mask=(k < depth)[None, :] & (co < C_OUT)[:, None],
            other=0.0,
        )
        acc = tl.dot(filt, patch, acc)

    acc += tl.load(bias_ptr + co, mask=co < C_OUT, other=0.0).to(tl.float32)[:, None]
    tl.store(
        out_ptr + (image * C_OUT + co[:, None]) * plane + pixel[None, :],
        acc,
        mask=pixel_ok[None, :] & (co < C_OUT)[:, None],
    )


@triton.jit
def apply_scale_fwd(
    x_ptr, multiplier_ptr, out_ptr, planes, channels, spatial, PLANES: tl.constexpr, BLOCK_SIZE: tl.constexpr
):
    plane = tl.program_id(0) * PLANES + tl.arange(0, PLANES)
    pos = tl.program_id(1) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    offsets = plane[:, None] * spatial + pos[None, :]
    mask = (plane < planes)[:, None] & (pos < spatial)[None, :]
    ch = (plane % channels)[:, None]
    val = tl.load(x_ptr + offsets, mask=mask, other=0.0).to(tl.float32)
    multiplier = tl.load(multiplier_ptr + ch).to(tl.float32)
    val = val * multiplier
    tl.store(out_ptr + offsets, val, mask=mask)


@triton.jit
def instance_stats_fwd(
    x_ptr, mean_ptr, rstd_ptr, rows, length, eps, ROWS: tl.constexpr, BLOCK_SIZE: tl.constexpr
):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    acc = tl.zeros((ROWS, BLOCK_SIZE), dtype=tl.float32)
    for start in range(0, length, BLOCK_SIZE):
        col = start + tl.arange(0, BLOCK_SIZE)
        mask = (row < rows)[:, None] & (col < length)[None, :]
        val = tl.load(x_ptr + row[:, None] * length + col[None, :], mask=mask, other=0.0).to(tl.float32)
        acc += val
    mean = tl.sum(acc, axis=1) / length

    squares = tl.zeros((ROWS, BLOCK_SIZE), dtype=tl.float32)
    for start in range(0, length, BLOCK_SIZE):
        col = start + tl.arange(0, BLOCK_SIZE)
        mask = (row < rows)[:, None] & (col < length)[None, :]
        val = tl.load(x_ptr + row[:, None] * length + col[None, :], mask=mask, other=0.0).to(tl.float32)
        centred = tl.where(mask, val - mean[:, None], 0.0)
        squares += centred * centred
    rstd = 1.0 / tl.sqrt(tl.sum(squares, axis=1) / length + eps)
    tl.store(mean_ptr + row, mean, mask=row < rows)
    tl.store(rstd_ptr + row, rstd, mask=row < rows)


@triton.jit
def instance_norm_fwd(x_ptr, mean_ptr, rstd_ptr, out_ptr, n_elements, length, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    val = tl.load(x_ptr + offsets, mask=mask, other=0.0).to(tl.float32)
    mean = tl.load(mean_ptr + offsets // length, mask=mask, other=0.0)
    rstd = tl.load(rstd_ptr + offsets // length, mask=mask, other=0.0)
    tl.store(out_ptr + offsets, (val - mean) * rstd, mask=mask)


@triton.jit
def clamp_scale_fwd(
    x_ptr,
    multiplier_ptr,
    out_ptr,
    planes,
    channels,
    spatial,
    clamp_min,
    clamp_max,
    PLANES: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
):
    plane = tl.program_id(0) * PLANES + tl.arange(0, PLANES)
    pos = tl.program_id(1) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    offsets = plane[:, None] * spatial + pos[None, :]
    mask = (plane < planes)[:, None] & (pos < spatial)[None, :]
    ch = (plane % channels)[:, None]
    val = tl.load(x_ptr + offsets, mask=mask, other=0.0).to(tl.float32)
    multiplier = tl.load(multiplier_ptr + ch).to(tl.float32)
    val = tl.minimum(tl.maximum(val, clamp_min), clamp_max)
    val = val * multiplier
    tl.store(out_ptr + offsets, val, mask=mask)


@triton.jit
def channel_max_fwd(x_ptr, out_ptr, n_elements, channels, inner, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    base = offsets // inner * channels * inner + offsets % inner
    acc = tl.full((BLOCK_SIZE,), float("-inf"), tl.float32)
    for c in range(channels):
        val = tl.load(x_ptr + base + c * inner, mask=mask, other=0.0).to(tl.float32)
        acc = tl.maximum(acc, val)
    tl.store(out_ptr + offsets, acc, mask=mask)


def conv3d(x, conv_weight, conv_bias):
    x = x.contiguous()
    batch, c_in, in_d, in_h, in_w = x.shape
    c_out, ks = conv_weight.shape[0], conv_weight.shape[2]
    assert c_in == conv_weight.shape[1], "wrong number of input channels"
    out_d = in_d - ks + 1
    out_h = in_h - ks + 1
    out_w = in_w - ks + 1
    out = torch.empty((batch, c_out, out_d, out_h, out_w), device=x.device, dtype=x.dtype)
    grid = (triton.cdiv(out_d * out_h * out_w, 256), triton.cdiv(c_out, 16), batch)
    conv3d_fwd[grid](
        x,
        conv_weight.contiguous(),
        conv_bias,
        out,
        c_in,
        c_out,
        in_d,
        in_h,
        in_w,
        out_d,
        out_h,
        out_w,
        KS=ks,
        BLOCK_M=256,
        BLOCK_N=16,
        BLOCK_K=32,
        num_warps=8,
    )
    return out


def apply_scale(x, multiplier):
    out = torch.empty_like(x)
    planes = x.shape[0] * x.shape[1]
    spatial = x.numel() // planes
    grid = (triton.cdiv(planes, 4), triton.cdiv(spatial, 512))
    apply_scale_fwd[grid](x, multiplier, out, planes, x.shape[1], spatial, PLANES=4, BLOCK_SIZE=512)
    return out


def instance_norm(x):
    rows = x.shape[0] * x.shape[1]
    length = x.numel() // rows
    out = torch.empty_like(x)
    mean = torch.empty((rows,), device=x.device, dtype=torch.float32)
    rstd = torch.empty_like(mean)
    instance_stats_fwd[(triton.cdiv(rows, 4),)](x, mean, rstd, rows, length, 1e-5, ROWS=4, BLOCK_SIZE=512)
    instance_norm_fwd[(triton.cdiv(x.numel(), 1024),)](x, mean, rstd, out, x.numel(), length, BLOCK_SIZE=1024)
    return out


def clamp_scale(x, multiplier, clamp_min, clamp_max):
    out = torch.empty_like(x)
    planes = x.shape[0] * x.shape[1]
    spatial = x.numel() // planes
    grid = (triton.cdiv(planes, 4), triton.cdiv(spatial, 512))
    clamp_scale_fwd[grid](
        x, multiplier, out, planes, x.shape[1], spatial, clamp_min, clamp_max, PLANES=4, BLOCK_SIZE=512
    )
    return out


def channel_max(x):
    out = torch.empty((x.shape[0], *x.shape[2:]), device=x.device, dtype=x.dtype)
    positions = x.numel() // x.shape[1]
    inner = math.prod(x.shape[2:])
    channel_max_fwd[(triton.cdiv(positions, 512),)](x, out, positions, x.shape[1], inner, BLOCK_SIZE=512)
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, multiplier_shape, clamp_min, clamp_max):
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size)
        self.multiplier = nn.Parameter(torch.randn(multiplier_shape))
        self.clamp_min = clamp_min
        self.clamp_max = clamp_max

    def forward(self, x):
        assert x.is_cuda
        x = conv3d(x, self.conv.weight, self.conv.bias)
        x = apply_scale(x, self.multiplier)
        x = instance_norm(x)
        x = clamp_scale(x, self.multiplier, self.clamp_min, self.clamp_max)
        return channel_max(x)


batch_size = 128
depth, height, width = 16, 32, 32
in_channels = 3
out_channels = 16
kernel_size = 3
multiplier_shape = (16, 1, 1, 1)
clamp_min = -1.0
clamp_max = 1.0


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, multiplier_shape, clamp_min, clamp_max]
