import math

import torch
import torch.nn as nn
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def triton_avg_pool3d(src, dst, count, D, H, W, OD, OH, OW, POOL: tl.constexpr, BS: tl.constexpr):
    i = tl.program_id(0) * BS + tl.arange(0, BS)
    valid = i < count
    ow = i % OW
    oh = i // OW % OH
    od = i // (OW * OH) % OD
    plane = i // (OW * OH * OD)
    corner = ((plane * D + od * POOL) * H + oh * POOL) * W + ow * POOL
    acc = tl.zeros((BS,), dtype=tl.float32)
    for kd in tl.static_range(POOL):
        for kh in tl.static_range(POOL):
            for kw in tl.static_range(POOL):
                a = tl.load(src + corner + (kd * H + kh) * W + kw, mask=valid, other=0.0).to(tl.float32)
                acc += a
    tl.store(dst + i, acc / (POOL * POOL * POOL), mask=valid)


@triton.jit
def triton_clamp(src, dst, count, clamp_min, clamp_max, BS: tl.constexpr):
    i = tl.program_id(0) * BS + tl.arange(0, BS)
    valid = i < count
    a = tl.load(src + i, mask=valid, other=0.0).to(tl.float32)
    a = tl.minimum(tl.maximum(a, clamp_min), clamp_max)
    tl.store(dst + i, a, mask=valid)


@triton.jit
def triton_spatial_softmax(src, dst, rows, length, ROWS: tl.constexpr, BS: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    peak = tl.full((ROWS,), float("-inf"), tl.float32)
    denom = tl.zeros((ROWS,), dtype=tl.float32)
    for start in range(0, length, BS):
        col = start + tl.arange(0, BS)
        valid = (row < rows)[:, None] & (col < length)[None, :]
        a = tl.load(src + row[:, None] * length + col[None, :], mask=valid, other=0.0).to(tl.float32)
        a = tl.where((col < length)[None, :], a, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(a, axis=1))
        denom = denom * tl.exp(peak - new_peak) + tl.sum(tl.exp(a - new_peak[:, None]), axis=1)
        peak = new_peak
    for start in range(0, length, BS):
        col = start + tl.arange(0, BS)
        valid = (row < rows)[:, None] & (col < length)[None, :]
        a = tl.load(src + row[:, None] * length + col[None, :], mask=valid, other=0.0).to(tl.float32)
        probs = tl.exp(a - peak[:, None]) / denom[:, None]
        tl.store(dst + row[:, None] * length + col[None, :], probs, mask=valid)


@triton.jit
def triton_apply_scale(src, scale_ptr, dst, count, channels, spatial, BS: tl.constexpr):
    i = tl.program_id(0) * BS + tl.arange(0, BS)
    valid = i < count
    ch = (i // spatial) % channels
    a = tl.load(src + i, mask=valid, other=0.0).to(tl.float32)
    scale = tl.load(scale_ptr + ch).to(tl.float32)
    a = a * scale
    tl.store(dst + i, a, mask=valid)


def fused_forward(
    x, pool_kernel_size, conv_weight, conv_bias, stride, padding, output_padding, clamp_min, clamp_max, scale
):
    x = x.contiguous()
    batch, channels, in_d, in_h, in_w = x.shape
    out_d, out_h, out_w = in_d // pool_kernel_size, in_h // pool_kernel_size, in_w // pool_kernel_size
    pooled = torch.empty((batch, channels, out_d, out_h, out_w), device=x.device, dtype=x.dtype)
    triton_avg_pool3d[(triton.cdiv(pooled.numel(), 1024),)](
        x, pooled, pooled.numel(), in_d, in_h, in_w, out_d, out_h, out_w, POOL=pool_kernel_size, BS=1024
    )

    conv_out = F.conv_transpose3d(
        pooled, conv_weight, conv_bias, stride=stride, padding=padding, output_padding=output_padding
    ).contiguous()

    act = torch.empty_like(conv_out)
    triton_clamp[(triton.cdiv(conv_out.numel(), 4096),)](
        conv_out, act, conv_out.numel(), clamp_min, clamp_max, BS=4096
    )

    rows = act.shape[0] * act.shape[1]
    length = act.numel() // rows
    probs = torch.empty_like(act)
    triton_spatial_softmax[(triton.cdiv(rows, 4),)](act, probs, rows, length, ROWS=4, BS=512)

    out = torch.empty_like(probs)
    triton_apply_scale[(triton.cdiv(probs.numel(), 4096),)](
        probs, scale, out, probs.numel(), probs.shape[1], math.prod(probs.shape[2:]), BS=4096
    )
    return out


class Model(nn.Module):
    def __init__(
        self,
        in_channels,
        out_channels,
        kernel_size,
        stride,
        padding,
        output_padding,
        pool_kernel_size,
        clamp_min,
        clamp_max,
        scale_shape,
    ):
        super().__init__()
        self.pool_kernel_size = pool_kernel_size
        self.deconv = nn.ConvTranspose3d(
            in_channels,
            out_channels,
            kernel_size,
            stride=stride,
            padding=padding,
            output_padding=output_padding,
        )
        self.stride = stride
        self.padding = padding
        self.output_padding = output_padding
        self.clamp_min = clamp_min
        self.clamp_max = clamp_max
        self.scale = nn.Parameter(torch.randn(scale_shape))

    def forward(self, x):
        return fused_forward(
            x,
            self.pool_kernel_size,
            self.deconv.weight,
            self.deconv.bias,
            self.stride,
            self.padding,
            self.output_padding,
            self.clamp_min,
            self.clamp_max,
            self.scale,
        )


batch_size = 32
depth, height, width = 32, 64, 64
in_channels = 32
out_channels = 64
kernel_size = 3
stride = 2
padding = 1
output_padding = 1
pool_kernel_size = 2
clamp_min = 0.0
clamp_max = 1.0
scale_shape = (1, 64, 1, 1, 1)


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [
        in_channels,
        out_channels,
        kernel_size,
        stride,
        padding,
        output_padding,
        pool_kernel_size,
        clamp_min,
        clamp_max,
        scale_shape,
    ]
