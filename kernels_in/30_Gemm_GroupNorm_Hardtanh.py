import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def gemm_bias_kernel(
    a_ptr,
    b_ptr,
    bias_ptr,
    c_ptr,
    M,
    N,
    K,
    stride_am,
    stride_ak,
    stride_bk,
    stride_bn,
    stride_cm,
    stride_cn,
    BLOCK_SIZE_M: tl.constexpr,
    BLOCK_SIZE_N: tl.constexpr,
    BLOCK_SIZE_K: tl.constexpr,
):
    """C = A @ B + bias, one tile of C per program."""
    pid = tl.program_id(axis=0)
    tiles_n = tl.cdiv(N, BLOCK_SIZE_N)
    pid_m = pid // tiles_n
    pid_n = pid % tiles_n

    # Rows and columns past the edge wrap round; the store discards them.
    offs_am = (pid_m * BLOCK_SIZE_M + tl.arange(0, BLOCK_SIZE_M)) % M
    offs_bn = (pid_n * BLOCK_SIZE_N + tl.arange(0, BLOCK_SIZE_N)) % N
    offs_k = tl.arange(0, BLOCK_SIZE_K)
    a_ptrs = a_ptr + (offs_am[:, None] * stride_am + offs_k[None, :] * stride_ak)
    b_ptrs = b_ptr + (offs_k[:, None] * stride_bk + offs_bn[None, :] * stride_bn)

    accumulator = tl.zeros((BLOCK_SIZE_M, BLOCK_SIZE_N), dtype=tl.float32)
    for k in range(0, tl.cdiv(K, BLOCK_SIZE_K)):
        a = tl.load(a_ptrs, mask=offs_k[None, :] < K - k * BLOCK_SIZE_K, other=0.0)
        b = tl.load(b_ptrs, mask=offs_k[:, None] < K - k * BLOCK_SIZE_K, other=0.0)
        accumulator = tl.dot(a, b, accumulator)
        a_ptrs += BLOCK_SIZE_K * stride_ak
        b_ptrs += BLOCK_SIZE_K * stride_bk
    accumulator += tl.load(bias_ptr + offs_bn)[None, :]

    offs_cm = pid_m * BLOCK_SIZE_M + tl.arange(0, BLOCK_SIZE_M)
    offs_cn = pid_n * BLOCK_SIZE_N + tl.arange(0, BLOCK_SIZE_N)
    c_ptrs = c_ptr + stride_cm * offs_cm[:, None] + stride_cn * offs_cn[None, :]
    c_mask = (offs_cm[:, None] < M) & (offs_cn[None, :] < N)
    tl.store(c_ptrs, accumulator.to(c_ptr.dtype.element_ty), mask=c_mask)


@triton.jit
def group_norm_kernel(x_ptr, gamma_ptr, beta_ptr, y_ptr, channels, group_size, eps, BLOCK_SIZE: tl.constexpr):
    """One program per (sample, group)."""
    sample = tl.program_id(axis=0)
    group = tl.program_id(axis=1)
    lane = tl.arange(0, BLOCK_SIZE)
    mask = lane < group_size
    channel = group * group_size + lane

    x = tl.load(x_ptr + sample * channels + channel, mask=mask, other=0.0).to(tl.float32)
    mean = tl.sum(x, axis=0) / group_size
    centred = tl.where(mask, x - mean, 0.0)
    var = tl.sum(centred * centred, axis=0) / group_size

    gamma = tl.load(gamma_ptr + channel, mask=mask).to(tl.float32)
    beta = tl.load(beta_ptr + channel, mask=mask).to(tl.float32)
    y = centred / tl.sqrt(var + eps) * gamma + beta
    tl.store(y_ptr + sample * channels + channel, y, mask=mask)


@triton.jit
def hardtanh_kernel(x_ptr, y_ptr, n, min_val, max_val, BLOCK_SIZE: tl.constexpr):
    block_start = tl.program_id(axis=0) * BLOCK_SIZE
    offsets = block_start + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n
    x = tl.load(x_ptr + offsets, mask=mask).to(tl.float32)
    tl.store(y_ptr + offsets, tl.minimum(tl.maximum(x, min_val), max_val), mask=mask)


def triton_linear(x, weight, bias):
    assert x.is_cuda
    assert x.shape[1] == weight.shape[1], "Incompatible dimensions"
    b = weight.t()
    M, K = x.shape
    N = b.shape[1]
    c = torch.empty((M, N), device=x.device, dtype=x.dtype)

    def grid(META):
        return (triton.cdiv(M, META["BLOCK_SIZE_M"]) * triton.cdiv(N, META["BLOCK_SIZE_N"]),)

    gemm_bias_kernel[grid](
        x,
        b,
        bias,
        c,
        M,
        N,
        K,
        x.stride(0),
        x.stride(1),
        b.stride(0),
        b.stride(1),
        c.stride(0),
        c.stride(1),
        BLOCK_SIZE_M=128,
        BLOCK_SIZE_N=128,
        BLOCK_SIZE_K=32,
    )
    return c


def triton_group_norm(x, num_groups, gamma, beta, eps):
    batch, channels = x.shape
    group_size = channels // num_groups
    y = torch.empty_like(x)
    group_norm_kernel[(batch, num_groups)](
        x, gamma, beta, y, channels, group_size, eps, BLOCK_SIZE=triton.next_power_of_2(group_size)
    )
    return y


def triton_hardtanh(x, min_val, max_val):
    y = torch.empty_like(x)
    n = x.numel()
    hardtanh_kernel[lambda meta: (triton.cdiv(n, meta["BLOCK_SIZE"]),)](
        x, y, n, min_val, max_val, BLOCK_SIZE=1024
    )
    return y


class Model(nn.Module):
    def __init__(self, in_features, out_features, num_groups, hardtanh_min, hardtanh_max):
        super().__init__()
        self.gemm = nn.Linear(in_features, out_features)
        self.group_norm = nn.GroupNorm(num_groups, out_features)
        self.hardtanh_min = hardtanh_min
        self.hardtanh_max = hardtanh_max

    def forward(self, x):
        norm = self.group_norm
        x = triton_linear(x, self.gemm.weight, self.gemm.bias)
        x = triton_group_norm(x, norm.num_groups, norm.weight, norm.bias, norm.eps)
        return triton_hardtanh(x, self.hardtanh_min, self.hardtanh_max)


batch_size = 1024
in_features = 8192
out_features = 8192
num_groups = 16
hardtanh_min = -2.0
hardtanh_max = 2.0


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features, num_groups, hardtanh_min, hardtanh_max]
