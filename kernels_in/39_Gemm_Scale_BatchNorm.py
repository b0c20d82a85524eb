from __future__ import annotations

import torch
import triton
import triton.language as tl
from torch import Tensor, nn


@triton.jit
def _mm(
    lhs_ptr,
    rhs_ptr,
    out_ptr,
    m,
    n,
    k,
    lhs_row_stride,
    rhs_row_stride,
    block_m: tl.constexpr,
    block_n: tl.constexpr,
    block_k: tl.constexpr,
):
    """out = lhs @ rhs.T"""
    pid = tl.program_id(0)
    blocks_per_row = (n + block_n - 1) // block_n
    rows = pid // blocks_per_row * block_m + tl.arange(0, block_m)
    cols = pid % blocks_per_row * block_n + tl.arange(0, block_n)
    inner = tl.arange(0, block_k)

    out = tl.zeros((block_m, block_n), dtype=tl.float32)
    for start in range(0, k, block_k):
        lhs = tl.load(
            lhs_ptr + rows[:, None] * lhs_row_stride + (start + inner)[None, :],
            mask=(rows[:, None] < m) & ((start + inner)[None, :] < k),
            other=0.0,
        )
        rhs = tl.load(
            rhs_ptr + cols[None, :] * rhs_row_stride + (start + inner)[:, None],
            mask=(cols[None, :] < n) & ((start + inner)[:, None] < k),
            other=0.0,
        )
        out = out + tl.dot(lhs, rhs)
    tl.store(out_ptr + rows[:, None] * n + cols[None, :], out, mask=(rows[:, None] < m) & (cols[None, :] < n))


@triton.jit
def _bias_scale(x_ptr, bias_ptr, scale_ptr, out_ptr, total, n, block: tl.constexpr):
    index = tl.program_id(0) * block + tl.arange(0, block)
    in_range = index < total
    x = tl.load(x_ptr + index, mask=in_range).to(tl.float32)
    bias = tl.load(bias_ptr + index % n, mask=in_range).to(tl.float32)
    scale = tl.load(scale_ptr + index % n, mask=in_range).to(tl.float32)
    tl.store(out_ptr + index, (x + bias) * scale, mask=in_range)


@triton.jit
def _normalise(
    x_ptr,
    mean_ptr,
    var_ptr,
    weight_ptr,
    bias_ptr,
    out_ptr,
    m,
    n,
    eps,
    block_m: tl.constexpr,
    block_n: tl.constexpr,
):
    rows = tl.program_id(0) * block_m + tl.arange(0, block_m)
    cols = tl.program_id(1) * block_n + tl.arange(0, block_n)
    mean = tl.load(mean_ptr + cols, mask=cols < n, other=0.0).to(tl.float32)
    var = tl.load(var_ptr + cols, mask=cols < n, other=1.0).to(tl.float32)
    weight = tl.load(weight_ptr + cols, mask=cols < n, other=1.0).to(tl.float32)
    bias = tl.load(bias_ptr + cols, mask=cols < n, other=0.0).to(tl.float32)

    index = rows[:, None] * n + cols[None, :]
    in_range = (rows[:, None] < m) & (cols[None, :] < n)
    x = tl.load(x_ptr + index, mask=in_range, other=0.0).to(tl.float32)
    x_hat = (x - mean[None, :]) * tl.rsqrt(var + eps)[None, :]
    tl.store(out_ptr + index, x_hat * weight[None, :] + bias[None, :], mask=in_range)


def matmul_t(lhs: Tensor, rhs: Tensor) -> Tensor:
    lhs, rhs = lhs.contiguous(), rhs.contiguous()
    m, k = lhs.shape
    n = rhs.shape[0]
    out = torch.empty((m, n), dtype=lhs.dtype, device=lhs.device)
    tiles = {"block_m": 128, "block_n": 64, "block_k": 32}
    grid = (triton.cdiv(m, tiles["block_m"]) * triton.cdiv(n, tiles["block_n"]),)
    _mm[grid](lhs, rhs, out, m, n, k, lhs.stride(0), rhs.stride(0), **tiles)
    return out


def bias_scale(x: Tensor, bias: Tensor, scale: Tensor) -> Tensor:
    out = torch.empty_like(x)
    _bias_scale[(triton.cdiv(x.numel(), 1024),)](x, bias, scale, out, x.numel(), x.shape[1], block=1024)
    return out


def batch_norm_eval(x: Tensor, bn: nn.BatchNorm1d) -> Tensor:
    m, n = x.shape
    out = torch.empty_like(x)
    grid = (triton.cdiv(m, 32), triton.cdiv(n, 128))
    _normalise[grid](
        x, bn.running_mean, bn.running_var, bn.weight, bn.bias, out, m, n, bn.eps, block_m=32, block_n=128
    )
    return out


class Model(nn.Module):
    def __init__(self, in_features: int, out_features: int, scale_shape: tuple[int]) -> None:
        super().__init__()
        self.gemm = nn.Linear(in_features, out_features)
        self.scale = nn.Parameter(torch.randn(scale_shape))
        self.bn = nn.BatchNorm1d(out_features)

    def forward(self, x: Tensor) -> Tensor:
        x = matmul_t(x, self.gemm.weight)
        x = bias_scale(x, self.gemm.bias, self.scale)
        return batch_norm_eval(x, self.bn)


batch_size = 16384
in_features = 4096
out_features = 4096
scale_shape = (4096,)


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features, scale_shape]
