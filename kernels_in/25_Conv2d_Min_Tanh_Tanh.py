import math

import torch
import torch.nn as nn
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def tanh(x):
    return 2.0 * tl.sigmoid(2.0 * x) - 1.0


@triton.jit
def channel_min_kernel(p_x, p_out, total, channels, inner, BLOCK_C: tl.constexpr, TILE: tl.constexpr):
    idx = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    ok = idx < total
    base = idx // inner * channels * inner + idx % inner
    ch = tl.arange(0, BLOCK_C)
    where = base[None, :] + ch[:, None] * inner
    live = (ch < channels)[:, None] & ok[None, :]
    z = tl.load(p_x + where, mask=live, other=0.0).to(tl.float32)
    z = tl.where((ch < channels)[:, None], z, float("inf"))
    tl.store(p_out + idx, tl.min(z, axis=0), mask=ok)


@triton.jit
def tanh_kernel(p_x, total, TILE: tl.constexpr):
    idx = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    ok = idx < total
    z = tl.load(p_x + idx, mask=ok, other=0.0).to(tl.float32)
    z = tanh(z)
    tl.store(p_x + idx, z, mask=ok)


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size):
        super().__init__()
        bound = (in_channels * kernel_size**2) ** -0.5
        shape = (out_channels, in_channels, kernel_size, kernel_size)
        self.conv_weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.conv_bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound))

    def forward(self, x):
        if not x.is_cuda:
            raise RuntimeError("expected a CUDA tensor")
        conv_out = F.conv2d(x, self.conv_weight, self.conv_bias).contiguous()

        out = torch.empty((conv_out.shape[0], 1, *conv_out.shape[2:]), device="cuda", dtype=conv_out.dtype)
        positions = conv_out.numel() // conv_out.shape[1]
        inner = math.prod(conv_out.shape[2:])
        channel_min_kernel[(triton.cdiv(positions, 128),)](
            conv_out,
            out,
            positions,
            conv_out.shape[1],
            inner,
            BLOCK_C=triton.next_power_of_2(conv_out.shape[1]),
            TILE=128,
        )

        tanh_kernel[(triton.cdiv(out.numel(), 4096),)](out, out.numel(), TILE=4096)

        tanh_kernel[(triton.cdiv(out.numel(), 4096),)](out, out.numel(), TILE=4096)
        return out


batch_size = 128
height, width = 256, 256
in_channels = 16
out_channels = 64
kernel_size = 3


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size]
