import math

import torch
import torch.nn as nn
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def _max_pool3d_fwd(x_ptr, out_ptr, total, D, H, W, OD, OH, OW, POOL: tl.constexpr, TILE: tl.constexpr):
    idx = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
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
                z = tl.load(x_ptr + corner + (kd * H + kh) * W + kw, mask=ok, other=0.0).to(tl.float32)
                best = tl.maximum(best, z)
    tl.store(out_ptr + idx, best, mask=ok)


@triton.jit
def _channel_sum_fwd(x_ptr, out_ptr, total, channels, inner, TILE: tl.constexpr):
    idx = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    ok = idx < total
    base = idx // inner * channels * inner + idx % inner
    acc = tl.full((TILE,), 0.0, tl.float32)
    for c in range(channels):
        z = tl.load(x_ptr + base + c * inner, mask=ok, other=0.0).to(tl.float32)
        acc += z
    tl.store(out_ptr + idx, acc, mask=ok)


def max_pool3d(x, window):
    batch, channels, in_d, in_h, in_w = x.shape
    out_d, out_h, out_w = in_d // window, in_h // window, in_w // window
    out = torch.empty((batch, channels, out_d, out_h, out_w), device="cuda", dtype=x.dtype)
    _max_pool3d_fwd[(triton.cdiv(out.numel(), 512),)](
        x, out, out.numel(), in_d, in_h, in_w, out_d, out_h, out_w, POOL=window, TILE=512
    )
    return out


def channel_sum(x):
    out = torch.empty((x.shape[0], 1, *x.shape[2:]), device="cuda", dtype=x.dtype)
    positions = x.numel() // x.shape[1]
    inner = math.prod(x.shape[2:])
    _channel_sum_fwd[(triton.cdiv(positions, 512),)](x, out, positions, x.shape[1], inner, TILE=512)
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, stride, padding):
        super().__init__()
        bound = (out_channels * kernel_size**3) ** -0.5
        shape = (in_channels, out_channels, kernel_size, kernel_size, kernel_size)
        self.conv_weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.conv_bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound))
        self.stride = stride
        self.padding = padding

    def forward(self, x):
        x = F.conv_transpose3d(
            x, self.conv_weight, self.conv_bias, stride=self.stride, padding=self.padding
        ).contiguous()
        x = max_pool3d(x, 2)
        x = max_pool3d(x, 3)
        return channel_sum(x)


batch_size = 16
depth, height, width = 32, 32, 32
in_channels = 32
out_channels = 64
kernel_size = 5
stride = 2
padding = 2


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding]
