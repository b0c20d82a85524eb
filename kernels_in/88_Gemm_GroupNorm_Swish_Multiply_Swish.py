import torch
import torch.nn as nn
import triton
import triton.language as tl

EPS = 1e-5


@triton.jit
def gemm_fwd(
    x_ptr,
    w_ptr,
    b_ptr,
    h_ptr,
    M,
    N,
    K,
    stride_xm,
    stride_xk,
    stride_wn,
    stride_wk,
    BS_M: tl.constexpr,
    BS_N: tl.constexpr,
    BS_K: tl.constexpr,
):
    idx_m = tl.program_id(0) * BS_M + tl.arange(0, BS_M)
    idx_n = tl.program_id(1) * BS_N + tl.arange(0, BS_N)
    h = tl.zeros((BS_M, BS_N), dtype=tl.float32)
    for blk in range(0, (K + BS_K - 1) // BS_K):
        idx_k = blk * BS_K + tl.arange(0, BS_K)
        x = tl.load(
            x_ptr + idx_m[:, None] * stride_xm + idx_k[None, :] * stride_xk,
            mask=(idx_m < M)[:, None] & (idx_k < K)[None, :],
            other=0.0,
        )
        w = tl.load(
            w_ptr + idx_k[:, None] * stride_wk + idx_n[None, :] * stride_wn,
            mask=(idx_k < K)[:, None] & (idx_n < N)[None, :],
            other=0.0,
        )
        h = tl.dot(x, w, h)
    h += tl.load(b_ptr + idx_n, mask=idx_n < N, other=0.0)[None, :]
    tl.store(h_ptr + idx_m[:, None] * N + idx_n[None, :], h, mask=(idx_m < M)[:, None] & (idx_n < N)[None, :])


@triton.jit
def group_stats(h_ptr, mean_ptr, rstd_ptr, n_stats, group_len, eps, BS_G: tl.constexpr, BS_C: tl.constexpr):
    """Mean and 1 / std of each run of group_len values."""
    idx_g = tl.program_id(0) * BS_G + tl.arange(0, BS_G)
    idx_c = tl.arange(0, BS_C)
    mask = (idx_g < n_stats)[:, None] & (idx_c < group_len)[None, :]
    h = tl.load(h_ptr + idx_g[:, None] * group_len + idx_c[None, :], mask=mask, other=0.0).to(tl.float32)
    mean = tl.sum(h, axis=1) / group_len
    delta = tl.where(mask, h - mean[:, None], 0.0)
    var = tl.sum(delta * delta, axis=1) / group_len
    tl.store(mean_ptr + idx_g, mean, mask=idx_g < n_stats)
    tl.store(rstd_ptr + idx_g, 1.0 / tl.sqrt(var + eps), mask=idx_g < n_stats)


@triton.jit
def group_apply(
    h_ptr, mean_ptr, rstd_ptr, gamma_ptr, beta_ptr, out_ptr, numel, N, group_len, BS: tl.constexpr
):
    idx = tl.program_id(0) * BS + tl.arange(0, BS)
    mask = idx < numel
    h = tl.load(h_ptr + idx, mask=mask, other=0.0).to(tl.float32)
    mean = tl.load(mean_ptr + idx // group_len, mask=mask, other=0.0)
    rstd = tl.load(rstd_ptr + idx // group_len, mask=mask, other=0.0)
    gamma = tl.load(gamma_ptr + idx % N, mask=mask, other=0.0)
    beta = tl.load(beta_ptr + idx % N, mask=mask, other=0.0)
    tl.store(out_ptr + idx, (h - mean) * rstd * gamma + beta, mask=mask)


@triton.jit
def swish_mul_swish(in_ptr, mul_ptr, out_ptr, numel, N, BS: tl.constexpr):
    idx = tl.program_id(0) * BS + tl.arange(0, BS)
    mask = idx < numel
    v = tl.load(in_ptr + idx, mask=mask, other=0.0).to(tl.float32)
    v = v * tl.sigmoid(v)
    v = v * tl.load(mul_ptr + idx % N, mask=mask, other=0.0)
    v = v * tl.sigmoid(v)
    tl.store(out_ptr + idx, v, mask=mask)


class Model(nn.Module):
    def __init__(self, in_features, out_features, num_groups, multiply_weight_shape):
        super().__init__()
        assert out_features % num_groups == 0
        stdv = 1.0 / in_features**0.5
        self.fc_weight = nn.Parameter(torch.empty(out_features, in_features).uniform_(-stdv, stdv))
        self.fc_bias = nn.Parameter(torch.empty(out_features).uniform_(-stdv, stdv))
        self.gamma = nn.Parameter(torch.ones(out_features))
        self.beta = nn.Parameter(torch.zeros(out_features))
        self.multiply_weight = nn.Parameter(torch.randn(multiply_weight_shape))
        self.group_len = out_features // num_groups

    def forward(self, x):
        assert x.is_cuda
        w = self.fc_weight
        M, K = x.shape
        N = w.shape[0]
        numel = M * N
        n_stats = numel // self.group_len

        h = torch.empty((M, N), device="cuda", dtype=x.dtype)
        gemm_fwd[(triton.cdiv(M, 128), triton.cdiv(N, 64))](
            x,
            w,
            self.fc_bias,
            h,
            M,
            N,
            K,
            x.stride(0),
            x.stride(1),
            w.stride(0),
            w.stride(1),
            BS_M=128,
            BS_N=64,
            BS_K=32,
        )

        mean = torch.empty(n_stats, device="cuda", dtype=torch.float32)
        rstd = torch.empty(n_stats, device="cuda", dtype=torch.float32)
        group_stats[(triton.cdiv(n_stats, 32),)](
            h, mean, rstd, n_stats, self.group_len, EPS, BS_G=32, BS_C=triton.next_power_of_2(self.group_len)
        )

        normed = torch.empty_like(h)
        out = torch.empty_like(h)
        grid = (triton.cdiv(numel, 1024),)
        group_apply[grid](h, mean, rstd, self.gamma, self.beta, normed, numel, N, self.group_len, BS=1024)
        swish_mul_swish[grid](normed, self.multiply_weight, out, numel, N, BS=1024)
        return out


batch_size = 1024
in_features = 8192
out_features = 8192
num_groups = 256
multiply_weight_shape = (8192,)


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features, num_groups, multiply_weight_shape]
