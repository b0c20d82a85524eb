"""A batched matrix product with fixed tiles, and its gradients by the same kernel."""

import torch
import triton
import triton.language as tl


@triton.jit
def bmm_kernel(
    A,
    B,
    C,
    M,
    N,
    K,
    stride_ab,
    stride_am,
    stride_ak,
    stride_bb,
    stride_bk,
    stride_bn,
    TILE_M: tl.constexpr,
    TILE_N: tl.constexpr,
    TILE_K: tl.constexpr,
):
    batch = tl.program_id(2)
    offs_m = tl.program_id(0) * TILE_M + tl.arange(0, TILE_M)
    offs_n = tl.program_id(1) * TILE_N + tl.arange(0, TILE_N)
    offs_k = tl.arange(0, TILE_K)
    a_ptrs = A + batch * stride_ab + offs_m[:, None] * stride_am + offs_k[None, :] * stride_ak
    b_ptrs = B + batch * stride_bb + offs_k[:, None] * stride_bk + offs_n[None, :] * stride_bn

    acc = tl.zeros((TILE_M, TILE_N), dtype=tl.float32)
    for k in range(0, K, TILE_K):
        a = tl.load(a_ptrs, mask=(offs_m[:, None] < M) & (k + offs_k[None, :] < K), other=0.0)
        b = tl.load(b_ptrs, mask=(k + offs_k[:, None] < K) & (offs_n[None, :] < N), other=0.0)
        acc += tl.dot(a, b, allow_tf32=False)
        a_ptrs += TILE_K * stride_ak
        b_ptrs += TILE_K * stride_bk

    c_ptrs = C + batch * M * N + offs_m[:, None] * N + offs_n[None, :]
    tl.store(c_ptrs, acc, mask=(offs_m[:, None] < M) & (offs_n[None, :] < N))


def _bmm(a, b):
    batch, M, K = a.shape
    N = b.shape[2]
    c = torch.empty((batch, M, N), dtype=a.dtype, device=a.device)
    grid = (triton.cdiv(M, 64), triton.cdiv(N, 64), batch)
    bmm_kernel[grid](a, b, c, M, N, K, *a.stride(), *b.stride(), TILE_M=64, TILE_N=64, TILE_K=32)
    return c


class BatchedMatmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        return _bmm(a, b)

    @staticmethod
    def backward(ctx, dc):
        a, b = ctx.saved_tensors
        da = _bmm(dc, b.transpose(1, 2)) if ctx.needs_input_grad[0] else None
        db = _bmm(a.transpose(1, 2), dc) if ctx.needs_input_grad[1] else None
        return da, db


def test_bmm():
    results = {}
    for batch, M, N, K in [(2, 33, 70, 19), (8, 1024, 1024, 512)]:
        a = torch.randn(batch, M, K, device="cuda", dtype=torch.float16, requires_grad=True)
        b = torch.randn(batch, K, N, device="cuda", dtype=torch.float16, requires_grad=True)
        c = BatchedMatmul.apply(a, b)
        c.backward(torch.randn_like(c))
        results[f"batch_{batch}"] = (c, a.grad, b.grad)
    return results


results = test_bmm()
