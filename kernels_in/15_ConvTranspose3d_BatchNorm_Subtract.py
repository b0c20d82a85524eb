import math

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _conv_transpose3d_kernel(
    p_x,
    p_weight,
    p_bias,
    p_out,
    C_IN,
    C_OUT,
    D,
    H,
    W,
    OD,
    OH,
    OW,
    KS: tl.constexpr,
    STRIDE: tl.constexpr,
    PAD: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    plane = OD * OH * OW
    image = tl.program_id(2).to(tl.int64)
    pixel = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    co = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    pixel_ok = pixel < plane
    ow = pixel % OW
    oh = pixel // OW % OH
    od = pixel // (OH * OW)

    acc = tl.zeros((BLOCK_N, BLOCK_M), dtype=tl.float32)
    taps = KS * KS * KS
    depth = C_IN * taps
    start = 0
    while start < depth:
        k = start + tl.arange(0, BLOCK_K)
        kw = k % KS
        kh = k // KS % KS
        kd = k // (KS * KS) % KS
        ci = k // (KS * KS * KS)
        # a tap counts only where it lands on an input pixel
        td = od[None, :] + PAD - kd[:, None]
        iz = td // STRIDE
        th = oh[None, :] + PAD - kh[:, None]
        ih = th // STRIDE
        tw = ow[None, :] + PAD - kw[:, None]
        iw = tw // STRIDE
        hit = pixel_ok[None, :] & (k < depth)[:, None]
        hit = hit & (td >= 0) & (td % STRIDE == 0) & (iz < D)
        hit = hit & (th >= 0) & (th % STRIDE == 0) & (ih < H)
        hit = hit & (tw >= 0) & (tw % STRIDE == 0) & (iw < W)
        patch = tl.load(
            p_x + (((image * C_IN + ci[:, None]) * D + iz) * H + ih) * W + iw, mask=hit, other=0.0
        )
        filt = tl.load(
            p_weight + (ci[None, :] * C_OUT + co[:, None]) * taps + (k % taps)[None, :],
            mask=(k < depth)[None, :] & (co < C_OUT)[:, None],
            other=0.0,
        )
        acc = tl.dot(filt, patch, acc)
        start += BLOCK_K

    acc += tl.load(p_bias + co, mask=co < C_OUT, other=0.0).to(tl.float32)[:, None]
    tl.store(
        p_out + (image * C_OUT + co[:, None]) * plane + pixel[None, :],
        acc,
        mask=pixel_ok[None, :] & (co < C_OUT)[:, None],
    )


@triton.jit
def _batch_norm_kernel(
    p_x,
    p_bn_weight,
    p_bn_bias,
    p_running_mean,
    p_running_var,
    p_out,
    n_elements,
    channels,
    spatial,
    BLOCK_SIZE: tl.constexpr,
):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    ch = (offsets // spatial) % channels
    val = tl.load(p_x + offsets, mask=mask, other=0.0).to(tl.float32)
    bn_weight = tl.load(p_bn_weight + ch).to(tl.float32)
    bn_bias = tl.load(p_bn_bias + ch).to(tl.float32)
    running_mean = tl.load(p_running_mean + ch).to(tl.float32)
    running_var = tl.load(p_running_var + ch).to(tl.float32)
    val = (val - running_mean) / tl.sqrt(running_var + 1e-5) * bn_weight + bn_bias
    tl.store(p_out + offsets, val, mask=mask)


@triton.jit
def _spatial_mean_kernel(p_x, p_out, rows, length, ROWS: tl.constexpr, BLOCK_SIZE: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    acc = tl.zeros((ROWS, BLOCK_SIZE), dtype=tl.float32)
    start = 0
    while start < length:
        col = start + tl.arange(0, BLOCK_SIZE)
        mask = (row < rows)[:, None] & (col < length)[None, :]
        val = tl.load(p_x + row[:, None] * length + col[None, :], mask=mask, other=0.0).to(tl.float32)
        acc += val
        start += BLOCK_SIZE
    tl.store(p_out + row, tl.sum(acc, axis=1) / length, mask=row < rows)


@triton.jit
def _subtract_mean_kernel(p_x, p_mean, p_out, n_elements, length, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    val = tl.load(p_x + offsets, mask=mask, other=0.0).to(tl.float32)
    mean = tl.load(p_mean + offsets // length, mask=mask, other=0.0)
    tl.store(p_out + offsets, val - mean, mask=mask)


def fused_forward(x, conv_weight, conv_bias, stride, padding, bn_weight, bn_bias, running_mean, running_var):
    x = x.contiguous()
    batch, c_in, in_d, in_h, in_w = x.shape
    c_out, ks = conv_weight.shape[1], conv_weight.shape[2]
    assert c_in == conv_weight.shape[0], "wrong number of input channels"
    out_d = (in_d - 1) * stride - 2 * padding + ks
    out_h = (in_h - 1) * stride - 2 * padding + ks
    out_w = (in_w - 1) * stride - 2 * padding + ks
    conv_out = torch.empty((batch, c_out, out_d, out_h, out_w), device="cuda", dtype=x.dtype)
    grid = (triton.cdiv(out_d * out_h * out_w, 128), triton.cdiv(c_out, 32), batch)
    _conv_transpose3d_kernel[grid](
        x,
        conv_weight.contiguous(),
        conv_bias,
        conv_out,
        c_in,
        c_out,
        in_d,
        in_h,
        in_w,
        out_d,
        out_h,
        out_w,
        KS=ks,
        STRIDE=stride,
        PAD=padding,
        BLOCK_M=128,
        BLOCK_N=32,
        BLOCK_K=32,
        num_warps=8,
    )

    mapped = torch.empty_like(conv_out)
    _batch_norm_kernel[(triton.cdiv(conv_out.numel(), 1024),)](
        conv_out,
        bn_weight,
        bn_bias,
        running_mean,
        running_var,
        mapped,
        conv_out.numel(),
        conv_out.shape[1],
        math.prod(conv_out.shape[2:]),
        BLOCK_SIZE=1024,
    )

    rows = mapped.shape[0] * mapped.shape[1]
    length = mapped.numel() // rows
    mean = torch.empty((rows,), device="cuda", dtype=torch.float32)
    _spatial_mean_kernel[(triton.cdiv(rows, 4),)](mapped, mean, rows, length, ROWS=4, BLOCK_SIZE=512)
    out = torch.empty_like(mapped)
    _subtract_mean_kernel[(triton.cdiv(mapped.numel(), 1024),)](
        mapped, mean, out, mapped.numel(), length, BLOCK_SIZE=1024
    )
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, stride, padding):
        super().__init__()
        bound = (out_channels * kernel_size**3) ** -0.5
        shape = (in_channels, out_channels, kernel_size, kernel_size, kernel_size)
        self.conv_weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.conv_bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound))
        self.stride = stride
        self.padding = padding
        self.bn_weight = nn.Parameter(torch.ones(out_channels))
        self.bn_bias = nn.Parameter(torch.zeros(out_channels))
        self.register_buffer("running_mean", torch.zeros(out_channels))
        self.register_buffer("running_var", torch.ones(out_channels))

    def forward(self, x):
        return fused_forward(
            x,
            self.conv_weight,
            self.conv_bias,
            self.stride,
            self.padding,
            self.bn_weight,
            self.bn_bias,
            self.running_mean,
            self.running_var,
        )


batch_size = 16
depth, height, width = 16, 32, 32
in_channels = 16
out_channels = 32
kernel_size = 3
stride = 2
padding = 1


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding]
