# 2-D convolution, ReLU and a bias.

import math

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _conv2d_fwd(
    X,
    Weight,
    Bias,
    Out,
    C_IN,
    C_OUT,
    H,
    W,
    OH,
    OW,
    KS: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    plane = OH * OW
    image = tl.program_id(2).to(tl.int64)
    pixel = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    co = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    pixel_ok = pixel < plane
    ow = pixel % OW
    oh = pixel // OW

    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for kh in range(KS):
        for kw in range(KS):
            ih = oh + kh
            iw = ow + kw
            for start in range(0, C_IN, BLOCK_K):
                ci = start + tl.arange(0, BLOCK_K)
                patch = tl.load(
                    X + ((image * C_IN + ci[None, :]) * H + ih[:, None]) * W + iw[:, None],
                    mask=pixel_ok[:, None] & (ci < C_IN)[None, :],
                    other=0.0,
                )
                filt = tl.load(
                    Weight + ((co[None, :] * C_IN + ci[:, None]) * KS + kh) * KS + kw,
                    mask=(ci < C_IN)[:, None] & (co < C_OUT)[None, :],
                    other=0.0,
                )
                acc += tl.dot(patch, filt)

    acc += tl.load(Bias + co, mask=co < C_OUT, other=0.0).to(tl.float32)[None, :]
    tl.store(
        Out + (image * C_OUT + co[None, :]) * plane + pixel[:, None],
        acc,
        mask=pixel_ok[:, None] & (co < C_OUT)[None, :],
    )


@triton.jit
def _relu_fwd(X, Out, count, BS: tl.constexpr):
    i = tl.program_id(0) * BS + tl.arange(0, BS)
    valid = i < count
    a = tl.load(X + i, mask=valid, other=0.0).to(tl.float32)
    a = tl.maximum(a, 0.0)
    tl.store(Out + i, a, mask=valid)


@triton.jit
def _add_bias_fwd(X, Bias, Out, count, channels, spatial, BS: tl.constexpr):
    i = tl.program_id(0) * BS + tl.arange(0, BS)
    valid = i < count
    ch = (i // spatial) % channels
    a = tl.load(X + i, mask=valid, other=0.0).to(tl.float32)
    bias = tl.load(Bias + ch).to(tl.float32)
    a = a + bias
    tl.store(Out + i, a, mask=valid)


def kernel_function(x, conv_weight, conv_bias, bias):
    x = x.contiguous()
    batch, c_in, in_h, in_w = x.shape
    c_out, ks = conv_weight.shape[0], conv_weight.shape[2]
    assert c_in == conv_weight.shape[1], "wrong number of input channels"
    out_h = in_h - ks + 1
    out_w = in_w - ks + 1
    conv_out = torch.empty((batch, c_out, out_h, out_w), device=x.device, dtype=x.dtype)
    grid = (triton.cdiv(out_h * out_w, 128), triton.cdiv(c_out, 64), batch)
    _conv2d_fwd[grid](
        x,
        conv_weight.contiguous(),
        conv_bias,
        conv_out,
        c_in,
        c_out,
        in_h,
        in_w,
        out_h,
        out_w,
        KS=ks,
        BLOCK_M=128,
        BLOCK_N=64,
        BLOCK_K=32,
    )

    h = torch.empty_like(conv_out)
    grid = (triton.cdiv(conv_out.numel(), 1024),)
    _relu_fwd[grid](conv_out, h, conv_out.numel(), BS=1024)

    out = torch.empty_like(h)
    grid = (triton.cdiv(h.numel(), 1024),)
    _add_bias_fwd[grid](h, bias, out, h.numel(), h.shape[1], math.prod(h.shape[2:]), BS=1024)
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, bias_shape):
        super().__init__()
        bound = (in_channels * kernel_size**2) ** -0.5
        shape = (out_channels, in_channels, kernel_size, kernel_size)
        self.conv_weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.conv_bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.randn(bias_shape))

    def forward(self, x):
        return kernel_function(x, self.conv_weight, self.conv_bias, self.bias)


batch_size = 128
height, width = 128, 128
in_channels = 64
out_channels = 128
kernel_size = 3
bias_shape = (128, 1, 1)


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, bias_shape]
