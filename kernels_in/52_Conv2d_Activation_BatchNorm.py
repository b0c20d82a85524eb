# 2-D convolution, Mish and batch norm.

import torch
import torch.nn as nn
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def softplus(x):
    return tl.maximum(x, 0.0) + tl.log(1.0 + tl.exp(-tl.abs(x)))


@triton.jit
def tanh(x):
    decay = tl.exp(-2.0 * tl.abs(x))
    return tl.where(x < 0, -1.0, 1.0) * (1.0 - decay) / (1.0 + decay)


@triton.jit
def mish_batch_norm_kernel(
    p_x,
    p_bn_weight,
    p_bn_bias,
    p_running_mean,
    p_running_var,
    planes,
    channels,
    spatial,
    PLANES: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
):
    plane = tl.program_id(0) * PLANES + tl.arange(0, PLANES)
    pos = tl.program_id(1) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    offsets = plane[:, None] * spatial + pos[None, :]
    mask = (plane < planes)[:, None] & (pos < spatial)[None, :]
    ch = (plane % channels)[:, None]
    val = tl.load(p_x + offsets, mask=mask, other=0.0).to(tl.float32)
    bn_weight = tl.load(p_bn_weight + ch).to(tl.float32)
    bn_bias = tl.load(p_bn_bias + ch).to(tl.float32)
    running_mean = tl.load(p_running_mean + ch).to(tl.float32)
    running_var = tl.load(p_running_var + ch).to(tl.float32)
    soft = softplus(val)
    val = val * tanh(soft)
    val = (val - running_mean) / tl.sqrt(running_var + 1e-5) * bn_weight + bn_bias
    tl.store(p_x + offsets, val, mask=mask)


def mish_batch_norm_(x, bn_weight, bn_bias, running_mean, running_var):
    planes = x.shape[0] * x.shape[1]
    spatial = x.numel() // planes
    grid = (triton.cdiv(planes, 4), triton.cdiv(spatial, 512))
    mish_batch_norm_kernel[grid](
        x,
        bn_weight,
        bn_bias,
        running_mean,
        running_var,
        planes,
        x.shape[1],
        spatial,
        PLANES=4,
        BLOCK_SIZE=512,
    )
    return x


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size):
        super().__init__()
        bound = (in_channels * kernel_size**2) ** -0.5
        shape = (out_channels, in_channels, kernel_size, kernel_size)
        self.conv_weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.conv_bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound))
        self.bn_weight = nn.Parameter(torch.ones(out_channels))
        self.bn_bias = nn.Parameter(torch.zeros(out_channels))
        self.register_buffer("running_mean", torch.zeros(out_channels))
        self.register_buffer("running_var", torch.ones(out_channels))

    def forward(self, x):
        x = F.conv2d(x, self.conv_weight, self.conv_bias).contiguous()
        return mish_batch_norm_(x, self.bn_weight, self.bn_bias, self.running_mean, self.running_var)


batch_size = 64
height, width = 128, 128
in_channels = 64
out_channels = 128
kernel_size = 3


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size]
