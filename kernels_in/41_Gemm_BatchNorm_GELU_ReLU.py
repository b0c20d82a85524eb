import math

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _linear_bn_kernel(
    x_ptr,
    w_ptr,
    b_ptr,
    gamma_ptr,
    beta_ptr,
    mean_ptr,
    var_ptr,
    y_ptr,
    M,
    N,
    K,
    eps,
    stride_xm,
    stride_xk,
    stride_wn,
    stride_wk,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    """Linear layer with inference batch norm applied to the finished tile."""
    m = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    n = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    n_mask = n < N

    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for kb in tl.range(0, tl.cdiv(K, BLOCK_K)):
        k = kb * BLOCK_K + tl.arange(0, BLOCK_K)
        a = tl.load(
            x_ptr + m[:, None] * stride_xm + k[None, :] * stride_xk,
            mask=(m[:, None] < M) & (k[None, :] < K),
            other=0.0,
        )
        b = tl.load(
            w_ptr + k[:, None] * stride_wk + n[None, :] * stride_wn,
            mask=(k[:, None] < K) & n_mask[None, :],
            other=0.0,
        )
        acc = tl.dot(a, b, acc)

    bias = tl.load(b_ptr + n, mask=n_mask, other=0.0).to(tl.float32)
    gamma = tl.load(gamma_ptr + n, mask=n_mask, other=1.0).to(tl.float32)
    beta = tl.load(beta_ptr + n, mask=n_mask, other=0.0).to(tl.float32)
    mean = tl.load(mean_ptr + n, mask=n_mask, other=0.0).to(tl.float32)
    var = tl.load(var_ptr + n, mask=n_mask, other=1.0).to(tl.float32)
    inv_std = 1.0 / tl.sqrt(var + eps)
    y = (acc + bias[None, :] - mean[None, :]) * inv_std[None, :] * gamma[None, :] + beta[None, :]
    tl.store(y_ptr + m[:, None] * N + n[None, :], y, mask=(m[:, None] < M) & n_mask[None, :])


@triton.jit
def _gelu_relu_kernel(y_ptr, out_ptr, numel, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offs < numel
    y = tl.load(y_ptr + offs, mask=mask, other=0.0).to(tl.float32)
    gelu = 0.5 * y * (1.0 + tl.erf(y * 0.7071067811865476))
    tl.store(out_ptr + offs, tl.maximum(gelu, 0.0), mask=mask)


def kernel_function(x, weight, bias, bn_weight, bn_bias, running_mean, running_var, eps=1e-5):
    if not torch.xpu.is_available():
        raise RuntimeError("an Intel XPU is required")
    x = x.to("xpu")
    M, K = x.shape
    N = weight.shape[0]
    y = torch.empty((M, N), device="xpu", dtype=x.dtype)
    out = torch.empty((M, N), device="xpu", dtype=x.dtype)

    BLOCK_M, BLOCK_N, BLOCK_K = 64, 64, 32
    grid = (triton.cdiv(M, BLOCK_M), triton.cdiv(N, BLOCK_N))
    _linear_bn_kernel[grid](
        x,
        weight,
        bias,
        bn_weight,
        bn_bias,
        running_mean,
        running_var,
        y,
        M,
        N,
        K,
        eps,
        x.stride(0),
        x.stride(1),
        weight.stride(0),
        weight.stride(1),
        BLOCK_M,
        BLOCK_N,
        BLOCK_K,
    )
    _gelu_relu_kernel[(triton.cdiv(M * N, 512),)](y, out, M * N, BLOCK=512)
    return out


class Model(nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.weight = nn.Parameter(torch.empty(out_features, in_features))
        self.bias = nn.Parameter(torch.empty(out_features))
        self.bn_weight = nn.Parameter(torch.ones(out_features))
        self.bn_bias = nn.Parameter(torch.zeros(out_features))
        self.register_buffer("running_mean", torch.zeros(out_features))
        self.register_buffer("running_var", torch.ones(out_features))
        nn.init.kaiming_uniform_(self.weight, a=math.sqrt(5))
        nn.init.uniform_(self.bias, -1 / math.sqrt(in_features), 1 / math.sqrt(in_features))

    def forward(self, x):
        return kernel_function(
            x, self.weight, self.bias, self.bn_weight, self.bn_bias, self.running_mean, self.running_var
        )


batch_size = 16384
in_features = 4096
out_features = 4096


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features]
