import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def gemm_kernel(
    A,
    B,
    bias,
    C,
    M,
    N,
    K,
    stride_am,
    stride_ak,
    stride_bn,
    stride_bk,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    pid_m, pid_n = tl.program_id(0), tl.program_id(1)
    ram = (pid_m * BLOCK_M + tl.arange(0, BLOCK_M)) % M
    rbn = (pid_n * BLOCK_N + tl.arange(0, BLOCK_N)) % N
    rk = tl.arange(0, BLOCK_K)
    A = A + (ram[:, None] * stride_am + rk[None, :] * stride_ak)
    B = B + (rk[:, None] * stride_bk + rbn[None, :] * stride_bn)

    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for k in range(0, K, BLOCK_K):
        # do the arithmetic in float32
        a = tl.load(A, mask=rk[None, :] < K - k, other=0.0).to(tl.float32)
        b = tl.load(B, mask=rk[:, None] < K - k, other=0.0).to(tl.float32)
        acc += tl.dot(a, b)
        A += BLOCK_K * stride_ak
        B += BLOCK_K * stride_bk
    acc += tl.load(bias + rbn).to(tl.float32)[None, :]

    rm = pid_m * BLOCK_M + tl.arange(0, BLOCK_M)
    rn = pid_n * BLOCK_N + tl.arange(0, BLOCK_N)
    tl.store(
        C + (rm[:, None] * N + rn[None, :]),
        acc.to(C.dtype.element_ty),
        mask=(rm < M)[:, None] & (rn < N)[None, :],
    )


@triton.jit
def activation_kernel(
    X, Y, n, SCALE: tl.constexpr, LOW: tl.constexpr, HIGH: tl.constexpr, BLOCK: tl.constexpr
):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + i, mask=i < n, other=0.0).to(tl.float32)
    x *= SCALE
    x = tl.where(x < LOW, LOW, tl.where(x > HIGH, HIGH, x))  # hardtanh
    x = x * 0.5 * (1.0 + tl.math.erf(x * 0.70710678118))  # exact GELU
    tl.store(Y + i, x.to(Y.dtype.element_ty), mask=i < n)


class Model(nn.Module):
    BLOCK_M = 128
    BLOCK_N = 64
    BLOCK_K = 32

    def __init__(self, in_features, out_features, scaling_factor, hardtanh_min, hardtanh_max):
        super().__init__()
        self.proj = nn.Linear(in_features, out_features)
        self.scaling_factor = float(scaling_factor)
        self.low = float(hardtanh_min)
        self.high = float(hardtanh_max)

    def forward(self, x):
        assert x.is_cuda
        w = self.proj.weight
        M, K = x.shape
        N = w.shape[0]
        h = torch.empty((M, N), device=x.device, dtype=x.dtype)
        y = torch.empty_like(h)
        gemm_kernel[(triton.cdiv(M, self.BLOCK_M), triton.cdiv(N, self.BLOCK_N))](
            x,
            w,
            self.proj.bias,
            h,
            M,
            N,
            K,
            x.stride(0),
            x.stride(1),
            w.stride(0),
            w.stride(1),
            BLOCK_M=self.BLOCK_M,
            BLOCK_N=self.BLOCK_N,
            BLOCK_K=self.BLOCK_K,
        )
        activation_kernel[(triton.cdiv(M * N, 1024),)](
            h, y, M * N, self.scaling_factor, self.low, self.high, BLOCK=1024
        )
        return y


batch_size = 2048
in_features = 8192
out_features = 8192
scaling_factor = 0.5
hardtanh_min = -2
hardtanh_max = 2


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features, scaling_factor, hardtanh_min, hardtanh_max]
