import math

import torch
import torch.nn as nn
import triton
import triton.language as tl

DEVICE = "xpu"


@triton.jit
def matmul_kernel(
    a_ptr,
    b_ptr,
    c_ptr,
    M,
    N,
    K,
    lda,
    ldb,
    ldc,
    TILE_M: tl.constexpr,
    TILE_N: tl.constexpr,
    TILE_K: tl.constexpr,
):
    rows = tl.program_id(0) * TILE_M + tl.arange(0, TILE_M)
    cols = tl.program_id(1) * TILE_N + tl.arange(0, TILE_N)
    c = tl.zeros((TILE_M, TILE_N), dtype=tl.float32)
    for step in range(tl.cdiv(K, TILE_K)):
        ks = step * TILE_K + tl.arange(0, TILE_K)
        a_mask = (rows[:, None] < M) & (ks[None, :] < K)
        b_mask = (ks[:, None] < K) & (cols[None, :] < N)
        a = tl.load(a_ptr + rows[:, None] * lda + ks[None, :], mask=a_mask, other=0.0)
        b = tl.load(b_ptr + ks[:, None] * ldb + cols[None, :], mask=b_mask, other=0.0)
        c += tl.dot(a, b)
    c_mask = (rows[:, None] < M) & (cols[None, :] < N)
    tl.store(c_ptr + rows[:, None] * ldc + cols[None, :], c.to(c_ptr.dtype.element_ty), mask=c_mask)


@triton.jit
def bias_relu_kernel(c_ptr, bias_ptr, M, N, ldc, TILE_M: tl.constexpr, TILE_N: tl.constexpr):
    rows = tl.program_id(0) * TILE_M + tl.arange(0, TILE_M)
    cols = tl.program_id(1) * TILE_N + tl.arange(0, TILE_N)
    mask = (rows[:, None] < M) & (cols[None, :] < N)
    ptrs = c_ptr + rows[:, None] * ldc + cols[None, :]
    bias = tl.load(bias_ptr + cols, mask=cols < N, other=0.0).to(tl.float32)
    value = tl.load(ptrs, mask=mask, other=0.0).to(tl.float32) + bias[None, :]
    tl.store(ptrs, tl.where(value > 0, value, 0.0), mask=mask)


def kernel_function(x: torch.Tensor, weight_t: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """relu(x @ weight_t + bias), with weight_t of shape (in_features, out_features)."""
    assert x.device.type == "xpu", "input must be on the XPU"
    x = x.contiguous()
    M, K = x.shape
    N = weight_t.shape[1]
    out = torch.zeros((M, N), dtype=x.dtype, device=DEVICE)

    def grid(meta):
        return triton.cdiv(M, meta["TILE_M"]), triton.cdiv(N, meta["TILE_N"])

    matmul_kernel[grid](
        x,
        weight_t,
        out,
        M,
        N,
        K,
        x.stride(0),
        weight_t.stride(0),
        out.stride(0),
        TILE_M=128,
        TILE_N=128,
        TILE_K=32,
        num_warps=8,
    )
    bias_relu_kernel[grid](out, bias, M, N, out.stride(0), TILE_M=16, TILE_N=128)
    torch.xpu.synchronize()
    return out


class Model(nn.Module):
    def __init__(self, in_features, out_features, bias_shape):
        super().__init__()
        limit = 1 / math.sqrt(in_features)
        self.weight_t = nn.Parameter(torch.empty(in_features, out_features).uniform_(-limit, limit))
        self.bias = nn.Parameter(torch.randn(bias_shape))

    def forward(self, x):
        return kernel_function(x, self.weight_t, self.bias)


batch_size = 1024
in_features = 8192
out_features = 8192
bias_shape = (8192,)


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features, bias_shape]
