import math

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def triton_conv3d(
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
def triton_depth_min(x_ptr, out_ptr, n_elements, depth, inner, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    base = offsets // inner * depth * inner + offsets % inner
    acc = tl.full((BLOCK_SIZE,), float("inf"), tl.float32)
    for d in range(depth):
        val = tl.load(x_ptr + base + d * inner, mask=mask, other=0.0).to(tl.float32)
        acc = tl.minimum(acc, val)
    tl.store(out_ptr + offsets, acc, mask=mask)


@triton.jit
def triton_channel_softmax(x_ptr, out_ptr, n_elements, channels, inner, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    base = offsets // inner * channels * inner + offsets % inner
    peak = tl.full((BLOCK_SIZE,), float("-inf"), tl.float32)
    for c in range(channels):
        val = tl.load(x_ptr + base + c * inner, mask=mask, other=0.0).to(tl.float32)
        peak = tl.maximum(peak, val)
    denom = tl.zeros((BLOCK_SIZE,), dtype=tl.float32)
    for c in range(channels):
        val = tl.load(x_ptr + base + c * inner, mask=mask, other=0.0).to(tl.float32)
        denom += tl.exp(val - peak)
    for c in range(channels):
        val = tl.load(x_ptr + base + c * inner, mask=mask, other=0.0).to(tl.float32)
        tl.store(out_ptr + base + c * inner, tl.exp(val - peak) / denom, mask=mask)


def conv3d(x, conv_weight, conv_bias):
    x = x.contiguous()
    batch, c_in, in_d, in_h, in_w = x.shape
    c_out, ks = conv_weight.shape[0], conv_weight.shape[2]
    assert c_in == conv_weight.shape[1], "wrong number of input channels"
    out_d = in_d - ks + 1
    out_h = in_h - ks + 1
    out_w = in_w - ks + 1
    out = torch.empty((batch, c_out, out_d, out_h, out_w), device="cuda", dtype=x.dtype)
    grid = (triton.cdiv(out_d * out_h * out_w, 128), triton.cdiv(c_out, 32), batch)
    triton_conv3d[grid](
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
        BLOCK_M=128,
        BLOCK_N=32,
        BLOCK_K=32,
    )
    return out


def depth_min(x):
    out = torch.empty((*x.shape[:2], *x.shape[3:]), device="cuda", dtype=x.dtype)
    positions = x.numel() // x.shape[2]
    inner = math.prod(x.shape[3:])
    triton_depth_min[(triton.cdiv(positions, 512),)](x, out, positions, x.shape[2], inner, BLOCK_SIZE=512)
    return out


def channel_softmax(x):
    out = torch.empty_like(x)
    positions = x.numel() // x.shape[1]
    inner = math.prod(x.shape[2:])
    triton_channel_softmax[(triton.cdiv(positions, 512),)](
        x, out, positions, x.shape[1], inner, BLOCK_SIZE=512
    )
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size):
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size)

    def forward(self, x):
        if not x.is_cuda:
            raise RuntimeError("expected a CUDA tensor")
        x = conv3d(x, self.conv.weight, self.conv.bias)
        x = depth_min(x)
        return channel_softmax(x)


batch_size = 128
depth, height, width = 24, 32, 32
in_channels = 3
out_channels = 24
kernel_size = 3


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size]
