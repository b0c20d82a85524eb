import math

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def conv2d_kernel(
    src,
    weight_ptr,
    bias_ptr,
    dst,
    N,
    C_IN,
    C_OUT,
    H,
    W,
    OH,
    OW,
    KS: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    plane = OH * OW
    pixel = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    co = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    pixel_ok = pixel < N * plane
    image = pixel // plane
    pos = pixel % plane
    ow = pos % OW
    oh = pos // OW

    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    depth = C_IN * KS * KS
    for start in range(0, depth, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        kw = k % KS
        kh = k // KS % KS
        ci = k // (KS * KS)
        ih = oh[:, None] + kh[None, :]
        iw = ow[:, None] + kw[None, :]
        hit = pixel_ok[:, None] & (k < depth)[None, :]
        patch = tl.load(src + ((image[:, None] * C_IN + ci[None, :]) * H + ih) * W + iw, mask=hit, other=0.0)
        filt = tl.load(
            weight_ptr + co[None, :] * depth + k[:, None],
            mask=(k < depth)[:, None] & (co < C_OUT)[None, :],
            other=0.0,
        )
        acc += tl.dot(patch, filt)

    acc += tl.load(bias_ptr + co, mask=co < C_OUT, other=0.0).to(tl.float32)[None, :]
    tl.store(
        dst + (image[:, None] * C_OUT + co[None, :]) * plane + pos[:, None],
        acc,
        mask=pixel_ok[:, None] & (co < C_OUT)[None, :],
    )


@triton.jit
def group_norm_kernel(src, gamma_ptr, beta_ptr, dst, length, spatial, groups, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    acc = tl.zeros((BLOCK,), dtype=tl.float32)
    for start in range(0, length, BLOCK):
        col = start + tl.arange(0, BLOCK)
        mask = col < length
        v = tl.load(src + row * length + col, mask=mask, other=0.0).to(tl.float32)
        acc += v
    mean = tl.sum(acc, axis=0) / length

    squares = tl.zeros((BLOCK,), dtype=tl.float32)
    for start in range(0, length, BLOCK):
        col = start + tl.arange(0, BLOCK)
        mask = col < length
        v = tl.load(src + row * length + col, mask=mask, other=0.0).to(tl.float32)
        centred = tl.where(mask, v - mean, 0.0)
        squares += centred * centred
    rstd = 1.0 / tl.sqrt(tl.sum(squares, axis=0) / length + eps)

    first = row % groups * (length // spatial)
    for start in range(0, length, BLOCK):
        col = start + tl.arange(0, BLOCK)
        mask = col < length
        v = tl.load(src + row * length + col, mask=mask, other=0.0).to(tl.float32)
        ch = first + col // spatial
        gamma = tl.load(gamma_ptr + ch, mask=mask, other=0.0).to(tl.float32)
        beta = tl.load(beta_ptr + ch, mask=mask, other=0.0).to(tl.float32)
        tl.store(dst + row * length + col, (v - mean) * rstd * gamma + beta, mask=mask)


@triton.jit
def apply_scale_kernel(src, scale_ptr, numel, channels, spatial, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offs < numel
    ch = (offs // spatial) % channels
    v = tl.load(src + offs, mask=mask, other=0.0).to(tl.float32)
    scale = tl.load(scale_ptr + ch).to(tl.float32)
    v = v * scale
    tl.store(src + offs, v, mask=mask)


@triton.jit
def max_pool2d_kernel(src, dst, numel, H, W, OH, OW, POOL: tl.constexpr, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offs < numel
    ow = offs % OW
    oh = offs // OW % OH
    plane = offs // (OW * OH)
    corner = (plane * H + oh * POOL) * W + ow * POOL
    best = tl.full((BLOCK,), float("-inf"), tl.float32)
    for kh in tl.static_range(POOL):
        for kw in tl.static_range(POOL):
            v = tl.load(src + corner + kh * W + kw, mask=mask, other=0.0).to(tl.float32)
            best = tl.maximum(best, v)
    tl.store(dst + offs, best, mask=mask)


@triton.jit
def clamp_kernel(src, numel, clamp_min, clamp_max, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offs < numel
    v = tl.load(src + offs, mask=mask, other=0.0).to(tl.float32)
    v = tl.minimum(tl.maximum(v, clamp_min), clamp_max)
    tl.store(src + offs, v, mask=mask)


def conv2d(x, conv_weight, conv_bias):
    x = x.contiguous()
    batch, c_in, in_h, in_w = x.shape
    c_out, ks = conv_weight.shape[0], conv_weight.shape[2]
    assert c_in == conv_weight.shape[1], "wrong number of input channels"
    out_h = in_h - ks + 1
    out_w = in_w - ks + 1
    out = x.new_empty((batch, c_out, out_h, out_w))
    grid = (triton.cdiv(batch * out_h * out_w, 128), triton.cdiv(c_out, 64))
    conv2d_kernel[grid](
        x,
        conv_weight.contiguous(),
        conv_bias,
        out,
        batch,
        c_in,
        c_out,
        in_h,
        in_w,
        out_h,
        out_w,
        KS=ks,
        BLOCK_M=128,
        BLOCK_N=64,
        BLOCK_K=32,
    )
    return out


def group_norm(x, gn_weight, gn_bias, num_groups):
    rows = x.shape[0] * num_groups
    length = x.numel() // rows
    spatial = math.prod(x.shape[2:])
    out = torch.empty_like(x)
    group_norm_kernel[(rows,)](
        x, gn_weight, gn_bias, out, length, spatial, num_groups, 1e-5, BLOCK=2048, num_warps=8
    )
    return out


def apply_scale_(x, scale):
    apply_scale_kernel[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](
        x, scale, x.numel(), x.shape[1], math.prod(x.shape[2:]), BLOCK=1024
    )
    return x


def max_pool2d(x, pool_kernel_size):
    batch, channels, in_h, in_w = x.shape
    out_h, out_w = in_h // pool_kernel_size, in_w // pool_kernel_size
    out = x.new_empty((batch, channels, out_h, out_w))
    max_pool2d_kernel[(triton.cdiv(out.numel(), 1024),)](
        x, out, out.numel(), in_h, in_w, out_h, out_w, POOL=pool_kernel_size, BLOCK=1024
    )
    return out


def clamp_(x, clamp_min, clamp_max):
    clamp_kernel[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](
        x, x.numel(), clamp_min, clamp_max, BLOCK=1024
    )
    return x


class Model(nn.Module):
    def __init__(
        self,
        in_channels,
        out_channels,
        kernel_size,
        num_groups,
        scale_shape,
        pool_kernel_size,
        clamp_min,
        clamp_max,
    ):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.group_norm = nn.GroupNorm(num_groups, out_channels)
        self.num_groups = num_groups
        self.scale = nn.Parameter(torch.randn(scale_shape))
        self.pool_kernel_size = pool_kernel_size
        self.clamp_min = clamp_min
        self.clamp_max = clamp_max

    def forward(self, x):
        x = conv2d(x, self.conv.weight, self.conv.bias)
        x = group_norm(x, self.group_norm.weight, self.group_norm.bias, self.num_groups)
        x = apply_scale_(x, self.scale)
        x = max_pool2d(x, self.pool_kernel_size)
        return clamp_(x, self.clamp_min, self.clamp_max)


batch_size = 128
height, width = 128, 128
in_channels = 8
out_channels = 64
kernel_size = 3
num_groups = 16
scale_shape = (64, 1, 1)
pool_kernel_size = 4
clamp_min = 0.0
clamp_max = 1.0


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [
        in_channels,
        out_channels,
        kernel_size,
        num_groups,
        scale_shape,
        pool_kernel_size,
        clamp_min,
        clamp_max,
    ]
