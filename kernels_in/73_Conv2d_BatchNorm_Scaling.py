import math

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _conv2d_kernel(
    x_ptr,
    weight_ptr,
    bias_ptr,
    out_ptr,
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

    acc = tl.zeros((BLOCK_N, BLOCK_M), dtype=tl.float32)
    depth = C_IN * KS * KS
    for chunk in range(tl.cdiv(depth, BLOCK_K)):
        k = chunk * BLOCK_K + tl.arange(0, BLOCK_K)
        kw = k % KS
        kh = k // KS % KS
        ci = k // (KS * KS)
        ih = oh[None, :] + kh[:, None]
        iw = ow[None, :] + kw[:, None]
        hit = pixel_ok[None, :] & (k < depth)[:, None]
        patch = tl.load(x_ptr + ((image * C_IN + ci[:, None]) * H + ih) * W + iw, mask=hit, other=0.0)
        filt = tl.load(
            weight_ptr + co[:, None] * depth + k[None, :],
            mask=(k < depth)[None, :] & (co < C_OUT)[:, None],
            other=0.0,
        )
        acc = tl.dot(filt, patch, acc)

    acc += tl.load(bias_ptr + co, mask=co < C_OUT, other=0.0).to(tl.float32)[:, None]
    tl.store(
        out_ptr + (image * C_OUT + co[:, None]) * plane + pixel[None, :],
        acc,
        mask=pixel_ok[None, :] & (co < C_OUT)[:, None],
    )


@triton.jit
def _batch_norm_scale_kernel(
    x_ptr,
    bn_weight_ptr,
    bn_bias_ptr,
    running_mean_ptr,
    running_var_ptr,
    size,
    channels,
    spatial,
    scaling_factor,
    XBLOCK: tl.constexpr,
):
    index = tl.program_id(0).to(tl.int64) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < size
    ch = (index // spatial) % channels
    u = tl.load(x_ptr + index, mask=inside, other=0.0).to(tl.float32)
    bn_weight = tl.load(bn_weight_ptr + ch).to(tl.float32)
    bn_bias = tl.load(bn_bias_ptr + ch).to(tl.float32)
    running_mean = tl.load(running_mean_ptr + ch).to(tl.float32)
    running_var = tl.load(running_var_ptr + ch).to(tl.float32)
    u = (u - running_mean) / tl.sqrt(running_var + 1e-5) * bn_weight + bn_bias
    u = u * scaling_factor
    tl.store(x_ptr + index, u, mask=inside)


def fused_forward(x, conv_weight, conv_bias, bn_weight, bn_bias, running_mean, running_var, scaling_factor):
    x = x.contiguous()
    batch, c_in, in_h, in_w = x.shape
    c_out, ks = conv_weight.shape[0], conv_weight.shape[2]
    assert c_in == conv_weight.shape[1], "wrong number of input channels"
    out_h = in_h - ks + 1
    out_w = in_w - ks + 1
    out = torch.empty((batch, c_out, out_h, out_w), device=x.device, dtype=x.dtype)
    grid = (triton.cdiv(out_h * out_w, 128), triton.cdiv(c_out, 64), batch)
    _conv2d_kernel[grid](
        x,
        conv_weight.contiguous(),
        conv_bias,
        out,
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

    _batch_norm_scale_kernel[(triton.cdiv(out.numel(), 4096),)](
        out,
        bn_weight,
        bn_bias,
        running_mean,
        running_var,
        out.numel(),
        out.shape[1],
        math.prod(out.shape[2:]),
        scaling_factor,
        XBLOCK=4096,
    )
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, scaling_factor):
        super().__init__()
        bound = (in_channels * kernel_size**2) ** -0.5
        shape = (out_channels, in_channels, kernel_size, kernel_size)
        self.conv_weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.conv_bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound))
        self.bn_weight = nn.Parameter(torch.ones(out_channels))
        self.bn_bias = nn.Parameter(torch.zeros(out_channels))
        self.register_buffer("running_mean", torch.zeros(out_channels))
        self.register_buffer("running_var", torch.ones(out_channels))
        self.scaling_factor = scaling_factor

    def forward(self, x):
        return fused_forward(
            x,
            self.conv_weight,
            self.conv_bias,
            self.bn_weight,
            self.bn_bias,
            self.running_mean,
            self.running_var,
            self.scaling_factor,
        )


batch_size = 128
height, width = 128, 128
in_channels = 8
out_channels = 64
kernel_size = 3
scaling_factor = 2.0


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, scaling_factor]
