import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def layer_norm_fwd(src, gamma_ptr, beta_ptr, dst, rows, length, eps, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    col = tl.arange(0, BLOCK)
    offs = row[:, None] * length + col[None, :]
    mask = (row < rows)[:, None] & (col < length)[None, :]
    v = tl.load(src + offs, mask=mask, other=0.0).to(tl.float32)
    mean = tl.sum(v, axis=1) / length
    centred = tl.where(mask, v - mean[:, None], 0.0)
    rstd = 1.0 / tl.sqrt(tl.sum(centred * centred, axis=1) / length + eps)
    gamma = tl.load(gamma_ptr + col, mask=col < length, other=0.0).to(tl.float32)
    beta = tl.load(beta_ptr + col, mask=col < length, other=0.0).to(tl.float32)
    tl.store(dst + offs, centred * rstd[:, None] * gamma[None, :] + beta[None, :], mask=mask)


@triton.jit
def gelu_fwd(src, numel, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    mask = offs < numel
    v = tl.load(src + offs, mask=mask, other=0.0).to(tl.float32)
    v = 0.5 * v * (1.0 + tl.erf(v * 0.7071067811865476))
    tl.store(src + offs, v, mask=mask)


@triton.jit
def apply_scale_fwd(src, numel, scaling_factor, BLOCK: tl.constexpr):
    offs = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    mask = offs < numel
    v = tl.load(src + offs, mask=mask, other=0.0).to(tl.float32)
    v = v * scaling_factor
    tl.store(src + offs, v, mask=mask)


def layer_norm(x, ln_weight, ln_bias):
    length = x.shape[-1]
    if length != ln_weight.numel():
        raise RuntimeError(f"layer norm expects a last axis of {ln_weight.numel()}, got {length}")
    rows = x.numel() // length
    out = torch.empty_like(x)
    layer_norm_fwd[(triton.cdiv(rows, 64),)](
        x, ln_weight, ln_bias, out, rows, length, 1e-5, ROWS=64, BLOCK=triton.next_power_of_2(length)
    )
    return out


def gelu_(x):
    gelu_fwd[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, x.numel(), BLOCK=2048)
    return x


def apply_scale_(x, scaling_factor):
    apply_scale_fwd[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](
        x, x.numel(), scaling_factor, BLOCK=2048
    )
    return x


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, stride, padding, norm_width, scaling_factor):
        super().__init__()
        self.conv_transpose = nn.ConvTranspose3d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding
        )
        self.layer_norm = nn.LayerNorm(norm_width)
        self.scaling_factor = scaling_factor

    def forward(self, x):
        x = self.conv_transpose(x).contiguous()
        x = layer_norm(x, self.layer_norm.weight, self.layer_norm.bias)
        x = gelu_(x)
        return apply_scale_(x, self.scaling_factor)


batch_size = 32
depth, height, width = 16, 32, 32
in_channels = 32
out_channels = 64
kernel_size = 4
stride = 2
padding = 1
norm_width = 64
scaling_factor = 1.0


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding, norm_width, scaling_factor]
