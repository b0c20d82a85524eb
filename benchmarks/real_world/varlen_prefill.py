"""Causal attention over prompts of different lengths, packed end to end, with an optional sliding window."""

import torch
import triton
import triton.language as tl

TESLA = "Tesla" in torch.cuda.get_device_name(0)


@triton.jit
def _prefill_kernel(
    Q,
    K,
    V,
    Out,
    cu_seqlens,
    sm_scale,
    stride_token,
    stride_head,
    WINDOW: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_DMODEL: tl.constexpr,
    BLOCK_N: tl.constexpr,
):
    batch = tl.program_id(0)
    head = tl.program_id(1)
    start_m = tl.program_id(2)
    begin = tl.load(cu_seqlens + batch)
    length = tl.load(cu_seqlens + batch + 1) - begin
    if start_m * BLOCK_M >= length:
        return

    offs_m = start_m * BLOCK_M + tl.arange(0, BLOCK_M)
    offs_n = tl.arange(0, BLOCK_N)
    offs_d = tl.arange(0, BLOCK_DMODEL)
    off_q = (begin + offs_m[:, None]) * stride_token + head * stride_head + offs_d[None, :]
    q = tl.load(Q + off_q, mask=offs_m[:, None] < length, other=0.0)
    k_ptrs = K + (begin + offs_n[None, :]) * stride_token + head * stride_head + offs_d[:, None]
    v_ptrs = V + (begin + offs_n[:, None]) * stride_token + head * stride_head + offs_d[None, :]

    m_i = tl.full([BLOCK_M], -1.0e9, dtype=tl.float32)
    l_i = tl.zeros([BLOCK_M], dtype=tl.float32)
    acc = tl.zeros([BLOCK_M, BLOCK_DMODEL], dtype=tl.float32)
    for start_n in range(0, tl.minimum((start_m + 1) * BLOCK_M, length), BLOCK_N):
        keys = start_n + offs_n
        k = tl.load(k_ptrs + start_n * stride_token, mask=keys[None, :] < length, other=0.0)
        qk = tl.dot(q, k) * sm_scale
        qk = tl.where(offs_m[:, None] >= keys[None, :], qk, float("-inf"))
        if WINDOW > 0:
            qk = tl.where(offs_m[:, None] - keys[None, :] < WINDOW, qk, float("-inf"))
        m_new = tl.maximum(m_i, tl.max(qk, 1))
        p = tl.exp(qk - m_new[:, None])
        alpha = tl.exp(m_i - m_new)
        l_i = alpha * l_i + tl.sum(p, 1)
        acc = acc * alpha[:, None]
        v = tl.load(v_ptrs + start_n * stride_token, mask=keys[:, None] < length, other=0.0)
        acc += tl.dot(p.to(v.dtype), v)
        m_i = m_new
    tl.store(Out + off_q, acc / l_i[:, None], mask=offs_m[:, None] < length)


@torch.no_grad()
def prefill_attention(q, k, v, out, cu_seqlens, max_seqlen, window=0):
    BLOCK = 64 if TESLA else 128
    _, heads, dim = q.shape
    assert dim in {16, 32, 64, 128}
    assert q.stride() == k.stride() == v.stride() == out.stride()
    grid = (cu_seqlens.numel() - 1, heads, triton.cdiv(max_seqlen, BLOCK))
    _prefill_kernel[grid](
        q,
        k,
        v,
        out,
        cu_seqlens,
        dim**-0.5,
        q.stride(0),
        q.stride(1),
        WINDOW=window,
        BLOCK_M=BLOCK,
        BLOCK_DMODEL=dim,
        BLOCK_N=BLOCK,
        num_warps=4 if dim <= 64 else 8,
        num_stages=1,
    )


def test_prefill_attention():
    results = {}
    for lengths, heads, dim, window in [([5, 131, 40], 2, 16, 50), ([2048, 700, 1333, 15], 32, 128, 0)]:
        cu_seqlens = torch.tensor([0, *lengths], device="cuda").cumsum(0).int()
        q, k, v = (torch.randn(sum(lengths), heads, dim, dtype=torch.float16, device="cuda") for _ in "qkv")
        out = torch.empty_like(q)
        prefill_attention(q, k, v, out, cu_seqlens, max(lengths), window)
        results[f"{len(lengths)}_prompts"] = out
    return results


results = test_prefill_attention()
