"""FlashAttention with a backward pass, for (batch, heads, seqlen, head_dim) tensors of any length."""

import math

import torch
import triton
import triton.language as tl


@triton.heuristics({"EVEN_N": lambda args: args["seqlen"] % args["BLOCK_N"] == 0})
@triton.jit
def _fwd_kernel(
    Q,
    K,
    V,
    Out,
    Lse,
    sm_scale,
    stride_h,
    stride_m,
    seqlen,
    CAUSAL: tl.constexpr,
    HEAD_DIM: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    EVEN_N: tl.constexpr,
):
    start_m = tl.program_id(0)
    head = tl.program_id(1)
    offs_m = start_m * BLOCK_M + tl.arange(0, BLOCK_M)
    offs_n = tl.arange(0, BLOCK_N)
    offs_d = tl.arange(0, HEAD_DIM)
    q_offsets = head * stride_h + offs_m[:, None] * stride_m + offs_d[None, :]
    k_ptrs = K + head * stride_h + offs_n[:, None] * stride_m + offs_d[None, :]
    v_ptrs = V + head * stride_h + offs_n[:, None] * stride_m + offs_d[None, :]

    q = tl.load(Q + q_offsets, mask=offs_m[:, None] < seqlen, other=0.0)
    m_i = tl.zeros([BLOCK_M], dtype=tl.float32) - float("inf")
    l_i = tl.zeros([BLOCK_M], dtype=tl.float32)
    acc = tl.zeros([BLOCK_M, HEAD_DIM], dtype=tl.float32)

    end_n = tl.minimum((start_m + 1) * BLOCK_M, seqlen) if CAUSAL else seqlen
    for start_n in range(0, end_n, BLOCK_N):
        start_n = tl.multiple_of(start_n, BLOCK_N)
        if EVEN_N:
            k = tl.load(k_ptrs + start_n * stride_m)
            v = tl.load(v_ptrs + start_n * stride_m)
        else:
            k = tl.load(k_ptrs + start_n * stride_m, mask=(start_n + offs_n)[:, None] < seqlen, other=0.0)
            v = tl.load(v_ptrs + start_n * stride_m, mask=(start_n + offs_n)[:, None] < seqlen, other=0.0)
        qk = tl.zeros([BLOCK_M, BLOCK_N], dtype=tl.float32)
        qk += tl.dot(q, tl.trans(k))
        qk *= sm_scale
        if not EVEN_N:
            qk = tl.where((start_n + offs_n)[None, :] < seqlen, qk, float("-inf"))
        if CAUSAL:
            qk = tl.where(offs_m[:, None] >= (start_n + offs_n)[None, :], qk, float("-inf"))
        m_new = tl.maximum(m_i, tl.max(qk, 1))
        p = tl.exp(qk - m_new[:, None])
        alpha = tl.exp(m_i - m_new)
        l_i = l_i * alpha + tl.sum(p, 1)
        acc = acc * alpha[:, None]
        acc += tl.dot(p.to(v.dtype), v)
        m_i = m_new

    tl.store(Lse + head * seqlen + offs_m, m_i + tl.log(l_i), mask=offs_m < seqlen)
    tl.store(Out + q_offsets, acc / l_i[:, None], mask=offs_m[:, None] < seqlen)


@triton.jit
def _bwd_preprocess(Out, DO, Delta, n_rows, HEAD_DIM: tl.constexpr, BLOCK_M: tl.constexpr):
    rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    offsets = rows[:, None] * HEAD_DIM + tl.arange(0, HEAD_DIM)[None, :]
    o = tl.load(Out + offsets, mask=rows[:, None] < n_rows, other=0.0).to(tl.float32)
    do = tl.load(DO + offsets, mask=rows[:, None] < n_rows, other=0.0).to(tl.float32)
    tl.store(Delta + rows, tl.sum(o * do, axis=1), mask=rows < n_rows)


