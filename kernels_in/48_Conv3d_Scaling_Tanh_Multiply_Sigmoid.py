import math

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def tanh(x):
    decay = tl.exp(-2.0 * tl.abs(x))
    return tl.where(x < 0, -1.0, 1.0) * (1.0 - decay) / (1.0 + decay)


@triton.jit
def conv3d_kernel(
    x_ptr,
    weight_ptr,
    bias_ptr,
    out_ptr,
    N,
    C_IN,
    C_OUT,
    D,
    H,
    W,
    OD,
    OH,
    OW,
    KS: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    plane = OD * OH * OW
    pixel = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    co = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    pixel_ok = pixel < N * plane
    image = pixel // plane
    pos = pixel % plane
    ow = pos % OW
    oh = pos // OW % OH
    od = pos // (OH * OW)

    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    depth = C_IN * KS * KS * KS
    start = 0
    while start < depth:
        k = start + tl.arange(0, BLOCK_K)
        kw = k % KS
        kh = k // KS % KS
        kd = k // (KS * KS) % KS
        ci = k // (KS * KS * KS)
        iz = od[:, None] + kd[None, :]
        ih = oh[:, None] + kh[None, :]
        iw = ow[:, None] + kw[None, :]
        hit = pixel_ok[:, None] & (k < depth)[None, :]
        patch = tl.load(
            x_ptr + (((image[:, None] * C_IN + ci[None, :]) * D + iz) * H + ih) * W + iw, mask=hit, other=0.0
        )
        filt = tl.load(
            weight_ptr + co[None, :] * depth + k[:, None],
            mask=(k < depth)[:, None] & (co < C_OUT)[None, :],
            other=0.0,
        )
        acc += tl.dot(patch, filt)
        start += BLOCK_K

    acc += tl.load(bias_ptr + co, mask=co < C_OUT, other=0.0).to(tl.float32)[None, :]
    tl.store(
        out_ptr + (image[:, None] * C_OUT + co[None, :]) * plane + pos[:, None],
        acc,
        mask=pixel_ok[:, None] & (co < C_OUT)[None, :],
    )


@triton.jit
def scale_tanh_sigmoid_kernel(
    x_ptr, scale_ptr, multiplier_ptr, out_ptr, n_elements, channels, spatial, BLOCK_SIZE: tl.constexpr
):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    ch = (offsets // spatial) % channels
    val = tl.load(x_ptr + offsets, mask=mask, other=0.0).to(tl.float32)
    scale = tl.load(scale_ptr + ch).to(tl.float32)
    multiplier = tl.load(multiplier_ptr + ch).to(tl.float32)
    val = val * scale
    val = tanh(val)
    val = val * multiplier
    val = tl.sigmoid(val)
    tl.store(out_ptr + offsets, val, mask=mask)


def conv3d(x, conv_weight, conv_bias):
    x = x.contiguous()
    batch, c_in, in_d, in_h, in_w = x.shape
    c_out, ks = conv_weight.shape[0], conv_weight.shape[2]
    assert c_in == conv_weight.shape[1], "wrong number of input channels"
    out_d = in_d - ks + 1
    out_h = in_h - ks + 1
    out_w = in_w - ks + 1
    out = torch.empty((batch, c_out, out_d, out_h, out_w), device="cuda", dtype=x.dtype)
    grid = (triton.cdiv(batch * out_d * out_h * out_w, 256), triton.cdiv(c_out, 16))
    conv3d_kernel[grid](
        x,
        conv_weight.contiguous(),
        conv_bias,
        out,
        batch,
        c_in,
        c_out,
        in_d,
        in_h,
        in_w,
        out_d,
        out_h,
        out_w,
        KS=ks,
        BLOCK_M=256,
        BLOCK_N=16,
        BLOCK_K=32,
        num_warps=8,
    )
    return out


def scale_tanh_sigmoid(x, scale, multiplier):
    out = torch.empty_like(x)
    scale_tanh_sigmoid_kernel[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK_SIZE"]),)](
        x, scale, multiplier, out, x.numel(), x.shape[1], math.prod(x.shape[2:]), BLOCK_SIZE=2048
    )
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, scale_shape, multiplier_shape):
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size)
        self.scale = nn.Parameter(torch.randn(scale_shape))
        self.multiplier = nn.Parameter(torch.randn(multiplier_shape))

    def forward(self, x):
        if not x.is_cuda:
            raise RuntimeError("expected a CUDA tensor")
        x = conv3d(x, self.conv.weight, self.conv.bias)
        return scale_tanh_sigmoid(x, self.scale, self.multiplier)


batch_size = 128
depth, height, width = 16, 64, 64
in_channels = 3
out_channels = 16
kernel_size = 3
scale_shape = (16, 1, 1, 1)
multiplier_shape = (16, 1, 1, 1)


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, scale_shape, multiplier_shape]
