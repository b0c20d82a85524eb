import math

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _tanh(x):
    return 2.0 * tl.sigmoid(2.0 * x) - 1.0


@triton.jit
def _tanh_scale_bias_fwd(X, Bias, Out, total, channels, spatial, scaling_factor, TILE: tl.constexpr):
    idx = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    ok = idx < total
    ch = (idx // spatial) % channels
    z = tl.load(X + idx, mask=ok, other=0.0).to(tl.float32)
    bias = tl.load(Bias + ch).to(tl.float32)
    z = _tanh(z)
    z = z * scaling_factor
    z = z + bias
    tl.store(Out + idx, z, mask=ok)


@triton.jit
def _max_pool2d_fwd(X, Out, total, H, W, OH, OW, POOL: tl.constexpr, TILE: tl.constexpr):
    idx = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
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


def tanh_scale_bias(x, bias, scaling_factor):
    out = torch.empty_like(x)
    _tanh_scale_bias_fwd[lambda meta: (triton.cdiv(x.numel(), meta["TILE"]),)](
        x, bias, out, x.numel(), x.shape[1], math.prod(x.shape[2:]), scaling_factor, TILE=1024
    )
    return out


def max_pool2d(x, pool_kernel_size):
    batch, channels, in_h, in_w = x.shape
    out_h, out_w = in_h // pool_kernel_size, in_w // pool_kernel_size
    out = x.new_empty((batch, channels, out_h, out_w))
    _max_pool2d_fwd[(triton.cdiv(out.numel(), 1024),)](
        x, out, out.numel(), in_h, in_w, out_h, out_w, POOL=pool_kernel_size, TILE=1024
    )
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, scaling_factor, bias_shape, pool_kernel_size):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.scaling_factor = scaling_factor
        self.bias = nn.Parameter(torch.randn(bias_shape))
        self.pool_kernel_size = pool_kernel_size

    def forward(self, x):
        if not x.is_cuda:
            raise RuntimeError("expected a CUDA tensor")
        x = self.conv(x).contiguous()
        x = tanh_scale_bias(x, self.bias, self.scaling_factor)
        return max_pool2d(x, self.pool_kernel_size)


batch_size = 128
height, width = 256, 256
in_channels = 8
out_channels = 64
kernel_size = 3
scaling_factor = 2.0
bias_shape = (64, 1, 1)
pool_kernel_size = 4


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, scaling_factor, bias_shape, pool_kernel_size]