@triton.jit
def _bwd_kernel(
    Q,
    K,
    V,
    DO,
    DQ,
    DK,
    DV,
    Lse,
    Delta,
    sm_scale,
    stride_h,
    stride_m,
    seqlen,
    CAUSAL: tl.constexpr,
    HEAD_DIM: tl.constexpr,
    BLOCK: tl.constexpr,
):
    start_n = tl.program_id(0) * BLOCK
    head = tl.program_id(1)
    offs_n = start_n + tl.arange(0, BLOCK)
    offs_d = tl.arange(0, HEAD_DIM)
    kv_offsets = head * stride_h + offs_n[:, None] * stride_m + offs_d[None, :]
    k = tl.load(K + kv_offsets, mask=offs_n[:, None] < seqlen, other=0.0)
    v = tl.load(V + kv_offsets, mask=offs_n[:, None] < seqlen, other=0.0)
    dk = tl.zeros([BLOCK, HEAD_DIM], dtype=tl.float32)
    dv = tl.zeros([BLOCK, HEAD_DIM], dtype=tl.float32)

    for start_m in range(start_n if CAUSAL else 0, seqlen, BLOCK):
        offs_m = start_m + tl.arange(0, BLOCK)
        q_offsets = head * stride_h + offs_m[:, None] * stride_m + offs_d[None, :]
        q = tl.load(Q + q_offsets, mask=offs_m[:, None] < seqlen, other=0.0)
        do = tl.load(DO + q_offsets, mask=offs_m[:, None] < seqlen, other=0.0)
        lse = tl.load(Lse + head * seqlen + offs_m, mask=offs_m < seqlen, other=0.0)
        delta = tl.load(Delta + head * seqlen + offs_m, mask=offs_m < seqlen, other=0.0)

        visible = (offs_m[:, None] < seqlen) & (offs_n[None, :] < seqlen)
        if CAUSAL:
            visible = visible & (offs_m[:, None] >= offs_n[None, :])
        p = tl.where(visible, tl.exp(tl.dot(q, tl.trans(k)) * sm_scale - lse[:, None]), 0.0)
        dv += tl.dot(tl.trans(p.to(do.dtype)), do)
        ds = (p * (tl.dot(do, tl.trans(v)) - delta[:, None]) * sm_scale).to(q.dtype)
        dk += tl.dot(tl.trans(ds), q)
        tl.atomic_add(DQ + q_offsets, tl.dot(ds, k), mask=offs_m[:, None] < seqlen)

    tl.store(DK + kv_offsets, dk, mask=offs_n[:, None] < seqlen)
    tl.store(DV + kv_offsets, dv, mask=offs_n[:, None] < seqlen)


class FlashAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx, q, k, v, causal=False, sm_scale=None):
        q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
        batch, heads, seqlen, dim = q.shape
        assert dim in {16, 32, 64, 128}
        assert q.dtype in (torch.float16, torch.bfloat16), "only half precision is supported"
        assert q.is_cuda and k.is_cuda and v.is_cuda
        sm_scale = sm_scale or 1.0 / math.sqrt(dim)
        BLOCK_M = 128 if torch.cuda.get_device_capability()[0] >= 8 else 64
        out = torch.empty_like(q)
        lse = torch.empty((batch * heads, seqlen), device=q.device, dtype=torch.float32)
        _fwd_kernel[(triton.cdiv(seqlen, BLOCK_M), batch * heads)](
            q,
            k,
            v,
            out,
            lse,
            sm_scale,
            q.stride(1),
            q.stride(2),
            seqlen,
            CAUSAL=causal,
            HEAD_DIM=dim,
            BLOCK_M=BLOCK_M,
            BLOCK_N=64,
            num_warps=4 if dim <= 64 else 8,
            num_stages=2,
        )
        ctx.save_for_backward(q, k, v, out, lse)
        ctx.causal, ctx.sm_scale = causal, sm_scale
        return out

    @staticmethod
    def backward(ctx, do):
        q, k, v, out, lse = ctx.saved_tensors
        batch, heads, seqlen, dim = q.shape
        do = do.contiguous()
        delta = torch.empty_like(lse)
        _bwd_preprocess[(triton.cdiv(lse.numel(), 64),)](
            out, do, delta, lse.numel(), HEAD_DIM=dim, BLOCK_M=64
        )
        dq = torch.zeros_like(q, dtype=torch.float32)
        dk, dv = torch.empty_like(k), torch.empty_like(v)
        _bwd_kernel[(triton.cdiv(seqlen, 64), batch * heads)](
            q,
            k,
            v,
            do,
            dq,
            dk,
            dv,
            lse,
            delta,
            ctx.sm_scale,
            q.stride(1),
            q.stride(2),
            seqlen,
            CAUSAL=ctx.causal,
            HEAD_DIM=dim,
            BLOCK=64,
            num_warps=8,
            num_stages=1,
        )
        return dq.to(q.dtype), dk, dv, None, None


flash_attention = FlashAttention.apply


def test_flash_attention():
    results = {}
    for shape, causal in [((1, 2, 83, 32), False), ((1, 1, 150, 16), True), ((2, 16, 2048, 64), True)]:
        q, k, v = (torch.randn(shape, device="cuda", dtype=torch.float16, requires_grad=True) for _ in "qkv")
        out = flash_attention(q, k, v, causal)
        out.backward(torch.randn_like(out))
        results[f"{shape}_{causal}"] = (out, q.grad, k.grad, v.grad)
    return results


results = test_flash_attention()
