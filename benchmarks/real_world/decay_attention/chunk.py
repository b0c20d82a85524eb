import torch
import triton
import triton.language as tl

from .cumsum import chunk_cumsum
from .utils import has_large_shared_memory, input_guard, safe_exp


@triton.jit
def chunk_decay_kernel(
    q,
    k,
    v,
    g,
    o,
    scale,
    T,
    K: tl.constexpr,
    V: tl.constexpr,
    BT: tl.constexpr,
    BK: tl.constexpr,
    BV: tl.constexpr,
):
    i_v, i_bh = tl.program_id(0), tl.program_id(1)
    p_q = tl.make_block_ptr(q + i_bh * T * K, (T, K), (K, 1), (0, 0), (BT, BK), (1, 0))
    p_k = tl.make_block_ptr(k + i_bh * T * K, (K, T), (1, K), (0, 0), (BK, BT), (0, 1))
    p_v = tl.make_block_ptr(v + i_bh * T * V, (T, V), (V, 1), (0, i_v * BV), (BT, BV), (1, 0))
    p_o = tl.make_block_ptr(o + i_bh * T * V, (T, V), (V, 1), (0, i_v * BV), (BT, BV), (1, 0))
    steps = tl.arange(0, BT)

    b_h = tl.zeros([BK, BV], dtype=tl.float32)
    for i_t in range(tl.cdiv(T, BT)):
        b_q = tl.load(p_q, boundary_check=(0, 1))
        b_k = tl.load(p_k, boundary_check=(0, 1))
        b_v = tl.load(p_v, boundary_check=(0, 1))
        b_g = tl.load(g + i_bh * T + i_t * BT + steps, mask=i_t * BT + steps < T, other=0.0)
        g_last = tl.load(g + i_bh * T + min(i_t * BT + BT, T) - 1)

        b_s = tl.dot(b_q, b_k) * safe_exp(b_g[:, None] - b_g[None, :])
        b_s = tl.where(steps[:, None] >= steps[None, :], b_s, 0)
        b_o = tl.dot(b_q, b_h.to(b_q.dtype)) * tl.exp(b_g)[:, None] + tl.dot(b_s.to(b_v.dtype), b_v)
        tl.store(p_o, (b_o * scale).to(p_o.dtype.element_ty), boundary_check=(0, 1))
        b_h = b_h * tl.exp(g_last) + tl.dot(b_k, (b_v * safe_exp(g_last - b_g)[:, None]).to(b_v.dtype))

        p_q = tl.advance(p_q, (BT, 0))
        p_k = tl.advance(p_k, (0, BT))
        p_v = tl.advance(p_v, (BT, 0))
        p_o = tl.advance(p_o, (BT, 0))


@input_guard
def chunk_decay_attention(q, k, v, g, chunk_size=64):
    """q, k and v are (B, H, T, D); g, of shape (B, H, T), is the log of each step's decay."""
    B, H, T, K, V = *q.shape, v.shape[-1]
    BK = max(16, triton.next_power_of_2(K))
    BV = 64 if has_large_shared_memory() else 32
    o = torch.empty_like(v)
    chunk_decay_kernel[(triton.cdiv(V, BV), B * H)](
        q,
        k,
        v,
        chunk_cumsum(g, chunk_size),
        o,
        K**-0.5,
        T,
        K=K,
        V=V,
        BT=chunk_size,
        BK=BK,
        BV=BV,
        num_warps=4,
        num_stages=2,
    )
    return o
