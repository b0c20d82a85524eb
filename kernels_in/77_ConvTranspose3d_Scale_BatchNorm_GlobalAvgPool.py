# 3-D transposed convolution, a scale, batch norm and global average pooling.

import math

import torch
import torch.nn as nn
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def scale_batch_norm_fwd(
    in_ptr,
    bn_weight_ptr,
    bn_bias_ptr,
    running_mean_ptr,
    running_var_ptr,
    res_ptr,
    size,
    channels,
    spatial,
    scale_factor,
    XBLOCK: tl.constexpr,
):
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < size
    ch = (index // spatial) % channels
    u = tl.load(in_ptr + index, mask=inside, other=0.0).to(tl.float32)
    bn_weight = tl.load(bn_weight_ptr + ch).to(tl.float32)
    bn_bias = tl.load(bn_bias_ptr + ch).to(tl.float32)
    running_mean = tl.load(running_mean_ptr + ch).to(tl.float32)
    running_var = tl.load(running_var_ptr + ch).to(tl.float32)
    u = u * scale_factor
    u = (u - running_mean) / tl.sqrt(running_var + 1e-5) * bn_weight + bn_bias
    tl.store(res_ptr + index, u, mask=inside)


@triton.jit
def global_avg_pool_fwd(in_ptr, res_ptr, rows, length, ROWS: tl.constexpr, XBLOCK: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    acc = tl.zeros((ROWS, XBLOCK), dtype=tl.float32)
    for chunk in range(tl.cdiv(length, XBLOCK)):
        col = chunk * XBLOCK + tl.arange(0, XBLOCK)
        inside = (row < rows)[:, None] & (col < length)[None, :]
        u = tl.load(in_ptr + row[:, None] * length + col[None, :], mask=inside, other=0.0).to(tl.float32)
        acc += u
    tl.store(res_ptr + row, tl.sum(acc, axis=1) / length, mask=row < rows)


def scale_batch_norm(x, bn_weight, bn_bias, running_mean, running_var, scale_factor):
    out = torch.empty_like(x)
    grid = (triton.cdiv(x.numel(), 4096),)
    scale_batch_norm_fwd[grid](
        x,
        bn_weight,
        bn_bias,
        running_mean,
        running_var,
        out,
        x.numel(),
        x.shape[1],
        math.prod(x.shape[2:]),
        scale_factor,
        XBLOCK=4096,
    )
    return out


def global_avg_pool(x):
    rows = x.shape[0] * x.shape[1]
    length = x.numel() // rows
    out = x.new_empty((*x.shape[:2], 1, 1, 1))
    global_avg_pool_fwd[(triton.cdiv(rows, 4),)](x, out, rows, length, ROWS=4, XBLOCK=512)
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, scale_factor):
        super().__init__()
        bound = (out_channels * kernel_size**3) ** -0.5
        shape = (in_channels, out_channels, kernel_size, kernel_size, kernel_size)
        self.conv_weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.conv_bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound))
        self.scale_factor = scale_factor
        self.bn_weight = nn.Parameter(torch.ones(out_channels))
        self.bn_bias = nn.Parameter(torch.zeros(out_channels))
        self.register_buffer("running_mean", torch.zeros(out_channels))
        self.register_buffer("running_var", torch.ones(out_channels))

    def forward(self, x):
        x = F.conv_transpose3d(x, self.conv_weight, self.conv_bias).contiguous()
        x = scale_batch_norm(
            x, self.bn_weight, self.bn_bias, self.running_mean, self.running_var, self.scale_factor
        )
        return global_avg_pool(x)


batch_size = 16
depth, height, width = 16, 32, 32
in_channels = 64
out_channels = 128
kernel_size = 5
scale_factor = 2.0


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, scale_factor]
