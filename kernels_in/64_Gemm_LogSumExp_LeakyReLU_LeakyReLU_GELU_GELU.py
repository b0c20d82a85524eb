import torch
import torch.nn as nn
import triton
from triton import language as tl


@triton.jit
def _leaky_relu(v):
    return tl.where(v >= 0.0, v, 0.01 * v)


@triton.jit
def _gelu(v):
    return 0.5 * v * (1.0 + tl.erf(v * 0.7071067811865475))


@triton.jit
def _logits_kernel(
    X,
    W,
    Bias,
    Logits,
    M,
    N,
    K,
    stride_x,
    stride_w,
    stride_l,
    HAS_BIAS: tl.constexpr,
    EVEN_K: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    start_m = tl.program_id(0) * BLOCK_M
    start_n = tl.program_id(1) * BLOCK_N
    offs_m = start_m + tl.arange(0, BLOCK_M)
    offs_n = start_n + tl.arange(0, BLOCK_N)
    offs_k = tl.arange(0, BLOCK_K)
    x_ptrs = X + (offs_m % M)[:, None] * stride_x + offs_k[None, :]
    w_ptrs = W + (offs_n % N)[None, :] * stride_w + offs_k[:, None]

    logits = tl.zeros([BLOCK_M, BLOCK_N], dtype=tl.float32)
    for start_k in range(0, K, BLOCK_K):
        if EVEN_K:
            x = tl.load(x_ptrs)
            w = tl.load(w_ptrs)
        else:
            x = tl.load(x_ptrs, mask=start_k + offs_k[None, :] < K, other=0.0)
            w = tl.load(w_ptrs, mask=start_k + offs_k[:, None] < K, other=0.0)
        logits += tl.dot(x, w)
        x_ptrs += BLOCK_K
        w_ptrs += BLOCK_K
    if HAS_BIAS:
        logits += tl.load(Bias + offs_n, mask=offs_n < N, other=0.0).to(tl.float32)[None, :]
    tl.store(
        Logits + offs_m[:, None] * stride_l + offs_n[None, :],
        logits,
        mask=(offs_m[:, None] < M) & (offs_n[None, :] < N),
    )


@triton.jit
def _lse_kernel(Logits, Lse, N, stride_l, BLOCK_N: tl.constexpr):
    row = tl.program_id(0)
    Logits += row * stride_l
    # Running maximum, and the sum of exponentials relative to it.
    m_i = float("-inf")
    l_i = 0.0
    for start_n in range(0, N, BLOCK_N):
        offs_n = start_n + tl.arange(0, BLOCK_N)
        v = tl.load(Logits + offs_n, mask=offs_n < N, other=float("-inf")).to(tl.float32)
        m_new = tl.maximum(m_i, tl.max(v, 0))
        l_i = l_i * tl.exp(m_i - m_new) + tl.sum(tl.exp(v - m_new), 0)
        m_i = m_new
    tl.store(Lse + row, m_i + tl.log(l_i))


@triton.jit
def _activations_kernel(Lse, Out, M, BLOCK_M: tl.constexpr):
    offs_m = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    v = tl.load(Lse + offs_m, mask=offs_m < M, other=0.0)
    tl.store(Out + offs_m, _gelu(_gelu(_leaky_relu(_leaky_relu(v)))), mask=offs_m < M)


def kernel_function(x, weight, bias=None):
    assert x.is_cuda and weight.is_cuda
    if x.stride(-1) != 1:
        x = x.contiguous()
    M, K = x.shape
    N = weight.shape[0]
    BLOCK_M, BLOCK_N, BLOCK_K = 128, 128, 32

    logits = torch.empty(M, N, device=x.device, dtype=x.dtype)
    lse = torch.empty(M, device=x.device, dtype=torch.float32)
    out = torch.empty(M, 1, device=x.device, dtype=x.dtype)
    _logits_kernel[(triton.cdiv(M, BLOCK_M), triton.cdiv(N, BLOCK_N))](
        x,
        weight,
        bias,
        logits,
        M,
        N,
        K,
        x.stride(0),
        weight.stride(0),
        logits.stride(0),
        HAS_BIAS=bias is not None,
        EVEN_K=K % BLOCK_K == 0,
        BLOCK_M=BLOCK_M,
        BLOCK_N=BLOCK_N,
        BLOCK_K=BLOCK_K,
        num_warps=8,
    )
    _lse_kernel[(M,)](logits, lse, N, logits.stride(0), BLOCK_N=1024)
    _activations_kernel[(triton.cdiv(M, 256),)](lse, out, M, BLOCK_M=256)
    return out


class Model(nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.linear = nn.Linear(in_features, out_features)

    def forward(self, x):
        return kernel_function(x, self.linear.weight, self.linear.bias)


batch_size = 1024
in_features = 8192
out_features = 8192


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features]
