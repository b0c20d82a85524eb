"""Decoding attention over a paged KV cache. The query heads that share a KV head go through one dot."""

import torch
import triton
import triton.language as tl


@triton.jit
def paged_attention_kernel(
    out_ptr,
    q_ptr,
    k_cache_ptr,
    v_cache_ptr,
    block_tables_ptr,
    seq_lens_ptr,
    scale,
    stride_q_seq,
    stride_q_head,
    stride_cache_page,
    stride_cache_slot,
    stride_cache_head,
    stride_table,
    GROUP: tl.constexpr,
    GROUP_PADDED: tl.constexpr,
    HEAD_DIM: tl.constexpr,
    HEAD_DIM_PADDED: tl.constexpr,
    PAGE_SIZE: tl.constexpr,
):
    seq = tl.program_id(0)
    kv_head = tl.program_id(1)
    seq_len = tl.load(seq_lens_ptr + seq)

    members = tl.arange(0, GROUP_PADDED)
    dims = tl.arange(0, HEAD_DIM_PADDED)
    slots = tl.arange(0, PAGE_SIZE)
    q_offsets = seq * stride_q_seq + (kv_head * GROUP + members)[:, None] * stride_q_head + dims[None, :]
    q_mask = (members[:, None] < GROUP) & (dims[None, :] < HEAD_DIM)
    q = tl.load(q_ptr + q_offsets, mask=q_mask, other=0.0)

    m_i = tl.full([GROUP_PADDED], float("-inf"), dtype=tl.float32)
    l_i = tl.zeros([GROUP_PADDED], dtype=tl.float32)
    acc = tl.zeros([GROUP_PADDED, HEAD_DIM_PADDED], dtype=tl.float32)
    for i in range(0, tl.cdiv(seq_len, PAGE_SIZE)):
        page = tl.load(block_tables_ptr + seq * stride_table + i).to(tl.int64)
        live = i * PAGE_SIZE + slots < seq_len
        kv_offsets = (
            page * stride_cache_page
            + kv_head * stride_cache_head
            + slots[:, None] * stride_cache_slot
            + dims[None, :]
        )
        kv_mask = live[:, None] & (dims[None, :] < HEAD_DIM)
        k = tl.load(k_cache_ptr + kv_offsets, mask=kv_mask, other=0.0)
        v = tl.load(v_cache_ptr + kv_offsets, mask=kv_mask, other=0.0)

        scores = tl.where(live[None, :], tl.dot(q, tl.trans(k)) * scale, float("-inf"))
        m_new = tl.maximum(m_i, tl.max(scores, axis=1))
        p = tl.exp(scores - m_new[:, None])
        alpha = tl.exp(m_i - m_new)
        l_i = l_i * alpha + tl.sum(p, axis=1)
        acc = acc * alpha[:, None]
        acc += tl.dot(p.to(v.dtype), v)
        m_i = m_new

    tl.store(out_ptr + q_offsets, acc / l_i[:, None], mask=q_mask)


def paged_attention(
    out: torch.Tensor,
    query: torch.Tensor,
    key_cache: torch.Tensor,
    value_cache: torch.Tensor,
    block_tables: torch.Tensor,
    seq_lens: torch.Tensor,
    scale: float,
) -> None:
    """The caches are (pages, page_size, kv_heads, head_dim); query and out are (seqs, heads, head_dim)."""
    num_seqs, num_heads, head_dim = query.shape
    _, page_size, num_kv_heads, _ = key_cache.shape
    assert query.is_cuda, "paged attention needs CUDA tensors"
    assert out.stride() == query.stride() and key_cache.stride() == value_cache.stride()
    group = num_heads // num_kv_heads
    paged_attention_kernel[(num_seqs, num_kv_heads)](
        out,
        query,
        key_cache,
        value_cache,
        block_tables,
        seq_lens,
        scale,
        query.stride(0),
        query.stride(1),
        key_cache.stride(0),
        key_cache.stride(1),
        key_cache.stride(2),
        block_tables.stride(0),
        GROUP=group,
        GROUP_PADDED=max(16, triton.next_power_of_2(group)),
        HEAD_DIM=head_dim,
        HEAD_DIM_PADDED=triton.next_power_of_2(head_dim),
        PAGE_SIZE=page_size,
    )
