import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _conv2d_fwd(
    in_ptr,
    weight_ptr,
    bias_ptr,
    res_ptr,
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
    for start in range(0, depth, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        kw = k % KS
        kh = k // KS % KS
        ci = k // (KS * KS)
        ih = oh[:, None] + kh[None, :]
        iw = ow[:, None] + kw[None, :]
        hit = pixel_ok[:, None] & (k < depth)[None, :]
        patch = tl.load(
            in_ptr + ((image[:, None] * C_IN + ci[None, :]) * H + ih) * W + iw, mask=hit, other=0.0
        )
        filt = tl.load(
            weight_ptr + co[None, :] * depth + k[:, None],
            mask=(k < depth)[:, None] & (co < C_OUT)[None, :],
            other=0.0,
        )
        acc += tl.dot(patch, filt)

    acc += tl.load(bias_ptr + co, mask=co < C_OUT, other=0.0).to(tl.float32)[None, :]
    tl.store(
        res_ptr + (image[:, None] * C_OUT + co[None, :]) * plane + pos[:, None],
        acc,
        mask=pixel_ok[:, None] & (co < C_OUT)[None, :],
    )


@triton.jit
def _relu_hardswish_fwd(in_ptr, res_ptr, n_elements, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    val = tl.load(in_ptr + offsets, mask=mask, other=0.0).to(tl.float32)
    val = tl.maximum(val, 0.0)
    val = val * tl.minimum(tl.maximum((val + 3.0) / 6.0, 0.0), 1.0)
    tl.store(res_ptr + offsets, val, mask=mask)


def conv2d(x, conv_weight, conv_bias):
    x = x.contiguous()
    batch, c_in, in_h, in_w = x.shape
    c_out, ks = conv_weight.shape[0], conv_weight.shape[2]
    assert c_in == conv_weight.shape[1], "wrong number of input channels"
    out_h = in_h - ks + 1
    out_w = in_w - ks + 1
    out = x.new_empty((batch, c_out, out_h, out_w))
    grid = (triton.cdiv(batch * out_h * out_w, 128), triton.cdiv(c_out, 64))
    _conv2d_fwd[grid](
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


def relu_hardswish(x):
    out = torch.empty_like(x)
    _relu_hardswish_fwd[(triton.cdiv(x.numel(), 4096),)](x, out, x.numel(), BLOCK_SIZE=4096)
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)

    def forward(self, x):
        if not x.is_cuda:
            raise RuntimeError("expected a CUDA tensor")
        x = conv2d(x, self.conv.weight, self.conv.bias)
        return relu_hardswish(x)


batch_size = 128
height, width = 128, 128
in_channels = 8
out_channels = 64
kernel_size = 3


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size]
