import math

import torch
import torch.nn as nn
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def triton_max_pool3d(p_x, p_out, total, D, H, W, OD, OH, OW, POOL: tl.constexpr, TILE: tl.constexpr):
    idx = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = idx < total
    ow = idx % OW
    oh = idx // OW % OH
    od = idx // (OW * OH) % OD
    plane = idx // (OW * OH * OD)
    corner = ((plane * D + od * POOL) * H + oh * POOL) * W + ow * POOL
    best = tl.full((TILE,), float("-inf"), tl.float32)
    for kd in tl.static_range(POOL):
        for kh in tl.static_range(POOL):
            for kw in tl.static_range(POOL):
                z = tl.load(p_x + corner + (kd * H + kh) * W + kw, mask=ok, other=0.0).to(tl.float32)
                best = tl.maximum(best, z)
    tl.store(p_out + idx, best, mask=ok)


@triton.jit
def triton_channel_softmax(p_x, p_out, total, channels, inner, TILE: tl.constexpr):
    idx = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = idx < total
    base = idx // inner * channels * inner + idx % inner
    peak = tl.full((TILE,), float("-inf"), tl.float32)
    for c in range(channels):
        z = tl.load(p_x + base + c * inner, mask=ok, other=0.0).to(tl.float32)
        peak = tl.maximum(peak, z)
    denom = tl.zeros((TILE,), dtype=tl.float32)
    for c in range(channels):
        z = tl.load(p_x + base + c * inner, mask=ok, other=0.0).to(tl.float32)
        denom += tl.exp(z - peak)
    for c in range(channels):
        z = tl.load(p_x + base + c * inner, mask=ok, other=0.0).to(tl.float32)
        tl.store(p_out + base + c * inner, tl.exp(z - peak) / denom, mask=ok)


@triton.jit
def triton_subtract_swish(p_x, p_subtract, p_out, total, channels, spatial, TILE: tl.constexpr):
    idx = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = idx < total
    ch = (idx // spatial) % channels
    z = tl.load(p_x + idx, mask=ok, other=0.0).to(tl.float32)
    subtract = tl.load(p_subtract + ch).to(tl.float32)
    z = z - subtract
    z = z * tl.sigmoid(z)
    tl.store(p_out + idx, z, mask=ok)


@triton.jit
def triton_channel_max(p_x, p_out, total, channels, inner, TILE: tl.constexpr):
    idx = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = idx < total
    base = idx // inner * channels * inner + idx % inner
    acc = tl.full((TILE,), float("-inf"), tl.float32)
    for c in range(channels):
        z = tl.load(p_x + base + c * inner, mask=ok, other=0.0).to(tl.float32)
        acc = tl.maximum(acc, z)
    tl.store(p_out + idx, acc, mask=ok)


class Model(nn.Module):
    def __init__(
        self, in_channels, out_channels, kernel_size, stride, padding, output_padding, pool_kernel_size
    ):
        super().__init__()
        bound = (out_channels * kernel_size**3) ** -0.5
        shape = (in_channels, out_channels, kernel_size, kernel_size, kernel_size)
        self.conv_weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.conv_bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound))
        self.stride = stride
        self.padding = padding
        self.output_padding = output_padding
        self.pool_kernel_size = pool_kernel_size
        self.subtract = nn.Parameter(torch.randn(out_channels))

    def forward(self, x):
        assert x.is_cuda
        conv_out = F.conv_transpose3d(
            x,
            self.conv_weight,
            self.conv_bias,
            stride=self.stride,
            padding=self.padding,
            output_padding=self.output_padding,
        ).contiguous()

        batch, channels, in_d, in_h, in_w = conv_out.shape
        out_d, out_h, out_w = (
            in_d // self.pool_kernel_size,
            in_h // self.pool_kernel_size,
            in_w // self.pool_kernel_size,
        )
        pooled = torch.empty((batch, channels, out_d, out_h, out_w), device="cuda", dtype=conv_out.dtype)
        triton_max_pool3d[(triton.cdiv(pooled.numel(), 512),)](
            conv_out,
            pooled,
            pooled.numel(),
            in_d,
            in_h,
            in_w,
            out_d,
            out_h,
            out_w,
            POOL=self.pool_kernel_size,
            TILE=512,
        )

        probs = torch.empty_like(pooled)
        positions = pooled.numel() // pooled.shape[1]
        inner = math.prod(pooled.shape[2:])
        triton_channel_softmax[(triton.cdiv(positions, 512),)](
            pooled, probs, positions, pooled.shape[1], inner, TILE=512
        )

        mapped = torch.empty_like(probs)
        triton_subtract_swish[(triton.cdiv(probs.numel(), 2048),)](
            probs, self.subtract, mapped, probs.numel(), probs.shape[1], math.prod(probs.shape[2:]), TILE=2048
        )

        out = torch.empty((mapped.shape[0], *mapped.shape[2:]), device="cuda", dtype=mapped.dtype)
        positions = mapped.numel() // mapped.shape[1]
        inner = math.prod(mapped.shape[2:])
        triton_channel_max[(triton.cdiv(positions, 512),)](
            mapped, out, positions, mapped.shape[1], inner, TILE=512
        )
        return out


batch_size = 128
depth, height, width = 16, 32, 32
in_channels = 3
out_channels = 16
kernel_size = 3
stride = 2
padding = 1
output_padding = 1
pool_kernel_size = 2


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding, output_padding, pool_kernel_size]
