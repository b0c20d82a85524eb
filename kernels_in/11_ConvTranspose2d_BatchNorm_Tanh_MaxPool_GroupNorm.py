# 2-D transposed convolution, batch norm, tanh, max pooling and group norm.

import math

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _conv_transpose2d_kernel(
    X,
    Weight,
    Bias,
    Out,
    C_IN,
    C_OUT,
    H,
    W,
    OH,
    OW,
    KS: tl.constexpr,
    STRIDE: tl.constexpr,
    PAD: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    plane = OH * OW
    image = tl.program_id(2).to(tl.int64)
    pixel = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    co = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    pixel_ok = pixel < plane
    ow = pixel % OW
    oh = pixel // OW

    acc = tl.zeros((BLOCK_N, BLOCK_M), dtype=tl.float32)
    taps = KS * KS
    depth = C_IN * taps
    for chunk in range(tl.cdiv(depth, BLOCK_K)):
        k = chunk * BLOCK_K + tl.arange(0, BLOCK_K)
        kw = k % KS
        kh = k // KS % KS
        ci = k // (KS * KS)
        # a tap counts only where it lands on an input pixel
        th = oh[None, :] + PAD - kh[:, None]
        ih = th // STRIDE
        tw = ow[None, :] + PAD - kw[:, None]
        iw = tw // STRIDE
        hit = pixel_ok[None, :] & (k < depth)[:, None]
        hit = hit & (th >= 0) & (th % STRIDE == 0) & (ih < H)
        hit = hit & (tw >= 0) & (tw % STRIDE == 0) & (iw < W)
        patch = tl.load(X + ((image * C_IN + ci[:, None]) * H + ih) * W + iw, mask=hit, other=0.0)
        filt = tl.load(
            Weight + (ci[None, :] * C_OUT + co[:, None]) * taps + (k % taps)[None, :],
            mask=(k < depth)[None, :] & (co < C_OUT)[:, None],
            other=0.0,
        )
        acc = tl.dot(filt, patch, acc)

    acc += tl.load(Bias + co, mask=co < C_OUT, other=0.0).to(tl.float32)[:, None]
    tl.store(
        Out + (image * C_OUT + co[:, None]) * plane + pixel[None, :],
        acc,
        mask=pixel_ok[None, :] & (co < C_OUT)[:, None],
    )


@triton.jit
def _batch_norm_tanh_kernel(
    X, BnWeight, BnBias, RunningMean, RunningVar, Out, total, channels, spatial, TILE: tl.constexpr
):
    idx = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = idx < total
    ch = (idx // spatial) % channels
    z = tl.load(X + idx, mask=ok, other=0.0).to(tl.float32)
    bn_weight = tl.load(BnWeight + ch).to(tl.float32)
    bn_bias = tl.load(BnBias + ch).to(tl.float32)
    running_mean = tl.load(RunningMean + ch).to(tl.float32)
    running_var = tl.load(RunningVar + ch).to(tl.float32)
    z = (z - running_mean) / tl.sqrt(running_var + 1e-5) * bn_weight + bn_bias
    decay = tl.exp(-2.0 * tl.abs(z))
    z = tl.where(z < 0, -1.0, 1.0) * (1.0 - decay) / (1.0 + decay)
    tl.store(Out + idx, z, mask=ok)


@triton.jit
def _max_pool2d_kernel(X, Out, total, H, W, OH, OW, POOL: tl.constexpr, TILE: tl.constexpr):
    idx = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = idx < total
    ow = idx % OW
    oh = idx // OW % OH
    plane = idx // (OW * OH)
    corner = (plane * H + oh * POOL) * W + ow * POOL
    best = tl.full((TILE,), float("-inf"), tl.float32)
    for kh in tl.static_range(POOL):
        for kw in tl.static_range(POOL):
            z = tl.load(X + corner + kh * W + kw, mask=ok, other=0.0).to(tl.float32)
            best = tl.maximum(best, z)
    tl.store(Out + idx, best, mask=ok)


@triton.jit
def _group_norm_kernel(X, Gamma, Beta, Out, length, spatial, groups, eps, TILE: tl.constexpr):
    row = tl.program_id(0)
    acc = tl.zeros((TILE,), dtype=tl.float32)
    for chunk in range(tl.cdiv(length, TILE)):
        col = chunk * TILE + tl.arange(0, TILE)
        ok = col < length
        z = tl.load(X + row * length + col, mask=ok, other=0.0).to(tl.float32)
        acc += z
    mean = tl.sum(acc, axis=0) / length

    squares = tl.zeros((TILE,), dtype=tl.float32)
    for chunk in range(tl.cdiv(length, TILE)):
        col = chunk * TILE + tl.arange(0, TILE)
        ok = col < length
        z = tl.load(X + row * length + col, mask=ok, other=0.0).to(tl.float32)
        centred = tl.where(ok, z - mean, 0.0)
        squares += centred * centred
    rstd = 1.0 / tl.sqrt(tl.sum(squares, axis=0) / length + eps)

    first = row % groups * (length // spatial)
    for chunk in range(tl.cdiv(length, TILE)):
        col = chunk * TILE + tl.arange(0, TILE)
        ok = col < length
        z = tl.load(X + row * length + col, mask=ok, other=0.0).to(tl.float32)
        ch = first + col // spatial
        gamma = tl.load(Gamma + ch, mask=ok, other=0.0).to(tl.float32)
        beta = tl.load(Beta + ch, mask=ok, other=0.0).to(tl.float32)
        tl.store(Out + row * length + col, (z - mean) * rstd * gamma + beta, mask=ok)


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, stride, padding, num_groups):
        super().__init__()
        bound = (out_channels * kernel_size**2) ** -0.5
        shape = (in_channels, out_channels, kernel_size, kernel_size)
        self.conv_weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.conv_bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound))
        self.stride = stride
        self.padding = padding
        self.bn_weight = nn.Parameter(torch.ones(out_channels))
        self.bn_bias = nn.Parameter(torch.zeros(out_channels))
        self.register_buffer("running_mean", torch.zeros(out_channels))
        self.register_buffer("running_var", torch.ones(out_channels))
        assert out_channels % num_groups == 0
        self.gn_weight = nn.Parameter(torch.ones(out_channels))
        self.gn_bias = nn.Parameter(torch.zeros(out_channels))
        self.num_groups = num_groups

    def forward(self, x):
        if not x.is_cuda:
            raise RuntimeError("expected a CUDA tensor")
        x = x.contiguous()
        batch, c_in, in_h, in_w = x.shape
        c_out, ks = self.conv_weight.shape[1], self.conv_weight.shape[2]
        assert c_in == self.conv_weight.shape[0], "wrong number of input channels"
        out_h = (in_h - 1) * self.stride - 2 * self.padding + ks
        out_w = (in_w - 1) * self.stride - 2 * self.padding + ks
        conv_out = torch.empty((batch, c_out, out_h, out_w), device=x.device, dtype=x.dtype)
        grid = (triton.cdiv(out_h * out_w, 128), triton.cdiv(c_out, 64), batch)
        _conv_transpose2d_kernel[grid](
            x,
            self.conv_weight.contiguous(),
            self.conv_bias,
            conv_out,
            c_in,
            c_out,
            in_h,
            in_w,
            out_h,
            out_w,
            KS=ks,
            STRIDE=self.stride,
            PAD=self.padding,
            BLOCK_M=128,
            BLOCK_N=64,
            BLOCK_K=32,
            num_warps=8,
        )

        h = torch.empty_like(conv_out)
        grid = (triton.cdiv(conv_out.numel(), 1024),)
        _batch_norm_tanh_kernel[grid](
            conv_out,
            self.bn_weight,
            self.bn_bias,
            self.running_mean,
            self.running_var,
            h,
            conv_out.numel(),
            conv_out.shape[1],
            math.prod(conv_out.shape[2:]),
            TILE=1024,
        )

        batch, channels, in_h, in_w = h.shape
        out_h, out_w = in_h // 2, in_w // 2
        pooled = torch.empty((batch, channels, out_h, out_w), device=h.device, dtype=h.dtype)
        _max_pool2d_kernel[(triton.cdiv(pooled.numel(), 1024),)](
            h, pooled, pooled.numel(), in_h, in_w, out_h, out_w, POOL=2, TILE=1024
        )

        rows = pooled.shape[0] * self.num_groups
        length = pooled.numel() // rows
        spatial = math.prod(pooled.shape[2:])
        out = torch.empty_like(pooled)
        _group_norm_kernel[(rows,)](
            pooled,
            self.gn_weight,
            self.gn_bias,
            out,
            length,
            spatial,
            self.num_groups,
            1e-5,
            TILE=2048,
            num_warps=8,
        )
        return out


batch_size = 512
height, width = 32, 32
in_channels = 64
out_channels = 128
kernel_size = 5
stride = 1
padding = 1
num_groups = 8


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding, num_groups]
