import math

import torch
import torch.nn as nn
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def apply_divide_kernel(src, dst, count, divisor, BS: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BS + tl.arange(0, BS)
    valid = i < count
    a = tl.load(src + i, mask=valid, other=0.0).to(tl.float32)
    a = a / divisor
    tl.store(dst + i, a, mask=valid)


@triton.jit
def max_pool3d_kernel(src, dst, count, D, H, W, OD, OH, OW, POOL: tl.constexpr, BS: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BS + tl.arange(0, BS)
    valid = i < count
    ow = i % OW
    oh = i // OW % OH
    od = i // (OW * OH) % OD
    plane = i // (OW * OH * OD)
    corner = ((plane * D + od * POOL) * H + oh * POOL) * W + ow * POOL
    best = tl.full((BS,), float("-inf"), tl.float32)
    for kd in range(POOL):
        for kh in range(POOL):
            for kw in range(POOL):
                a = tl.load(src + corner + (kd * H + kh) * W + kw, mask=valid, other=0.0).to(tl.float32)
                best = tl.maximum(best, a)
    tl.store(dst + i, best, mask=valid)


@triton.jit
def global_avg_pool_kernel(src, dst, rows, length, ROWS: tl.constexpr, BS: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    acc = tl.zeros((ROWS, BS), dtype=tl.float32)
    for chunk in range(tl.cdiv(length, BS)):
        col = chunk * BS + tl.arange(0, BS)
        valid = (row < rows)[:, None] & (col < length)[None, :]
        a = tl.load(src + row[:, None] * length + col[None, :], mask=valid, other=0.0).to(tl.float32)
        acc += a
    tl.store(dst + row, tl.sum(acc, axis=1) / length, mask=row < rows)


@triton.jit
def add_bias_kernel(src, bias_ptr, dst, count, channels, spatial, BS: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BS + tl.arange(0, BS)
    valid = i < count
    ch = (i // spatial) % channels
    a = tl.load(src + i, mask=valid, other=0.0).to(tl.float32)
    bias = tl.load(bias_ptr + ch).to(tl.float32)
    a = a + bias
    tl.store(dst + i, a, mask=valid)


@triton.jit
def channel_sum_kernel(src, dst, count, channels, inner, BLOCK_C: tl.constexpr, BS: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BS + tl.arange(0, BS)
    valid = i < count
    base = i // inner * channels * inner + i % inner
    ch = tl.arange(0, BLOCK_C)
    where = base[None, :] + ch[:, None] * inner
    live = (ch < channels)[:, None] & valid[None, :]
    a = tl.load(src + where, mask=live, other=0.0).to(tl.float32)
    tl.store(dst + i, tl.sum(a, axis=0), mask=valid)


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, divisor, pool_size, bias_shape):
        super().__init__()
        bound = (in_channels * kernel_size**3) ** -0.5
        shape = (out_channels, in_channels, kernel_size, kernel_size, kernel_size)
        self.conv_weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.conv_bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound))
        self.divisor = divisor
        self.pool_size = pool_size
        self.bias = nn.Parameter(torch.randn(bias_shape))

    def forward(self, x):
        if not x.is_cuda:
            raise RuntimeError("expected a CUDA tensor")
        conv_out = F.conv3d(x, self.conv_weight, self.conv_bias).contiguous()

        h = torch.empty_like(conv_out)
        apply_divide_kernel[(triton.cdiv(conv_out.numel(), 2048),)](
            conv_out, h, conv_out.numel(), self.divisor, BS=2048
        )

        batch, channels, in_d, in_h, in_w = h.shape
        out_d, out_h, out_w = in_d // self.pool_size, in_h // self.pool_size, in_w // self.pool_size
        pooled = h.new_empty((batch, channels, out_d, out_h, out_w))
        max_pool3d_kernel[(triton.cdiv(pooled.numel(), 1024),)](
            h, pooled, pooled.numel(), in_d, in_h, in_w, out_d, out_h, out_w, POOL=self.pool_size, BS=1024
        )

        rows = pooled.shape[0] * pooled.shape[1]
        length = pooled.numel() // rows
        averaged = pooled.new_empty((*pooled.shape[:2], 1, 1, 1))
        global_avg_pool_kernel[(triton.cdiv(rows, 4),)](pooled, averaged, rows, length, ROWS=4, BS=512)

        h2 = torch.empty_like(averaged)
        add_bias_kernel[(triton.cdiv(averaged.numel(), 2048),)](
            averaged,
            self.bias,
            h2,
            averaged.numel(),
            averaged.shape[1],
            math.prod(averaged.shape[2:]),
            BS=2048,
        )

        out = h2.new_empty((h2.shape[0], *h2.shape[2:]))
        positions = h2.numel() // h2.shape[1]
        inner = math.prod(h2.shape[2:])
        channel_sum_kernel[(triton.cdiv(positions, 256),)](
            h2, out, positions, h2.shape[1], inner, BLOCK_C=triton.next_power_of_2(h2.shape[1]), BS=256
        )
        return out


batch_size = 128
depth, height, width = 16, 64, 64
in_channels = 8
out_channels = 16
kernel_size = 3
divisor = 2.0
pool_size = 2
bias_shape = (16, 1, 1, 1)


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, divisor, pool_size, bias_shape]
