# 3-D convolution, max pooling, a log-sum-exp over channels and ReLU.

import math

import torch
import torch.nn as nn
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def triton_max_pool3d(
    x_ptr, out_ptr, n_elements, D, H, W, OD, OH, OW, POOL: tl.constexpr, BLOCK_SIZE: tl.constexpr
):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    ow = offsets % OW
    oh = offsets // OW % OH
    od = offsets // (OW * OH) % OD
    plane = offsets // (OW * OH * OD)
    corner = ((plane * D + od * POOL) * H + oh * POOL) * W + ow * POOL
    best = tl.full((BLOCK_SIZE,), float("-inf"), tl.float32)
    for kd in range(POOL):
        for kh in range(POOL):
            for kw in range(POOL):
                val = tl.load(x_ptr + corner + (kd * H + kh) * W + kw, mask=mask, other=0.0).to(tl.float32)
                best = tl.maximum(best, val)
    tl.store(out_ptr + offsets, best, mask=mask)


@triton.jit
def triton_channel_logsumexp(x_ptr, out_ptr, n_elements, channels, inner, BLOCK_SIZE: tl.constexpr):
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
    tl.store(out_ptr + offsets, peak + tl.log(denom), mask=mask)


@triton.jit
def triton_relu(x_ptr, out_ptr, n_elements, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    val = tl.load(x_ptr + offsets, mask=mask, other=0.0).to(tl.float32)
    val = tl.maximum(val, 0.0)
    tl.store(out_ptr + offsets, val, mask=mask)


def run(x, conv_weight, conv_bias, stride, padding):
    conv_out = F.conv3d(x, conv_weight, conv_bias, stride=stride, padding=padding).contiguous()

    batch, channels, in_d, in_h, in_w = conv_out.shape
    out_d, out_h, out_w = in_d // 2, in_h // 2, in_w // 2
    pooled = conv_out.new_empty((batch, channels, out_d, out_h, out_w))
    triton_max_pool3d[(triton.cdiv(pooled.numel(), 512),)](
        conv_out, pooled, pooled.numel(), in_d, in_h, in_w, out_d, out_h, out_w, POOL=2, BLOCK_SIZE=512
    )

    reduced = pooled.new_empty((pooled.shape[0], 1, *pooled.shape[2:]))
    positions = pooled.numel() // pooled.shape[1]
    inner = math.prod(pooled.shape[2:])
    triton_channel_logsumexp[(triton.cdiv(positions, 512),)](
        pooled, reduced, positions, pooled.shape[1], inner, BLOCK_SIZE=512
    )

    out = torch.empty_like(reduced)
    grid = (triton.cdiv(reduced.numel(), 4096),)
    triton_relu[grid](reduced, out, reduced.numel(), BLOCK_SIZE=4096)
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, stride, padding):
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size, stride=stride, padding=padding)
        self.stride = stride
        self.padding = padding

    def forward(self, x):
        return run(x, self.conv.weight, self.conv.bias, self.stride, self.padding)


batch_size = 4
depth, height, width = 32, 128, 128
in_channels = 32
out_channels = 64
kernel_size = 3
stride = 1
padding = 1


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding]
