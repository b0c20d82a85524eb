"""A product with 4-bit weights, eight to a word, with a scale and a zero point for each group of rows."""

import torch
import triton
import triton.language as tl


@triton.autotune(
    configs=[
        triton.Config({"BLOCK_M": 16, "BLOCK_N": 64, "BLOCK_K": 64, "SPLIT_K": 4}, num_warps=4, num_stages=3),
        triton.Config(
            {"BLOCK_M": 64, "BLOCK_N": 128, "BLOCK_K": 32, "SPLIT_K": 1}, num_warps=4, num_stages=4
        ),
    ],
    key=["M", "N", "K"],
    reset_to_zero=["c_ptr"],
)
@triton.jit
def int4_matmul_kernel(
    a_ptr,
    packed_ptr,
    scales_ptr,
    zeros_ptr,
    c_ptr,
    M,
    N,
    K,
    group_size,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
    SPLIT_K: tl.constexpr,
):
    offs_m = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    offs_n = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for k in range(tl.program_id(2) * BLOCK_K, K, BLOCK_K * SPLIT_K):
        offs_k = k + tl.arange(0, BLOCK_K)
        a = tl.load(
            a_ptr + offs_m[:, None] * K + offs_k[None, :],
            mask=(offs_m[:, None] < M) & (offs_k[None, :] < K),
            other=0.0,
        )
        mask = (offs_k[:, None] < K) & (offs_n[None, :] < N)
        words = tl.load(packed_ptr + (offs_k[:, None] // 8) * N + offs_n[None, :], mask=mask, other=0)
        groups = (offs_k[:, None] // group_size) * N + offs_n[None, :]
        scales = tl.load(scales_ptr + groups, mask=mask, other=0.0)
        zeros = tl.load(zeros_ptr + groups, mask=mask, other=0)
        nibbles = (words >> (offs_k[:, None] % 8 * 4)) & 0xF
        acc += tl.dot(a, ((nibbles - zeros) * scales).to(a.dtype))
    mask = (offs_m[:, None] < M) & (offs_n[None, :] < N)
    tl.atomic_add(c_ptr + offs_m[:, None] * N + offs_n[None, :], acc, mask=mask)


def int4_matmul(a, packed, scales, zeros, group_size):
    assert a.is_contiguous() and a.shape[1] == packed.shape[0] * 8
    (M, K), N = a.shape, packed.shape[1]
    c = torch.zeros((M, N), device=a.device, dtype=torch.float32)

    def grid(meta):
        return triton.cdiv(M, meta["BLOCK_M"]), triton.cdiv(N, meta["BLOCK_N"]), meta["SPLIT_K"]

    int4_matmul_kernel[grid](a, packed, scales, zeros, c, M, N, K, group_size)
    return c.to(a.dtype)


def test_int4_matmul():
    results = {}
    for M, N, K, group_size in [(3, 70, 96, 32), (16, 4096, 4096, 128)]:
        a = torch.randn(M, K, device="cuda", dtype=torch.float16)
        packed = torch.randint(-(2**31), 2**31 - 1, (K // 8, N), device="cuda", dtype=torch.int32)
        scales = torch.rand(K // group_size, N, device="cuda", dtype=torch.float16) / 64
        zeros = torch.randint(0, 16, (K // group_size, N), device="cuda", dtype=torch.int8)
        results[f"{M}x{N}x{K}"] = int4_matmul(a, packed, scales, zeros, group_size)
    return results


results = test_int4_matmul()
