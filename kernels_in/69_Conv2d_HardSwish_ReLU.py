import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def triton_conv2d(
    in_ptr,
    weight_ptr,
    bias_ptr,
    res_ptr,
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
    for start in range(0, depth, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        kw = k % KS
        kh = k // KS % KS
        ci = k // (KS * KS)
        ih = oh[None, :] + kh[:, None]
        iw = ow[None, :] + kw[:, None]
        hit = pixel_ok[None, :] & (k < depth)[:, None]
        patch = tl.load(in_ptr + ((image * C_IN + ci[:, None]) * H + ih) * W + iw, mask=hit, other=0.0)
        filt = tl.load(
            weight_ptr + co[:, None] * depth + k[None, :],
            mask=(k < depth)[None, :] & (co < C_OUT)[:, None],
            other=0.0,
        )
        acc = tl.dot(filt, patch, acc)

    acc += tl.load(bias_ptr + co, mask=co < C_OUT, other=0.0).to(tl.float32)[:, None]
    tl.store(
        res_ptr + (image * C_OUT + co[:, None]) * plane + pixel[None, :],
        acc,
        mask=pixel_ok[None, :] & (co < C_OUT)[:, None],
    )


@triton.jit
def triton_hardswish_relu(in_ptr, total, TILE: tl.constexpr):
    idx = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = idx < total
    z = tl.load(in_ptr + idx, mask=ok, other=0.0).to(tl.float32)
    z = z * tl.minimum(tl.maximum(z + 3.0, 0.0), 6.0) / 6.0
    z = tl.maximum(z, 0.0)
    tl.store(in_ptr + idx, z, mask=ok)


def run(x, conv_weight, conv_bias):
    assert x.is_cuda
    x = x.contiguous()
    batch, c_in, in_h, in_w = x.shape
    c_out, ks = conv_weight.shape[0], conv_weight.shape[2]
    assert c_in == conv_weight.shape[1], "wrong number of input channels"
    out_h = in_h - ks + 1
    out_w = in_w - ks + 1
    out = torch.empty((batch, c_out, out_h, out_w), device=x.device, dtype=x.dtype)
    grid = (triton.cdiv(out_h * out_w, 128), triton.cdiv(c_out, 64), batch)
    triton_conv2d[grid](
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

    triton_hardswish_relu[(triton.cdiv(out.numel(), 1024),)](out, out.numel(), TILE=1024)
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size):
        super().__init__()
        bound = (in_channels * kernel_size**2) ** -0.5
        shape = (out_channels, in_channels, kernel_size, kernel_size)
        self.conv_weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.conv_bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound))

    def forward(self, x):
        return run(x, self.conv_weight, self.conv_bias)


batch_size = 128
height, width = 128, 128
in_channels = 8
out_channels = 64
kernel_size = 3


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size]
