# 2-D transposed convolution, a scale, a spatial mean and a spatial mean.

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _conv_transpose2d_kernel(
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
    STRIDE: tl.constexpr,
    PAD: tl.constexpr,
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
            # a tap counts only where it lands on an input pixel
            th = oh + PAD - kh
            ih = th // STRIDE
            tw = ow + PAD - kw
            iw = tw // STRIDE
            hit = pixel_ok & (th >= 0) & (th % STRIDE == 0) & (ih < H)
            hit = hit & (tw >= 0) & (tw % STRIDE == 0) & (iw < W)
            for start in range(0, C_IN, BLOCK_K):
                ci = start + tl.arange(0, BLOCK_K)
                patch = tl.load(
                    X + ((image * C_IN + ci[None, :]) * H + ih[:, None]) * W + iw[:, None],
                    mask=hit[:, None] & (ci < C_IN)[None, :],
                    other=0.0,
                )
                filt = tl.load(
                    Weight + ((ci[:, None] * C_OUT + co[None, :]) * KS + kh) * KS + kw,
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
def _apply_scale_kernel(X, Out, numel, multiplier, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    mask = offs < numel
    v = tl.load(X + offs, mask=mask, other=0.0).to(tl.float32)
    v = v * multiplier
    tl.store(Out + offs, v, mask=mask)


@triton.jit
def _spatial_mean_kernel(X, Out, rows, length, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    acc = tl.zeros((ROWS, BLOCK), dtype=tl.float32)
    for start in range(0, length, BLOCK):
        col = start + tl.arange(0, BLOCK)
        mask = (row < rows)[:, None] & (col < length)[None, :]
        v = tl.load(X + row[:, None] * length + col[None, :], mask=mask, other=0.0).to(tl.float32)
        acc += v
    tl.store(Out + row, tl.sum(acc, axis=1) / length, mask=row < rows)


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, stride, padding, output_padding, multiplier):
        super().__init__()
        bound = (out_channels * kernel_size**2) ** -0.5
        shape = (in_channels, out_channels, kernel_size, kernel_size)
        self.conv_weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.conv_bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound))
        self.stride = stride
        self.padding = padding
        self.output_padding = output_padding
        self.multiplier = multiplier

    def forward(self, x):
        x = x.contiguous()
        batch, c_in, in_h, in_w = x.shape
        c_out, ks = self.conv_weight.shape[1], self.conv_weight.shape[2]
        assert c_in == self.conv_weight.shape[0], "wrong number of input channels"
        out_h = (in_h - 1) * self.stride - 2 * self.padding + ks + self.output_padding
        out_w = (in_w - 1) * self.stride - 2 * self.padding + ks + self.output_padding
        conv_out = x.new_empty((batch, c_out, out_h, out_w))
        grid = (triton.cdiv(out_h * out_w, 128), triton.cdiv(c_out, 64), batch)
        _conv_transpose2d_kernel[grid](
            x,
            self.conv_weight.contiguous(),
            self.conv_bias,
            conv_out,
            c_in,
            c_out,
            in_h,
            in_w,
            out_h,
            out_w,
            KS=ks,
            STRIDE=self.stride,
            PAD=self.padding,
            BLOCK_M=128,
            BLOCK_N=64,
            BLOCK_K=32,
            num_warps=8,
        )

        h = torch.empty_like(conv_out)
        grid = (triton.cdiv(conv_out.numel(), 1024),)
        _apply_scale_kernel[grid](conv_out, h, conv_out.numel(), self.multiplier, BLOCK=1024)

        rows = h.shape[0] * h.shape[1]
        length = h.numel() // rows
        averaged = h.new_empty((*h.shape[:2], 1, 1))
        _spatial_mean_kernel[(triton.cdiv(rows, 4),)](h, averaged, rows, length, ROWS=4, BLOCK=512)

        rows = averaged.shape[0] * averaged.shape[1]
        length = averaged.numel() // rows
        out = averaged.new_empty((*averaged.shape[:2], 1, 1))
        _spatial_mean_kernel[(triton.cdiv(rows, 4),)](averaged, out, rows, length, ROWS=4, BLOCK=512)
        return out


batch_size = 16
height, width = 128, 128
in_channels = 64
out_channels = 128
kernel_size = 3
stride = 2
padding = 1
output_padding = 1
multiplier = 0.5


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding, output_padding, multiplier]
