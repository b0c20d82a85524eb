import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def triton_conv2d(
    src,
    weight_ptr,
    bias_ptr,
    dst,
    N,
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
    pixel = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    co = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    pixel_ok = pixel < N * plane
    image = pixel // plane
    pos = pixel % plane
    ow = pos % OW
    oh = pos // OW

    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    depth = C_IN * KS * KS
    for chunk in range(tl.cdiv(depth, BLOCK_K)):
        k = chunk * BLOCK_K + tl.arange(0, BLOCK_K)
        kw = k % KS
        kh = k // KS % KS
        ci = k // (KS * KS)
        ih = oh[:, None] + kh[None, :]
        iw = ow[:, None] + kw[None, :]
        hit = pixel_ok[:, None] & (k < depth)[None, :]
        patch = tl.load(src + ((image[:, None] * C_IN + ci[None, :]) * H + ih) * W + iw, mask=hit, other=0.0)
        filt = tl.load(
            weight_ptr + co[None, :] * depth + k[:, None],
            mask=(k < depth)[:, None] & (co < C_OUT)[None, :],
            other=0.0,
        )
        acc += tl.dot(patch, filt)

    acc += tl.load(bias_ptr + co, mask=co < C_OUT, other=0.0).to(tl.float32)[None, :]
    tl.store(
        dst + (image[:, None] * C_OUT + co[None, :]) * plane + pos[:, None],
        acc,
        mask=pixel_ok[:, None] & (co < C_OUT)[None, :],
    )


@triton.jit
def triton_apply_divide(src, dst, n_elements, divisor, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    val = tl.load(src + offsets, mask=mask, other=0.0).to(tl.float32)
    val = val / divisor
    tl.store(dst + offsets, val, mask=mask)


@triton.jit
def triton_leaky_relu(src, dst, n_elements, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    val = tl.load(src + offsets, mask=mask, other=0.0).to(tl.float32)
    val = tl.where(val >= 0, val, val * 0.01)
    tl.store(dst + offsets, val, mask=mask)


def conv2d(x, conv_weight, conv_bias):
    x = x.contiguous()
    batch, c_in, in_h, in_w = x.shape
    c_out, ks = conv_weight.shape[0], conv_weight.shape[2]
    assert c_in == conv_weight.shape[1], "wrong number of input channels"
    out_h = in_h - ks + 1
    out_w = in_w - ks + 1
    out = torch.empty((batch, c_out, out_h, out_w), device="cuda", dtype=x.dtype)
    grid = (triton.cdiv(batch * out_h * out_w, 128), triton.cdiv(c_out, 64))
    triton_conv2d[grid](
        x,
        conv_weight.contiguous(),
        conv_bias,
        out,
        batch,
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
    return out


def apply_divide(x, divisor):
    out = torch.empty_like(x)
    triton_apply_divide[(triton.cdiv(x.numel(), 4096),)](x, out, x.numel(), divisor, BLOCK_SIZE=4096)
    return out


def leaky_relu(x):
    out = torch.empty_like(x)
    triton_leaky_relu[(triton.cdiv(x.numel(), 4096),)](x, out, x.numel(), BLOCK_SIZE=4096)
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, divisor):
        super().__init__()
        bound = (in_channels * kernel_size**2) ** -0.5
        shape = (out_channels, in_channels, kernel_size, kernel_size)
        self.conv_weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.conv_bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound))
        self.divisor = divisor

    def forward(self, x):
        x = conv2d(x, self.conv_weight, self.conv_bias)
        x = apply_divide(x, self.divisor)
        return leaky_relu(x)


batch_size = 128
height, width = 128, 128
in_channels = 8
out_channels = 64
kernel_size = 3
divisor = 2


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, divisor]
