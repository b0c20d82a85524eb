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
    for chunk in range(tl.cdiv(depth, BLOCK_K)):
        k = chunk * BLOCK_K + tl.arange(0, BLOCK_K)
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
def triton_channel_softmax(
    x_ptr, out_ptr, numel, channels, inner, BLOCK_C: tl.constexpr, BLOCK: tl.constexpr
):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    mask = offs < numel
    base = offs // inner * channels * inner + offs % inner
    ch = tl.arange(0, BLOCK_C)
    where = base[None, :] + ch[:, None] * inner
    live = (ch < channels)[:, None] & mask[None, :]
    v = tl.load(x_ptr + where, mask=live, other=0.0).to(tl.float32)
    v = tl.where((ch < channels)[:, None], v, float("-inf"))
    e = tl.exp(v - tl.max(v, axis=0)[None, :])
    tl.store(out_ptr + where, e / tl.sum(e, axis=0)[None, :], mask=live)


@triton.jit
def triton_max_pool3d(x_ptr, out_ptr, numel, D, H, W, OD, OH, OW, POOL: tl.constexpr, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    mask = offs < numel
    ow = offs % OW
    oh = offs // OW % OH
    od = offs // (OW * OH) % OD
    plane = offs // (OW * OH * OD)
    corner = ((plane * D + od * POOL) * H + oh * POOL) * W + ow * POOL
    best = tl.full((BLOCK,), float("-inf"), tl.float32)
    for kd in range(POOL):
        for kh in range(POOL):
            for kw in range(POOL):
                v = tl.load(x_ptr + corner + (kd * H + kh) * W + kw, mask=mask, other=0.0).to(tl.float32)
                best = tl.maximum(best, v)
    tl.store(out_ptr + offs, best, mask=mask)


def conv3d(x, conv_weight, conv_bias):
    x = x.contiguous()
    batch, c_in, in_d, in_h, in_w = x.shape
    c_out, ks = conv_weight.shape[0], conv_weight.shape[2]
    assert c_in == conv_weight.shape[1], "wrong number of input channels"
    out_d = in_d - ks + 1
    out_h = in_h - ks + 1
    out_w = in_w - ks + 1
    out = x.new_empty((batch, c_out, out_d, out_h, out_w))
    grid = (triton.cdiv(out_d * out_h * out_w, 256), triton.cdiv(c_out, 16), batch)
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
        BLOCK_M=256,
        BLOCK_N=16,
        BLOCK_K=32,
        num_warps=8,
    )
    return out


def channel_softmax(x):
    out = torch.empty_like(x)
    positions = x.numel() // x.shape[1]
    inner = math.prod(x.shape[2:])
    triton_channel_softmax[(triton.cdiv(positions, 256),)](
        x, out, positions, x.shape[1], inner, BLOCK_C=triton.next_power_of_2(x.shape[1]), BLOCK=256
    )
    return out


def max_pool3d(x, pool_kernel_size):
    batch, channels, in_d, in_h, in_w = x.shape
    out_d, out_h, out_w = in_d // pool_kernel_size, in_h // pool_kernel_size, in_w // pool_kernel_size
    out = x.new_empty((batch, channels, out_d, out_h, out_w))
    triton_max_pool3d[(triton.cdiv(out.numel(), 1024),)](
        x, out, out.numel(), in_d, in_h, in_w, out_d, out_h, out_w, POOL=pool_kernel_size, BLOCK=1024
    )
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, pool_kernel_size):
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size)
        self.pool_kernel_size = pool_kernel_size

    def forward(self, x):
        x = conv3d(x, self.conv.weight, self.conv.bias)
        x = channel_softmax(x)
        x = max_pool3d(x, self.pool_kernel_size)
        return max_pool3d(x, self.pool_kernel_size)


batch_size = 128
depth, height, width = 16, 32, 32
in_channels = 3
out_channels = 16
kernel_size = 3
pool_kernel_size = 2


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, pool_kernel_size]
