import torch
import torch.nn as nn
import triton
import triton.language as tl


# ---------------------------------------------------------------------------
# Step 1: y = (x @ W^T + b) * scale
# ---------------------------------------------------------------------------
@triton.jit
def _gemm_scale_kernel(
    X_ptr,
    W_ptr,
    B_ptr,
    S_ptr,
    Y_ptr,
    M,
    N,
    K,
    stride_xm,
    stride_xk,
    stride_wn,
    stride_wk,
    stride_ym,
    stride_yn,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    pid_m = tl.program_id(axis=0)
    pid_n = tl.program_id(axis=1)
    offs_m = pid_m * BLOCK_M + tl.arange(0, BLOCK_M)
    offs_n = pid_n * BLOCK_N + tl.arange(0, BLOCK_N)
    mask_m = offs_m < M
    mask_n = offs_n < N

    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for k_start in range(0, K, BLOCK_K):
        offs_k = k_start + tl.arange(0, BLOCK_K)
        mask_k = offs_k < K
        x_blk = tl.load(
            X_ptr + offs_m[:, None] * stride_xm + offs_k[None, :] * stride_xk,
            mask=mask_m[:, None] & mask_k[None, :],
            other=0.0,
        )
        w_blk = tl.load(
            W_ptr + offs_n[:, None] * stride_wn + offs_k[None, :] * stride_wk,
            mask=mask_n[:, None] & mask_k[None, :],
            other=0.0,
        )
        acc += tl.dot(x_blk, w_blk.T)

    b = tl.load(B_ptr + offs_n, mask=mask_n, other=0.0).to(tl.float32)
    s = tl.load(S_ptr + offs_n, mask=mask_n, other=1.0).to(tl.float32)
    y = (acc + b[None, :]) * s[None, :]
    tl.store(
        Y_ptr + offs_m[:, None] * stride_ym + offs_n[None, :] * stride_yn,
        y.to(Y_ptr.dtype.element_ty),
        mask=mask_m[:, None] & mask_n[None, :],
    )


# ---------------------------------------------------------------------------
# Step 2: batch norm with the running statistics, one feature per program
# ---------------------------------------------------------------------------
@triton.jit
def _batch_norm_kernel(
    Y_ptr, Mean_ptr, Var_ptr, Gamma_ptr, Beta_ptr, Out_ptr, M, N, eps, BLOCK_M: tl.constexpr
):
    feature = tl.program_id(axis=0)
    mean = tl.load(Mean_ptr + feature).to(tl.float32)
    rstd = 1.0 / tl.sqrt(tl.load(Var_ptr + feature).to(tl.float32) + eps)
    gamma = tl.load(Gamma_ptr + feature).to(tl.float32)
    beta = tl.load(Beta_ptr + feature).to(tl.float32)

    for m_start in range(0, M, BLOCK_M):
        offs_m = m_start + tl.arange(0, BLOCK_M)
        y = tl.load(Y_ptr + offs_m * N + feature, mask=offs_m < M, other=0.0).to(tl.float32)
        tl.store(Out_ptr + offs_m * N + feature, (y - mean) * rstd * gamma + beta, mask=offs_m < M)


def kernel_function(x, weight, bias, scale, bn):
    assert x.is_cuda, "x must be a CUDA tensor"
    M, K = x.shape
    N = weight.shape[0]
    assert scale.shape == (N,), "scale must have one value per output feature"

    BLOCK_M = 128
    BLOCK_N = 128
    BLOCK_K = 32
    y = torch.empty((M, N), device=x.device, dtype=x.dtype)
    _gemm_scale_kernel[(triton.cdiv(M, BLOCK_M), triton.cdiv(N, BLOCK_N))](
        x,
        weight,
        bias,
        scale,
        y,
        M,
        N,
        K,
        x.stride(0),
        x.stride(1),
        weight.stride(0),
        weight.stride(1),
        y.stride(0),
        y.stride(1),
        BLOCK_M=BLOCK_M,
        BLOCK_N=BLOCK_N,
        BLOCK_K=BLOCK_K,
        num_warps=8,
        num_stages=2,
    )

    out = torch.empty_like(y)
    _batch_norm_kernel[(N,)](
        y, bn.running_mean, bn.running_var, bn.weight, bn.bias, out, M, N, bn.eps, BLOCK_M=256
    )
    return out


class Model(nn.Module):
    """Inference only."""

    def __init__(self, in_features, out_features, scale_shape):
        super().__init__()
        self.gemm = nn.Linear(in_features, out_features)
        self.scale = nn.Parameter(torch.randn(scale_shape))
        self.bn = nn.BatchNorm1d(out_features)

    def forward(self, x):
        return kernel_function(x, self.gemm.weight, self.gemm.bias, self.scale, self.bn)


batch_size = 1024
in_features = 8192
out_features = 8192
scale_shape = (8192,)


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features, scale_shape]
