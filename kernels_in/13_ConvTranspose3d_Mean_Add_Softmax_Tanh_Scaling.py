import math

import torch
import torch.nn as nn
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def _tanh(x):
    return 2.0 * tl.sigmoid(2.0 * x) - 1.0


@triton.jit
def _depth_mean_kernel(X, Out, size, depth, inner, XBLOCK: tl.constexpr):
    index = tl.program_id(0).to(tl.int64) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < size
    base = index // inner * depth * inner + index % inner
    acc = tl.full((XBLOCK,), 0.0, tl.float32)
    for d in range(depth):
        u = tl.load(X + base + d * inner, mask=inside, other=0.0).to(tl.float32)
        acc += u
    tl.store(Out + index, acc / depth, mask=inside)


@triton.jit
def _add_bias_kernel(X, Bias, Out, size, channels, spatial, XBLOCK: tl.constexpr):
    index = tl.program_id(0).to(tl.int64) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < size
    ch = (index // spatial) % channels
    u = tl.load(X + index, mask=inside, other=0.0).to(tl.float32)
    bias = tl.load(Bias + ch).to(tl.float32)
    u = u + bias
    tl.store(Out + index, u, mask=inside)


@triton.jit
def _channel_softmax_kernel(X, Out, size, channels, inner, BLOCK_C: tl.constexpr, XBLOCK: tl.constexpr):
    index = tl.program_id(0).to(tl.int64) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < size
    base = index // inner * channels * inner + index % inner
    ch = tl.arange(0, BLOCK_C)
    where = base[None, :] + ch[:, None] * inner
    live = (ch < channels)[:, None] & inside[None, :]
    u = tl.load(X + where, mask=live, other=0.0).to(tl.float32)
    u = tl.where((ch < channels)[:, None], u, float("-inf"))
    e = tl.exp(u - tl.max(u, axis=0)[None, :])
    tl.store(Out + where, e / tl.sum(e, axis=0)[None, :], mask=live)


@triton.jit
def _tanh_scale_kernel(X, Out, size, scaling_factor, XBLOCK: tl.constexpr):
    index = tl.program_id(0).to(tl.int64) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < size
    u = tl.load(X + index, mask=inside, other=0.0).to(tl.float32)
    u = _tanh(u)
    u = u * scaling_factor
    tl.store(Out + index, u, mask=inside)


def kernel_function(x, conv_weight, conv_bias, stride, padding, bias, scaling_factor):
    if not x.is_cuda:
        raise RuntimeError("expected a CUDA tensor")
    conv_out = F.conv_transpose3d(x, conv_weight, conv_bias, stride=stride, padding=padding).contiguous()

    reduced = torch.empty(
        (*conv_out.shape[:2], 1, *conv_out.shape[3:]), device=conv_out.device, dtype=conv_out.dtype
    )
    positions = conv_out.numel() // conv_out.shape[2]
    inner = math.prod(conv_out.shape[3:])
    _depth_mean_kernel[(triton.cdiv(positions, 512),)](
        conv_out, reduced, positions, conv_out.shape[2], inner, XBLOCK=512
    )

    h = torch.empty_like(reduced)
    _add_bias_kernel[(triton.cdiv(reduced.numel(), 2048),)](
        reduced, bias, h, reduced.numel(), reduced.shape[1], math.prod(reduced.shape[2:]), XBLOCK=2048
    )

    probs = torch.empty_like(h)
    positions = h.numel() // h.shape[1]
    inner = math.prod(h.shape[2:])
    _channel_softmax_kernel[(triton.cdiv(positions, 128),)](
        h, probs, positions, h.shape[1], inner, BLOCK_C=triton.next_power_of_2(h.shape[1]), XBLOCK=128
    )

    out = torch.empty_like(probs)
    _tanh_scale_kernel[(triton.cdiv(probs.numel(), 2048),)](
        probs, out, probs.numel(), scaling_factor, XBLOCK=2048
    )
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, stride, padding, bias_shape, scaling_factor):
        super().__init__()
        self.conv_transpose = nn.ConvTranspose3d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding
        )
        self.stride = stride
        self.padding = padding
        self.bias = nn.Parameter(torch.randn(bias_shape))
        self.scaling_factor = scaling_factor

    def forward(self, x):
        return kernel_function(
            x,
            self.conv_transpose.weight,
            self.conv_transpose.bias,
            self.stride,
            self.padding,
            self.bias,
            self.scaling_factor,
        )


batch_size = 16
depth, height, width = 32, 128, 128
in_channels = 16
out_channels = 64
kernel_size = 3
stride = 1
padding = 1
bias_shape = (1, 64, 1, 1, 1)
scaling_factor = 2.0


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding, bias_shape, scaling_factor]
