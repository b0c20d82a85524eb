# 3-D transposed convolution, a sum, layer norm over the width, average pooling and GELU.

import torch
import torch.nn as nn
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def add_term_kernel(src, sum_weight_ptr, count, BS: tl.constexpr):
    i = tl.program_id(0) * BS + tl.arange(0, BS)
    valid = i < count
    a = tl.load(src + i, mask=valid, other=0.0).to(tl.float32)
    sum_weight = tl.load(sum_weight_ptr).to(tl.float32)
    a = a + sum_weight
    tl.store(src + i, a, mask=valid)


@triton.jit
def layer_norm_kernel(src, gamma_ptr, beta_ptr, dst, rows, length, eps, ROWS: tl.constexpr, BS: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    col = tl.arange(0, BS)
    i = row[:, None] * length + col[None, :]
    valid = (row < rows)[:, None] & (col < length)[None, :]
    a = tl.load(src + i, mask=valid, other=0.0).to(tl.float32)
    mean = tl.sum(a, axis=1) / length
    centred = tl.where(valid, a - mean[:, None], 0.0)
    rstd = 1.0 / tl.sqrt(tl.sum(centred * centred, axis=1) / length + eps)
    gamma = tl.load(gamma_ptr + col, mask=col < length, other=0.0).to(tl.float32)
    beta = tl.load(beta_ptr + col, mask=col < length, other=0.0).to(tl.float32)
    tl.store(dst + i, centred * rstd[:, None] * gamma[None, :] + beta[None, :], mask=valid)


@triton.jit
def avg_pool3d_kernel(src, dst, count, D, H, W, OD, OH, OW, POOL: tl.constexpr, BS: tl.constexpr):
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
def gelu_kernel(src, count, BS: tl.constexpr):
    i = tl.program_id(0) * BS + tl.arange(0, BS)
    valid = i < count
    a = tl.load(src + i, mask=valid, other=0.0).to(tl.float32)
    a = 0.5 * a * (1.0 + tl.erf(a * 0.7071067811865476))
    tl.store(src + i, a, mask=valid)


def add_term_(x, sum_weight):
    grid = (triton.cdiv(x.numel(), 1024),)
    add_term_kernel[grid](x, sum_weight, x.numel(), BS=1024)
    return x


def layer_norm(x, ln_weight, ln_bias):
    length = x.shape[-1]
    if length != ln_weight.numel():
        raise RuntimeError(f"layer norm expects a last axis of {ln_weight.numel()}, got {length}")
    rows = x.numel() // length
    out = torch.empty_like(x)
    layer_norm_kernel[(triton.cdiv(rows, 64),)](
        x, ln_weight, ln_bias, out, rows, length, 1e-5, ROWS=64, BS=triton.next_power_of_2(length)
    )
    return out


def avg_pool3d(x, pool_kernel_size):
    batch, channels, in_d, in_h, in_w = x.shape
    out_d, out_h, out_w = in_d // pool_kernel_size, in_h // pool_kernel_size, in_w // pool_kernel_size
    out = torch.empty((batch, channels, out_d, out_h, out_w), device=x.device, dtype=x.dtype)
    avg_pool3d_kernel[(triton.cdiv(out.numel(), 512),)](
        x, out, out.numel(), in_d, in_h, in_w, out_d, out_h, out_w, POOL=pool_kernel_size, BS=512
    )
    return out


def gelu_(x):
    grid = (triton.cdiv(x.numel(), 1024),)
    gelu_kernel[grid](x, x.numel(), BS=1024)
    return x


class Model(nn.Module):
    def __init__(
        self,
        in_channels,
        out_channels,
        kernel_size,
        stride,
        padding,
        output_padding,
        sum_weight,
        norm_width,
        pool_kernel_size,
    ):
        super().__init__()
        bound = (out_channels * kernel_size**3) ** -0.5
        shape = (in_channels, out_channels, kernel_size, kernel_size, kernel_size)
        self.conv_weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.conv_bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound))
        self.stride = stride
        self.padding = padding
        self.output_padding = output_padding
        self.sum_weight = nn.Parameter(torch.tensor(sum_weight))
        self.ln_weight = nn.Parameter(torch.ones(norm_width))
        self.ln_bias = nn.Parameter(torch.zeros(norm_width))
        self.pool_kernel_size = pool_kernel_size

    def forward(self, x):
        assert x.is_cuda
        x = F.conv_transpose3d(
            x,
            self.conv_weight,
            self.conv_bias,
            stride=self.stride,
            padding=self.padding,
            output_padding=self.output_padding,
        ).contiguous()
        x = add_term_(x, self.sum_weight)
        x = layer_norm(x, self.ln_weight, self.ln_bias)
        x = avg_pool3d(x, self.pool_kernel_size)
        return gelu_(x)


batch_size = 32
depth, height, width = 16, 32, 32
in_channels = 32
out_channels = 64
kernel_size = 3
stride = 2
padding = 1
output_padding = 1
sum_weight = 1.0
norm_width = 64
pool_kernel_size = 2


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
        sum_weight,
        norm_width,
        pool_kernel_size,
    ]
