# 3-D convolution, group norm and the mean of each sample.

import math

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def conv3d_kernel(
    x_ptr,
    weight_ptr,
    bias_ptr,
    out_ptr,
    N,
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
    pixel = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    co = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    pixel_ok = pixel < N * plane
    image = pixel // plane
    pos = pixel % plane
    ow = pos % OW
    oh = pos // OW % OH
    od = pos // (OH * OW)

    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    depth = C_IN * KS * KS * KS
    for chunk in range(tl.cdiv(depth, BLOCK_K)):
        k = chunk * BLOCK_K + tl.arange(0, BLOCK_K)
        kw = k % KS
        kh = k // KS % KS
        kd = k // (KS * KS) % KS
        ci = k // (KS * KS * KS)
        iz = od[:, None] + kd[None, :]
        ih = oh[:, None] + kh[None, :]
        iw = ow[:, None] + kw[None, :]
        hit = pixel_ok[:, None] & (k < depth)[None, :]
        patch = tl.load(
            x_ptr + (((image[:, None] * C_IN + ci[None, :]) * D + iz) * H + ih) * W + iw, mask=hit, other=0.0
        )
        filt = tl.load(
            weight_ptr + co[None, :] * depth + k[:, None],
            mask=(k < depth)[:, None] & (co < C_OUT)[None, :],
            other=0.0,
        )
        acc += tl.dot(patch, filt)

    acc += tl.load(bias_ptr + co, mask=co < C_OUT, other=0.0).to(tl.float32)[None, :]
    tl.store(
        out_ptr + (image[:, None] * C_OUT + co[None, :]) * plane + pos[:, None],
        acc,
        mask=pixel_ok[:, None] & (co < C_OUT)[None, :],
    )


@triton.jit
def group_stats_kernel(x_ptr, mean_ptr, rstd_ptr, length, eps, BS: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    acc = tl.zeros((BS,), dtype=tl.float32)
    for chunk in range(tl.cdiv(length, BS)):
        col = chunk * BS + tl.arange(0, BS)
        valid = col < length
        a = tl.load(x_ptr + row * length + col, mask=valid, other=0.0).to(tl.float32)
        acc += a
    mean = tl.sum(acc, axis=0) / length

    squares = tl.zeros((BS,), dtype=tl.float32)
    for chunk in range(tl.cdiv(length, BS)):
        col = chunk * BS + tl.arange(0, BS)
        valid = col < length
        a = tl.load(x_ptr + row * length + col, mask=valid, other=0.0).to(tl.float32)
        centred = tl.where(valid, a - mean, 0.0)
        squares += centred * centred
    rstd = 1.0 / tl.sqrt(tl.sum(squares, axis=0) / length + eps)
    tl.store(mean_ptr + row, mean)
    tl.store(rstd_ptr + row, rstd)


@triton.jit
def group_norm_kernel(
    x_ptr,
    mean_ptr,
    rstd_ptr,
    gamma_ptr,
    beta_ptr,
    out_ptr,
    count,
    length,
    channels,
    spatial,
    BS: tl.constexpr,
):
    i = tl.program_id(0).to(tl.int64) * BS + tl.arange(0, BS)
    valid = i < count
    a = tl.load(x_ptr + i, mask=valid, other=0.0).to(tl.float32)
    mean = tl.load(mean_ptr + i // length, mask=valid, other=0.0)
    rstd = tl.load(rstd_ptr + i // length, mask=valid, other=0.0)
    ch = i // spatial % channels
    gamma = tl.load(gamma_ptr + ch).to(tl.float32)
    beta = tl.load(beta_ptr + ch).to(tl.float32)
    tl.store(out_ptr + i, (a - mean) * rstd * gamma + beta, mask=valid)


@triton.jit
def sample_mean_kernel(x_ptr, out_ptr, length, BS: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    acc = tl.zeros((BS,), dtype=tl.float32)
    for chunk in range(tl.cdiv(length, BS)):
        col = chunk * BS + tl.arange(0, BS)
        valid = col < length
        a = tl.load(x_ptr + row * length + col, mask=valid, other=0.0).to(tl.float32)
        acc += a
    tl.store(out_ptr + row, tl.sum(acc, axis=0) / length)


def conv3d(x, conv_weight, conv_bias):
    x = x.contiguous()
    batch, c_in, in_d, in_h, in_w = x.shape
    c_out, ks = conv_weight.shape[0], conv_weight.shape[2]
    assert c_in == conv_weight.shape[1], "wrong number of input channels"
    out_d = in_d - ks + 1
    out_h = in_h - ks + 1
    out_w = in_w - ks + 1
    out = x.new_empty((batch, c_out, out_d, out_h, out_w))
    grid = (triton.cdiv(batch * out_d * out_h * out_w, 128), triton.cdiv(c_out, 32))
    conv3d_kernel[grid](
        x,
        conv_weight.contiguous(),
        conv_bias,
        out,
        batch,
        c_in,
        c_out,
        in_d,
        in_h,
        in_w,
        out_d,
        out_h,
        out_w,
        KS=ks,
        BLOCK_M=128,
        BLOCK_N=32,
        BLOCK_K=32,
    )
    return out


def group_norm(x, gn_weight, gn_bias, num_groups):
    rows = x.shape[0] * num_groups
    length = x.numel() // rows
    spatial = math.prod(x.shape[2:])
    out = torch.empty_like(x)
    mean = x.new_empty((rows,), dtype=torch.float32)
    rstd = torch.empty_like(mean)
    group_stats_kernel[(rows,)](x, mean, rstd, length, 1e-5, BS=2048)
    group_norm_kernel[(triton.cdiv(x.numel(), 2048),)](
        x, mean, rstd, gn_weight, gn_bias, out, x.numel(), length, x.shape[1], spatial, BS=2048
    )
    return out


def sample_mean(x):
    rows = x.shape[0]
    length = x.numel() // rows
    out = x.new_empty((rows,))
    sample_mean_kernel[(rows,)](x, out, length, BS=2048)
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, num_groups):
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size)
        self.group_norm = nn.GroupNorm(num_groups, out_channels)
        self.num_groups = num_groups

    def forward(self, x):
        if not x.is_cuda:
            raise RuntimeError("expected a CUDA tensor")
        x = conv3d(x, self.conv.weight, self.conv.bias)
        x = group_norm(x, self.group_norm.weight, self.group_norm.bias, self.num_groups)
        return sample_mean(x)


batch_size = 128
depth, height, width = 24, 32, 32
in_channels = 3
out_channels = 24
kernel_size = 3
num_groups = 8


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, num_groups]
