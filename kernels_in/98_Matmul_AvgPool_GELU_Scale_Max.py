import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def linear_tiles(
    X,
    W,
    B,
    Y,
    M,
    N,
    K,
    stride_xm,
    stride_xk,
    stride_wn,
    stride_wk,
    TILE_M: tl.constexpr,
    TILE_N: tl.constexpr,
    TILE_K: tl.constexpr,
    SWIZZLE: tl.constexpr,
):
    i, j = tl.swizzle2d(tl.program_id(1), tl.program_id(0), tl.num_programs(1), tl.num_programs(0), SWIZZLE)
    rows = i * TILE_M + tl.arange(0, TILE_M)
    cols = j * TILE_N + tl.arange(0, TILE_N)
    ks = tl.arange(0, TILE_K)
    xs = X + rows[:, None] * stride_xm + ks[None, :] * stride_xk
    ws = W + ks[:, None] * stride_wk + cols[None, :] * stride_wn

    out = tl.zeros((TILE_M, TILE_N), dtype=tl.float32)
    for k in range(0, K, TILE_K):
        x = tl.load(xs, mask=(rows[:, None] < M) & (ks[None, :] < K - k), other=0.0)
        w = tl.load(ws, mask=(ks[:, None] < K - k) & (cols[None, :] < N), other=0.0)
        out = tl.dot(x, w, out)
        xs += TILE_K * stride_xk
        ws += TILE_K * stride_wk
    out += tl.load(B + cols, mask=cols < N, other=0.0)[None, :]
    tl.store(Y + rows[:, None] * N + cols[None, :], out, mask=(rows[:, None] < M) & (cols[None, :] < N))


@triton.jit
def avg_pool(Y, P, N, n_windows, window, TILE_W: tl.constexpr, WINDOW_PAD: tl.constexpr):
    row = tl.program_id(0)
    windows = tl.program_id(1) * TILE_W + tl.arange(0, TILE_W)
    taps = tl.arange(0, WINDOW_PAD)
    mask = (windows[:, None] < n_windows) & (taps[None, :] < window)
    y = tl.load(Y + row * N + windows[:, None] * window + taps[None, :], mask=mask, other=0.0)
    tl.store(
        P + row * n_windows + windows, tl.sum(y.to(tl.float32), axis=1) / window, mask=windows < n_windows
    )


@triton.jit
def gelu_scale_max(P, Out, n_windows, scale, TILE_W: tl.constexpr):
    row = tl.program_id(0)
    windows = tl.arange(0, TILE_W)
    p = tl.load(P + row * n_windows + windows, mask=windows < n_windows, other=0.0).to(tl.float32)
    g = 0.5 * p * (1.0 + tl.erf(0.7071067811865476 * p)) * scale
    tl.store(Out + row, tl.max(tl.where(windows < n_windows, g, float("-inf")), axis=0))


def kernel_function(x, weight, bias, window, scale):
    assert x.is_cuda and x.ndim == 2
    M, K = x.shape
    N = weight.shape[0]
    n_windows = N // window

    y = x.new_empty(M, N)
    linear_tiles[(triton.cdiv(N, 64), triton.cdiv(M, 64))](
        x,
        weight,
        bias,
        y,
        M,
        N,
        K,
        x.stride(0),
        x.stride(1),
        weight.stride(0),
        weight.stride(1),
        TILE_M=64,
        TILE_N=64,
        TILE_K=32,
        SWIZZLE=8,
    )
    pooled = x.new_empty(M, n_windows)
    avg_pool[(M, triton.cdiv(n_windows, 64))](
        y, pooled, N, n_windows, window, TILE_W=64, WINDOW_PAD=triton.next_power_of_2(window)
    )
    out = x.new_empty(M)
    gelu_scale_max[(M,)](pooled, out, n_windows, scale, TILE_W=triton.next_power_of_2(n_windows))
    return out


class Model(nn.Module):
    def __init__(self, in_features, out_features, pool_kernel_size, scale_factor):
        super().__init__()
        self.matmul = nn.Linear(in_features, out_features)
        self.pool_kernel_size = pool_kernel_size
        self.scale_factor = scale_factor

    def forward(self, x):
        return kernel_function(
            x, self.matmul.weight, self.matmul.bias, self.pool_kernel_size, self.scale_factor
        )


batch_size = 1024
in_features = 8192
out_features = 8192
pool_kernel_size = 16
scale_factor = 2.0


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features, pool_kernel_size, scale_factor]
