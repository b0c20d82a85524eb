import math

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def triton_conv_transpose3d(
    src,
    weight_ptr,
    bias_ptr,
    dst,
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
    for chunk in range(tl.cdiv(depth, BLOCK_K)):
        k = chunk * BLOCK_K + tl.arange(0, BLOCK_K)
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
            src + (((image * C_IN + ci[:, None]) * D + iz) * H + ih) * W + iw, mask=hit, other=0.0
        )
        filt = tl.load(
            weight_ptr + (ci[None, :] * C_OUT + co[:, None]) * taps + (k % taps)[None, :],
            mask=(k < depth)[None, :] & (co < C_OUT)[:, None],
            other=0.0,
        )
        acc = tl.dot(filt, patch, acc)

    acc += tl.load(bias_ptr + co, mask=co < C_OUT, other=0.0).to(tl.float32)[:, None]
    tl.store(
        dst + (image * C_OUT + co[:, None]) * plane + pixel[None, :],
        acc,
        mask=pixel_ok[None, :] & (co < C_OUT)[:, None],
    )


@triton.jit
def triton_batch_norm(
    src,
    bn_weight_ptr,
    bn_bias_ptr,
    running_mean_ptr,
    running_var_ptr,
    dst,
    count,
    channels,
    spatial,
    BS: tl.constexpr,
):
    i = tl.program_id(0).to(tl.int64) * BS + tl.arange(0, BS)
    valid = i < count
    ch = (i // spatial) % channels
    a = tl.load(src + i, mask=valid, other=0.0).to(tl.float32)
    bn_weight = tl.load(bn_weight_ptr + ch).to(tl.float32)
    bn_bias = tl.load(bn_bias_ptr + ch).to(tl.float32)
    running_mean = tl.load(running_mean_ptr + ch).to(tl.float32)
    running_var = tl.load(running_var_ptr + ch).to(tl.float32)
    a = (a - running_mean) / tl.sqrt(running_var + 1e-5) * bn_weight + bn_bias
    tl.store(dst + i, a, mask=valid)


@triton.jit
def triton_avg_pool3d(src, dst, count, D, H, W, OD, OH, OW, POOL: tl.constexpr, BS: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BS + tl.arange(0, BS)
    valid = i < count
    ow = i % OW
    oh = i // OW % OH
    od = i // (OW * OH) % OD
    plane = i // (OW * OH * OD)
    corner = ((plane * D + od * POOL) * H + oh * POOL) * W + ow * POOL
    acc = tl.zeros((BS,), dtype=tl.float32)
    for kd in range(POOL):
        for kh in range(POOL):
            for kw in range(POOL):
                a = tl.load(src + corner + (kd * H + kh) * W + kw, mask=valid, other=0.0).to(tl.float32)
                acc += a
    tl.store(dst + i, acc / (POOL * POOL * POOL), mask=valid)


def conv_transpose3d(x, conv_weight, conv_bias, stride, padding):
    x = x.contiguous()
    batch, c_in, in_d, in_h, in_w = x.shape
    c_out, ks = conv_weight.shape[1], conv_weight.shape[2]
    assert c_in == conv_weight.shape[0], "wrong number of input channels"
    out_d = (in_d - 1) * stride - 2 * padding + ks
    out_h = (in_h - 1) * stride - 2 * padding + ks
    out_w = (in_w - 1) * stride - 2 * padding + ks
    out = torch.empty((batch, c_out, out_d, out_h, out_w), device=x.device, dtype=x.dtype)
    grid = (triton.cdiv(out_d * out_h * out_w, 256), triton.cdiv(c_out, 16), batch)
    triton_conv_transpose3d[grid](
        x,
        conv_weight.contiguous(),
        conv_bias,
        out,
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
        BLOCK_M=256,
        BLOCK_N=16,
        BLOCK_K=32,
        num_warps=8,
    )
    return out


def batch_norm(x, bn_weight, bn_bias, running_mean, running_var):
    out = torch.empty_like(x)
    triton_batch_norm[(triton.cdiv(x.numel(), 2048),)](
        x,
        bn_weight,
        bn_bias,
        running_mean,
        running_var,
        out,
        x.numel(),
        x.shape[1],
        math.prod(x.shape[2:]),
        BS=2048,
    )
    return out


def avg_pool3d(x, window):
    batch, channels, in_d, in_h, in_w = x.shape
    out_d, out_h, out_w = in_d // window, in_h // window, in_w // window
    out = torch.empty((batch, channels, out_d, out_h, out_w), device=x.device, dtype=x.dtype)
    triton_avg_pool3d[(triton.cdiv(out.numel(), 512),)](
        x, out, out.numel(), in_d, in_h, in_w, out_d, out_h, out_w, POOL=window, BS=512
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
        if not x.is_cuda:
            raise RuntimeError("expected a CUDA tensor")
        x = conv_transpose3d(x, self.conv_weight, self.conv_bias, self.stride, self.padding)
        x = batch_norm(x, self.bn_weight, self.bn_bias, self.running_mean, self.running_var)
        x = avg_pool3d(x, 2)
        return avg_pool3d(x, 2)


batch_size = 64
depth, height, width = 32, 32, 32
in_channels = 3
out_channels = 16
kernel_size = 3
stride = 2
padding = 1


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding]
