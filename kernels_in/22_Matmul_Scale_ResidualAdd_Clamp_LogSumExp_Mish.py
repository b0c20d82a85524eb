import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def matmul_bias(
    a_ptr,
    w_ptr,
    b_ptr,
    c_ptr,
    M,
    N,
    K,
    a_s0,
    a_s1,
    w_s0,
    w_s1,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
    GROUP_M: tl.constexpr,
):
    # Walk the tiles in bands of GROUP_M rows so that neighbours share operands in L2.
    pid = tl.program_id(0)
    grid_m = tl.cdiv(M, BLOCK_M)
    grid_n = tl.cdiv(N, BLOCK_N)
    per_band = GROUP_M * grid_n
    band_start = (pid // per_band) * GROUP_M
    band_height = tl.minimum(grid_m - band_start, GROUP_M)
    pid_m = band_start + (pid % per_band) % band_height
    pid_n = (pid % per_band) // band_height

    rm = pid_m * BLOCK_M + tl.arange(0, BLOCK_M)
    rn = pid_n * BLOCK_N + tl.arange(0, BLOCK_N)
    rk = tl.arange(0, BLOCK_K)
    a_tile = a_ptr + (rm % M)[:, None] * a_s0 + rk[None, :] * a_s1
    w_tile = w_ptr + (rn % N)[None, :] * w_s0 + rk[:, None] * w_s1

    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for remaining in range(K, 0, -BLOCK_K):
        a = tl.load(a_tile, mask=rk[None, :] < remaining, other=0.0)
        w = tl.load(w_tile, mask=rk[:, None] < remaining, other=0.0)
        acc += tl.dot(a, w)
        a_tile += BLOCK_K * a_s1
        w_tile += BLOCK_K * w_s1

    acc += tl.load(b_ptr + rn, mask=rn < N, other=0.0).to(tl.float32)[None, :]
    tl.store(c_ptr + rm[:, None] * N + rn[None, :], acc, mask=(rm < M)[:, None] & (rn < N)[None, :])


@triton.jit
def scale_residual_clamp(x_ptr, y_ptr, size, scale, lo, hi, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offs, mask=offs < size).to(tl.float32)
    x = x * scale
    x = x + x
    x = tl.minimum(tl.maximum(x, lo), hi)
    tl.store(y_ptr + offs, x, mask=offs < size)


@triton.jit
def logsumexp_mish(x_ptr, y_ptr, N, BLOCK: tl.constexpr):
    row_ptr = x_ptr + tl.program_id(0) * N
    lanes = tl.arange(0, BLOCK)

    maxes = tl.full((BLOCK,), float("-inf"), dtype=tl.float32)
    for off in range(0, N, BLOCK):
        x = tl.load(row_ptr + off + lanes, mask=off + lanes < N, other=float("-inf")).to(tl.float32)
        maxes = tl.maximum(maxes, x)
    row_max = tl.max(maxes, axis=0)

    sums = tl.zeros((BLOCK,), dtype=tl.float32)
    for off in range(0, N, BLOCK):
        x = tl.load(row_ptr + off + lanes, mask=off + lanes < N, other=float("-inf")).to(tl.float32)
        sums += tl.exp(x - row_max)
    lse = row_max + tl.log(tl.sum(sums, axis=0))

    softplus = tl.maximum(lse, 0.0) + tl.log(1.0 + tl.exp(-tl.abs(lse)))
    mish = lse * (2.0 * tl.sigmoid(2.0 * softplus) - 1.0)
    tl.store(y_ptr + tl.program_id(0), lse * mish)


class Model(nn.Module):
    def __init__(self, input_size, hidden_size, scale_factor, clamp_min, clamp_max):
        super().__init__()
        self.matmul = nn.Linear(input_size, hidden_size)
        self.scale_factor = scale_factor
        self.clamp_min = clamp_min
        self.clamp_max = clamp_max

    def forward(self, x):
        assert x.is_cuda, "Triton kernels need CUDA tensors"
        weight = self.matmul.weight
        (M, K), N = x.shape, weight.shape[0]

        hidden = torch.empty((M, N), device=x.device, dtype=x.dtype)
        grid = (triton.cdiv(M, 128) * triton.cdiv(N, 128),)
        matmul_bias[grid](
            x,
            weight,
            self.matmul.bias,
            hidden,
            M,
            N,
            K,
            x.stride(0),
            x.stride(1),
            weight.stride(0),
            weight.stride(1),
            BLOCK_M=128,
            BLOCK_N=128,
            BLOCK_K=32,
            GROUP_M=8,
        )

        clamped = torch.empty_like(hidden)
        grid = (triton.cdiv(M * N, 1024),)
        scale_residual_clamp[grid](
            hidden, clamped, M * N, self.scale_factor, self.clamp_min, self.clamp_max, BLOCK=1024
        )

        out = torch.empty((M, 1), device=x.device, dtype=x.dtype)
        logsumexp_mish[(M,)](clamped, out, N, BLOCK=1024)
        return out


batch_size = 1024
input_size = 8192
hidden_size = 8192
scale_factor = 2.0
clamp_min = -10.0
clamp_max = 10.0


def get_inputs():
    return [torch.rand(batch_size, input_size)]


def get_init_inputs():
    return [input_size, hidden_size, scale_factor, clamp_min, clamp_max]
