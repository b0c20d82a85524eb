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
    STRIDE: tl.constexpr,
    PAD: tl.constexpr,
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
    taps = KS * KS * KS
    depth = C_IN * taps
    for chunk in range(tl.cdiv(depth, BLOCK_K)):
        k = chunk * BLOCK_K + tl.arange(0, BLOCK_K)
        kw = k % KS
        kh = k // KS % KS
        kd = k // (KS * KS) % KS
        ci = k // (KS * KS * KS)
        # a tap counts only where it lands on an input pixel
        td = od[:, None] + PAD - kd[None, :]
        iz = td // STRIDE
        th = oh[:, None] + PAD - kh[None, :]
        ih = th // STRIDE
        tw = ow[:, None] + PAD - kw[None, :]
        iw = tw // STRIDE
        hit = pixel_ok[:, None] & (k < depth)[None, :]
        hit = hit & (td >= 0) & (td % STRIDE == 0) & (iz < D)
        hit = hit & (th >= 0) & (th % STRIDE == 0) & (ih < H)
        hit = hit & (tw >= 0) & (tw % STRIDE == 0) & (iw < W)
        patch = tl.load(
            p_x + (((image[:, None] * C_IN + ci[None, :]) * D + iz) * H + ih) * W + iw, mask=hit, other=0.0
        )
        filt = tl.load(
            p_weight + (ci[:, None] * C_OUT + co[None, :]) * taps + (k % taps)[:, None],
            mask=(k < depth)[:, None] & (co < C_OUT)[None, :],
            other=0.0,
        )
        acc += tl.dot(patch, filt)

    acc += tl.load(p_bias + co, mask=co < C_OUT, other=0.0).to(tl.float32)[None, :]
    tl.store(
        p_out + (image[:, None] * C_OUT + co[None, :]) * plane + pos[:, None],
        acc,
        mask=pixel_ok[:, None] & (co < C_OUT)[None, :],
    )


@triton.jit
def _apply_scale_kernel(p_x, p_scale1, p_out, total, TILE: tl.constexpr):
    idx = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = idx < total
    z = tl.load(p_x + idx, mask=ok, other=0.0).to(tl.float32)
    scale1 = tl.load(p_scale1).to(tl.float32)
    z = z * scale1
    tl.store(p_out + idx, z, mask=ok)


@triton.jit
def _avg_pool3d_kernel(p_x, p_out, total, D, H, W, OD, OH, OW, POOL: tl.constexpr, TILE: tl.constexpr):
    idx = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = idx < total
    ow = idx % OW
    oh = idx // OW % OH
    od = idx // (OW * OH) % OD
    plane = idx // (OW * OH * OD)
    corner = ((plane * D + od * POOL) * H + oh * POOL) * W + ow * POOL
    acc = tl.zeros((TILE,), dtype=tl.float32)
    for kd in tl.static_range(POOL):
        for kh in tl.static_range(POOL):
            for kw in tl.static_range(POOL):
                z = tl.load(p_x + corner + (kd * H + kh) * W + kw, mask=ok, other=0.0).to(tl.float32)
                acc += z
    tl.store(p_out + idx, acc / (POOL * POOL * POOL), mask=ok)


@triton.jit
def _bias_scale_kernel(p_x, p_bias, p_scale2, p_out, total, channels, spatial, TILE: tl.constexpr):
    idx = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = idx < total
    ch = (idx // spatial) % channels
    z = tl.load(p_x + idx, mask=ok, other=0.0).to(tl.float32)
    bias = tl.load(p_bias + ch).to(tl.float32)
    scale2 = tl.load(p_scale2).to(tl.float32)
    z = z + bias
    z = z * scale2
    tl.store(p_out + idx, z, mask=ok)


def conv_transpose3d(x, conv_weight, conv_bias, stride, padding):
    x = x.contiguous()
    batch, c_in, in_d, in_h, in_w = x.shape
    c_out, ks = conv_weight.shape[1], conv_weight.shape[2]
    assert c_in == conv_weight.shape[0], "wrong number of input channels"
    out_d = (in_d - 1) * stride - 2 * padding + ks
    out_h = (in_h - 1) * stride - 2 * padding + ks
    out_w = (in_w - 1) * stride - 2 * padding + ks
    out = x.new_empty((batch, c_out, out_d, out_h, out_w))
    grid = (triton.cdiv(batch * out_d * out_h * out_w, 256), triton.cdiv(c_out, 16))
    _conv_transpose3d_kernel[grid](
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
        STRIDE=stride,
        PAD=padding,
        BLOCK_M=256,
        BLOCK_N=16,
        BLOCK_K=32,
        num_warps=8,
    )
    return out


def apply_scale(x, scale1):
    out = torch.empty_like(x)
    _apply_scale_kernel[(triton.cdiv(x.numel(), 2048),)](x, scale1, out, x.numel(), TILE=2048)
    return out


def avg_pool3d(x, window):
    batch, channels, in_d, in_h, in_w = x.shape
    out_d, out_h, out_w = in_d // window, in_h // window, in_w // window
    out = x.new_empty((batch, channels, out_d, out_h, out_w))
    _avg_pool3d_kernel[(triton.cdiv(out.numel(), 1024),)](
        x, out, out.numel(), in_d, in_h, in_w, out_d, out_h, out_w, POOL=window, TILE=1024
    )
    return out


def bias_scale(x, bias, scale2):
    out = torch.empty_like(x)
    _bias_scale_kernel[(triton.cdiv(x.numel(), 2048),)](
        x, bias, scale2, out, x.numel(), x.shape[1], math.prod(x.shape[2:]), TILE=2048
    )
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, stride, padding, scale1, bias_shape, scale2):
        super().__init__()
        bound = (out_channels * kernel_size**3) ** -0.5
        shape = (in_channels, out_channels, kernel_size, kernel_size, kernel_size)
        self.conv_weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.conv_bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound))
        self.stride = stride
        self.padding = padding
        self.scale1 = nn.Parameter(torch.tensor(scale1))
        self.bias = nn.Parameter(torch.randn(bias_shape))
        self.scale2 = nn.Parameter(torch.tensor(scale2))

    def forward(self, x):
        if not x.is_cuda:
            raise RuntimeError("expected a CUDA tensor")
        x = conv_transpose3d(x, self.conv_weight, self.conv_bias, self.stride, self.padding)
        x = apply_scale(x, self.scale1)
        x = avg_pool3d(x, 2)
        return bias_scale(x, self.bias, self.scale2)


batch_size = 128
depth, height, width = 16, 32, 32
in_channels = 3
out_channels = 16
kernel_size = 3
stride = 2
padding = 1
scale1 = 0.5
bias_shape = (16, 1, 1, 1)
scale2 = 1.0


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding, scale1, bias_shape, scale2]
