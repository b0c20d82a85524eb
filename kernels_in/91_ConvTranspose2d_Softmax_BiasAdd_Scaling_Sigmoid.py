# 2-D transposed convolution, channel softmax, a bias, a scale and sigmoid.

import math

import torch
import torch.nn as nn
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def channel_softmax_fwd(in_ptr, res_ptr, count, channels, inner, BLOCK_C: tl.constexpr, BS: tl.constexpr):
    i = tl.program_id(0) * BS + tl.arange(0, BS)
    valid = i < count
    base = i // inner * channels * inner + i % inner
    ch = tl.arange(0, BLOCK_C)
    where = base[None, :] + ch[:, None] * inner
    live = (ch < channels)[:, None] & valid[None, :]
    a = tl.load(in_ptr + where, mask=live, other=0.0).to(tl.float32)
    a = tl.where((ch < channels)[:, None], a, float("-inf"))
    e = tl.exp(a - tl.max(a, axis=0)[None, :])
    tl.store(res_ptr + where, e / tl.sum(e, axis=0)[None, :], mask=live)


@triton.jit
def bias_scale_sigmoid_fwd(in_ptr, bias_ptr, count, channels, spatial, scaling_factor, BS: tl.constexpr):
    i = tl.program_id(0) * BS + tl.arange(0, BS)
    valid = i < count
    ch = (i // spatial) % channels
    a = tl.load(in_ptr + i, mask=valid, other=0.0).to(tl.float32)
    bias = tl.load(bias_ptr + ch).to(tl.float32)
    a = a + bias
    a = a * scaling_factor
    a = tl.sigmoid(a)
    tl.store(in_ptr + i, a, mask=valid)


def fused_forward(x, conv_weight, conv_bias, stride, padding, output_padding, bias, scaling_factor):
    assert x.is_cuda
    conv_out = F.conv_transpose2d(
        x, conv_weight, conv_bias, stride=stride, padding=padding, output_padding=output_padding
    ).contiguous()

    out = torch.empty_like(conv_out)
    positions = conv_out.numel() // conv_out.shape[1]
    inner = math.prod(conv_out.shape[2:])
    channel_softmax_fwd[(triton.cdiv(positions, 64),)](
        conv_out,
        out,
        positions,
        conv_out.shape[1],
        inner,
        BLOCK_C=triton.next_power_of_2(conv_out.shape[1]),
        BS=64,
    )

    grid = (triton.cdiv(out.numel(), 1024),)
    bias_scale_sigmoid_fwd[grid](
        out, bias, out.numel(), out.shape[1], math.prod(out.shape[2:]), scaling_factor, BS=1024
    )
    return out


class Model(nn.Module):
    def __init__(
        self,
        in_channels,
        out_channels,
        kernel_size,
        stride,
        padding,
        output_padding,
        bias_shape,
        scaling_factor,
    ):
        super().__init__()
        self.conv_transpose = nn.ConvTranspose2d(
            in_channels,
            out_channels,
            kernel_size,
            stride=stride,
            padding=padding,
            output_padding=output_padding,
        )
        self.stride = stride
        self.padding = padding
        self.output_padding = output_padding
        self.bias = nn.Parameter(torch.randn(bias_shape))
        self.scaling_factor = scaling_factor

    def forward(self, x):
        return fused_forward(
            x,
            self.conv_transpose.weight,
            self.conv_transpose.bias,
            self.stride,
            self.padding,
            self.output_padding,
            self.bias,
            self.scaling_factor,
        )


batch_size = 128
height, width = 64, 64
in_channels = 64
out_channels = 128
kernel_size = 4
stride = 2
padding = 1
output_padding = 1
bias_shape = (128, 1, 1)
scaling_factor = 2.0


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [
        in_channels,
        out_channels,
        kernel_size,
        stride,
        padding,
        output_padding,
        bias_shape,
        scaling_factor,
    ]
