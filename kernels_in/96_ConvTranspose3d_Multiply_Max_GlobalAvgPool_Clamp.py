# 3-D transposed convolution, a scale, max pooling, global average pooling and a clamp.

import torch
import torch.nn as nn
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def _apply_scale_kernel(x_ptr, n_elements, scale, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    val = tl.load(x_ptr + offsets, mask=mask, other=0.0).to(tl.float32)
    val = val * scale
    tl.store(x_ptr + offsets, val, mask=mask)


@triton.jit
def _max_pool3d_kernel(
    x_ptr, out_ptr, n_elements, D, H, W, OD, OH, OW, POOL: tl.constexpr, BLOCK_SIZE: tl.constexpr
):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    ow = offsets % OW
    oh = offsets // OW % OH
    od = offsets // (OW * OH) % OD
    plane = offsets // (OW * OH * OD)
    corner = ((plane * D + od * POOL) * H + oh * POOL) * W + ow * POOL
    best = tl.full((BLOCK_SIZE,), float("-inf"), tl.float32)
    for kd in tl.static_range(POOL):
        for kh in tl.static_range(POOL):
            for kw in tl.static_range(POOL):
                val = tl.load(x_ptr + corner + (kd * H + kh) * W + kw, mask=mask, other=0.0).to(tl.float32)
                best = tl.maximum(best, val)
    tl.store(out_ptr + offsets, best, mask=mask)


@triton.jit
def _global_avg_pool_kernel(x_ptr, out_ptr, rows, length, ROWS: tl.constexpr, BLOCK_SIZE: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    acc = tl.zeros((ROWS, BLOCK_SIZE), dtype=tl.float32)
    for start in range(0, length, BLOCK_SIZE):
        col = start + tl.arange(0, BLOCK_SIZE)
        mask = (row < rows)[:, None] & (col < length)[None, :]
        val = tl.load(x_ptr + row[:, None] * length + col[None, :], mask=mask, other=0.0).to(tl.float32)
        acc += val
    tl.store(out_ptr + row, tl.sum(acc, axis=1) / length, mask=row < rows)


@triton.jit
def _clamp_kernel(x_ptr, n_elements, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    val = tl.load(x_ptr + offsets, mask=mask, other=0.0).to(tl.float32)
    val = tl.minimum(tl.maximum(val, 0.0), 1.0)
    tl.store(x_ptr + offsets, val, mask=mask)


def run(x, conv_weight, conv_bias, stride, padding, scale, pool_kernel_size):
    conv_out = F.conv_transpose3d(x, conv_weight, conv_bias, stride=stride, padding=padding).contiguous()

    grid = (triton.cdiv(conv_out.numel(), 2048),)
    _apply_scale_kernel[grid](conv_out, conv_out.numel(), scale, BLOCK_SIZE=2048)

    batch, channels, in_d, in_h, in_w = conv_out.shape
    out_d, out_h, out_w = in_d // pool_kernel_size, in_h // pool_kernel_size, in_w // pool_kernel_size
    pooled = conv_out.new_empty((batch, channels, out_d, out_h, out_w))
    _max_pool3d_kernel[(triton.cdiv(pooled.numel(), 1024),)](
        conv_out,
        pooled,
        pooled.numel(),
        in_d,
        in_h,
        in_w,
        out_d,
        out_h,
        out_w,
        POOL=pool_kernel_size,
        BLOCK_SIZE=1024,
    )

    rows = pooled.shape[0] * pooled.shape[1]
    length = pooled.numel() // rows
    out = pooled.new_empty((*pooled.shape[:2], 1, 1, 1))
    _global_avg_pool_kernel[(triton.cdiv(rows, 4),)](pooled, out, rows, length, ROWS=4, BLOCK_SIZE=512)

    grid = (triton.cdiv(out.numel(), 2048),)
    _clamp_kernel[grid](out, out.numel(), BLOCK_SIZE=2048)
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, stride, padding, scale, pool_kernel_size):
        super().__init__()
        self.conv_transpose = nn.ConvTranspose3d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding
        )
        self.stride = stride
        self.padding = padding
        self.scale = scale
        self.pool_kernel_size = pool_kernel_size

    def forward(self, x):
        return run(
            x,
            self.conv_transpose.weight,
            self.conv_transpose.bias,
            self.stride,
            self.padding,
            self.scale,
            self.pool_kernel_size,
        )


batch_size = 128
depth, height, width = 16, 32, 32
in_channels = 3
out_channels = 16
kernel_size = 3
stride = 2
padding = 1
scale = 0.5
pool_kernel_size = 2


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding, scale, pool_kernel_size]
