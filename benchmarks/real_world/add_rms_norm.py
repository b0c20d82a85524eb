"""The norms of an inference engine: a residual sum fused in place, and a norm over each head of q and k."""

import torch
import triton
import triton.language as tl


@triton.jit
def fused_add_rms_norm_kernel(x_ptr, residual_ptr, weight_ptr, stride, hidden, eps, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(0) * stride + tl.arange(0, BLOCK_SIZE)
    mask = tl.arange(0, BLOCK_SIZE) < hidden
    total = tl.load(x_ptr + offsets, mask, other=0.0) + tl.load(residual_ptr + offsets, mask, other=0.0)
    tl.store(residual_ptr + offsets, total, mask)
    x = total.to(tl.float32)
    normed = x / tl.sqrt(tl.sum(x * x) / hidden + eps)
    weight = tl.load(weight_ptr + tl.arange(0, BLOCK_SIZE), mask, other=0.0)
    tl.store(x_ptr + offsets, normed.to(weight.dtype) * weight, mask)


@triton.jit
def head_norm_kernel(x_ptr, out_ptr, weight_ptr, head_dim, eps, BLOCK_SIZE: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK_SIZE)
    mask = cols < head_dim
    x = tl.load(x_ptr + row * head_dim + cols, mask=mask, other=0.0).to(tl.float32)
    weight = tl.load(weight_ptr + cols, mask=mask, other=0.0)
    variance = tl.sum(x * x, axis=0) / head_dim
    tl.store(out_ptr + row * head_dim + cols, x * tl.math.rsqrt(variance + eps) * weight, mask=mask)


def fused_add_rms_norm(x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor, eps: float = 1e-6):
    """Leaves x + residual in `residual`, and its norm in `x`."""
    tokens, hidden = x.shape
    assert x.stride() == residual.stride() and x.stride(1) == 1
    fused_add_rms_norm_kernel[tokens,](
        x, residual, weight, x.stride(0), hidden, eps, triton.next_power_of_2(hidden)
    )
    return x, residual


def head_norm(x: torch.Tensor, weight: torch.Tensor, eps: float = 1e-6) -> torch.Tensor:
    x = x.contiguous()
    head_dim = x.shape[-1]
    out = torch.empty_like(x)
    head_norm_kernel[(x.numel() // head_dim,)](
        x, out, weight, head_dim, eps, BLOCK_SIZE=triton.next_power_of_2(head_dim)
    )
    return out
