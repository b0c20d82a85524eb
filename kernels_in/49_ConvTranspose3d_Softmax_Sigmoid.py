# 3-D transposed convolution, channel softmax and sigmoid.

import math

import torch
import torch.nn as nn
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def _channel_softmax_fwd(X, Out, total, channels, inner, BLOCK_C: tl.constexpr, TILE: tl.constexpr):
    idx = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = idx < total
    base = idx // inner * channels * inner + idx % inner
    ch = tl.arange(0, BLOCK_C)
    where = base[None, :] + ch[:, None] * inner
    live = (ch < channels)[:, None] & ok[None, :]
    z = tl.load(X + where, mask=live, other=0.0).to(tl.float32)
    z = tl.where((ch < channels)[:, None], z, float("-inf"))
    e = tl.exp(z - tl.max(z, axis=0)[None, :])
    tl.store(Out + where, e / tl.sum(e, axis=0)[None, :], mask=live)


@triton.jit
def _sigmoid_fwd(X, Out, total, TILE: tl.constexpr):
    idx = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = idx < total
    z = tl.load(X + idx, mask=ok, other=0.0).to(tl.float32)
    z = tl.sigmoid(z)
    tl.store(Out + idx, z, mask=ok)


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, stride, padding, output_padding):
        super().__init__()
        bound = (out_channels * kernel_size**3) ** -0.5
        shape = (in_channels, out_channels, kernel_size, kernel_size, kernel_size)
        self.conv_weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.conv_bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound))
        self.stride = stride
        self.padding = padding
        self.output_padding = output_padding

    def forward(self, x):
        if not x.is_cuda:
            raise RuntimeError("expected a CUDA tensor")
        conv_out = F.conv_transpose3d(
            x,
            self.conv_weight,
            self.conv_bias,
            stride=self.stride,
            padding=self.padding,
            output_padding=self.output_padding,
        ).contiguous()

        probs = torch.empty_like(conv_out)
        positions = conv_out.numel() // conv_out.shape[1]
        inner = math.prod(conv_out.shape[2:])
        _channel_softmax_fwd[(triton.cdiv(positions, 128),)](
            conv_out,
            probs,
            positions,
            conv_out.shape[1],
            inner,
            BLOCK_C=triton.next_power_of_2(conv_out.shape[1]),
            TILE=128,
        )

        out = torch.empty_like(probs)
        grid = (triton.cdiv(probs.numel(), 2048),)
        _sigmoid_fwd[grid](probs, out, probs.numel(), TILE=2048)
        return out


batch_size = 16
depth, height, width = 16, 32, 32
in_channels = 32
out_channels = 64
kernel_size = 3
stride = 2
padding = 1
output_padding = 1


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding, output_padding]
