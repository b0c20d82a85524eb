"""Decoding attention that splits each sequence among programs, then merges their partial results."""

import torch
import triton
import triton.language as tl


@triton.jit
def _partial_kernel(
    Q,
    K,
    V,
    TokenTable,
    SeqLens,
    PartOut,
    PartLse,
    sm_scale,
    stride_table,
    stride_kv_token,
    n_heads,
    n_splits,
    SPLIT: tl.constexpr,
    HEAD_DIM: tl.constexpr,
    BLOCK_N: tl.constexpr,
):
    batch, head, split = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    dims = tl.arange(0, HEAD_DIM)
    first = split * SPLIT
    last = tl.minimum(tl.load(SeqLens + batch), first + SPLIT)
    q = tl.load(Q + (batch * n_heads + head) * HEAD_DIM + dims).to(tl.float32)

    peak = -float("inf")
    total = 0.0
    acc = tl.zeros([HEAD_DIM], dtype=tl.float32)
    for start in range(first, last, BLOCK_N):
        positions = start + tl.arange(0, BLOCK_N)
        slots = tl.load(TokenTable + batch * stride_table + positions, mask=positions < last, other=0)
        offsets = slots[:, None] * stride_kv_token + head * HEAD_DIM + dims[None, :]
        k = tl.load(K + offsets, mask=positions[:, None] < last, other=0.0)
        v = tl.load(V + offsets, mask=positions[:, None] < last, other=0.0)
        scores = tl.where(positions < last, tl.sum(q[None, :] * k, 1) * sm_scale, -float("inf"))
        new_peak = tl.maximum(tl.max(scores, 0), peak)
        weights = tl.exp(scores - new_peak)
        acc = acc * tl.exp(peak - new_peak) + tl.sum(weights[:, None] * v, 0)
        total = total * tl.exp(peak - new_peak) + tl.sum(weights, 0)
        peak = new_peak

    if first < last:
        part = (batch * n_heads + head) * n_splits + split
        tl.store(PartOut + part * HEAD_DIM + dims, acc / total)
        tl.store(PartLse + part, peak + tl.log(total))


@triton.jit
def _merge_kernel(
    PartOut, PartLse, SeqLens, Out, n_heads, n_splits, SPLIT: tl.constexpr, HEAD_DIM: tl.constexpr
):
    batch, head = tl.program_id(0), tl.program_id(1)
    dims = tl.arange(0, HEAD_DIM)
    peak = -float("inf")
    total = 0.0
    acc = tl.zeros([HEAD_DIM], dtype=tl.float32)
    for split in range(0, tl.cdiv(tl.load(SeqLens + batch), SPLIT)):
        part = (batch * n_heads + head) * n_splits + split
        lse = tl.load(PartLse + part)
        new_peak = tl.maximum(lse, peak)
        old, new = tl.exp(peak - new_peak), tl.exp(lse - new_peak)
        acc = acc * old + new * tl.load(PartOut + part * HEAD_DIM + dims)
        total = total * old + new
        peak = new_peak
    tl.store(Out + (batch * n_heads + head) * HEAD_DIM + dims, acc / total)


def decode_attention(q, k_pool, v_pool, token_table, seq_lens):
    SPLIT = 256
    batch, n_heads, dim = q.shape
    n_splits = triton.cdiv(int(seq_lens.max()), SPLIT)
    part_out = torch.empty(batch, n_heads, n_splits, dim, dtype=torch.float32, device="cuda")
    part_lse = torch.empty(batch, n_heads, n_splits, dtype=torch.float32, device="cuda")
    out = torch.empty_like(q)
    _partial_kernel[(batch, n_heads, n_splits)](
        q,
        k_pool,
        v_pool,
        token_table,
        seq_lens,
        part_out,
        part_lse,
        dim**-0.5,
        token_table.stride(0),
        k_pool.stride(0),
        n_heads,
        n_splits,
        SPLIT=SPLIT,
        HEAD_DIM=dim,
        BLOCK_N=16,
        num_warps=1,
        num_stages=2,
    )
    _merge_kernel[(batch, n_heads)](
        part_out, part_lse, seq_lens, out, n_heads, n_splits, SPLIT=SPLIT, HEAD_DIM=dim, num_warps=4
    )
    return out


def test_decode_attention():
    results = {}
    for lengths, heads, dim in [([3, 270], 2, 32), ([2048, 1500, 900, 2000, 64, 1024, 1999, 777], 16, 128)]:
        slots = len(lengths) * max(lengths)
        q = torch.randn(len(lengths), heads, dim, dtype=torch.float16, device="cuda")
        k_pool = torch.randn(slots, heads, dim, dtype=torch.float16, device="cuda")
        v_pool = torch.randn(slots, heads, dim, dtype=torch.float16, device="cuda")
        token_table = torch.randperm(slots, dtype=torch.int32, device="cuda").view(len(lengths), -1)
        seq_lens = torch.tensor(lengths, dtype=torch.int32, device="cuda")
        results[f"batch_{len(lengths)}"] = decode_attention(q, k_pool, v_pool, token_table, seq_lens)
    return results


results = test_decode_attention()
