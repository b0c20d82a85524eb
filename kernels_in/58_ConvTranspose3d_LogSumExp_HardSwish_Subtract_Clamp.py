import math

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def triton_channel_logsumexp(src, dst, numel, channels, inner, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offs < numel
    base = offs // inner * channels * inner + offs % inner
    peak = tl.full((BLOCK,), float("-inf"), tl.float32)
    for c in range(channels):
        v = tl.load(src + base + c * inner, mask=mask, other=0.0).to(tl.float32)
        peak = tl.maximum(peak, v)
    denom = tl.zeros((BLOCK,), dtype=tl.float32)
    for c in range(channels):
        v = tl.load(src + base + c * inner, mask=mask, other=0.0).to(tl.float32)
        denom += tl.exp(v - peak)
    tl.store(dst + offs, peak + tl.log(denom), mask=mask)


@triton.jit
def triton_hardswish_subtract_clamp(src, bias_ptr, dst, numel, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offs < numel
    v = tl.load(src + offs, mask=mask, other=0.0).to(tl.float32)
    bias = tl.load(bias_ptr).to(tl.float32)
    v = v * tl.sigmoid(v + 3.0) / 6.0
    v = v - bias
    v = tl.minimum(tl.maximum(v, -1.0), 1.0)
    tl.store(dst + offs, v, mask=mask)


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, stride, padding):
        super().__init__()
        self.deconv = nn.ConvTranspose3d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding
        )
        self.bias = nn.Parameter(torch.randn(1, 1, 1, 1))

    def forward(self, x):
        if not x.is_cuda:
            raise RuntimeError("expected a CUDA tensor")
        conv_out = self.deconv(x).contiguous()

        reduced = torch.empty(
            (conv_out.shape[0], 1, *conv_out.shape[2:]), device="cuda", dtype=conv_out.dtype
        )
        positions = conv_out.numel() // conv_out.shape[1]
        inner = math.prod(conv_out.shape[2:])
        triton_channel_logsumexp[(triton.cdiv(positions, 512),)](
            conv_out, reduced, positions, conv_out.shape[1], inner, BLOCK=512
        )

        out = torch.empty_like(reduced)
        triton_hardswish_subtract_clamp[(triton.cdiv(reduced.numel(), 4096),)](
            reduced, self.bias, out, reduced.numel(), BLOCK=4096
        )
        return out


batch_size = 128
depth, height, width = 16, 32, 32
in_channels = 3
out_channels = 16
kernel_size = 3
stride = 2
padding = 1


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding]
