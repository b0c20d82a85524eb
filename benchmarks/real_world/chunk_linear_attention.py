"""Causal linear attention in chunks: one kernel carries the state along, another reads it out."""

import torch
import triton
import triton.language as tl


@triton.heuristics(
    {
        "USE_INITIAL_STATE": lambda args: args["h0"] is not None,
        "STORE_FINAL_STATE": lambda args: args["ht"] is not None,
    }
)
@triton.jit(do_not_specialize=["T"])
def chunk_state_kernel(
    k,
    v,
    h,
    h0,
    ht,
    T,
    K: tl.constexpr,
    V: tl.constexpr,
    BT: tl.constexpr,
    BK: tl.constexpr,
    BV: tl.constexpr,
    USE_INITIAL_STATE: tl.constexpr,
    STORE_FINAL_STATE: tl.constexpr,
):
    i_k, i_v, i_bh = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    NT = tl.cdiv(T, BT)

    b_h = tl.zeros([BK, BV], dtype=tl.float32)
    if USE_INITIAL_STATE:
        p_h0 = tl.make_block_ptr(h0 + i_bh * K * V, (K, V), (V, 1), (i_k * BK, i_v * BV), (BK, BV), (1, 0))
        b_h = tl.load(p_h0, boundary_check=(0, 1), padding_option="zero").to(tl.float32)

    for i_t in range(NT):
        p_k = tl.make_block_ptr(k + i_bh * T * K, (K, T), (1, K), (i_k * BK, i_t * BT), (BK, BT), (0, 1))
        p_v = tl.make_block_ptr(v + i_bh * T * V, (T, V), (V, 1), (i_t * BT, i_v * BV), (BT, BV), (1, 0))
        p_h = tl.make_block_ptr(
            h + (i_bh * NT + i_t) * K * V, (K, V), (V, 1), (i_k * BK, i_v * BV), (BK, BV), (1, 0)
        )
        tl.store(p_h, b_h.to(p_h.dtype.element_ty), boundary_check=(0, 1))
        b_k = tl.load(p_k, boundary_check=(0, 1))
        b_v = tl.load(p_v, boundary_check=(0, 1))
        b_h += tl.dot(b_k, b_v, allow_tf32=False)

    if STORE_FINAL_STATE:
        p_ht = tl.make_block_ptr(ht + i_bh * K * V, (K, V), (V, 1), (i_k * BK, i_v * BV), (BK, BV), (1, 0))
        tl.store(p_ht, b_h.to(p_ht.dtype.element_ty), boundary_check=(0, 1))


@triton.autotune(configs=[triton.Config({}, num_warps=warps) for warps in (2, 4, 8)], key=["BT", "BK", "BV"])
@triton.jit(do_not_specialize=["T"])
def chunk_output_kernel(
    q,
    k,
    v,
    h,
    o,
    scale,
    T,
    K: tl.constexpr,
    V: tl.constexpr,
    BT: tl.constexpr,
    BK: tl.constexpr,
    BV: tl.constexpr,
):
    i_v, i_t, i_bh = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    NT = tl.cdiv(T, BT)

    b_o = tl.zeros([BT, BV], dtype=tl.float32)
    b_s = tl.zeros([BT, BT], dtype=tl.float32)
    for i_k in range(tl.cdiv(K, BK)):
        p_q = tl.make_block_ptr(q + i_bh * T * K, (T, K), (K, 1), (i_t * BT, i_k * BK), (BT, BK), (1, 0))
        p_k = tl.make_block_ptr(k + i_bh * T * K, (K, T), (1, K), (i_k * BK, i_t * BT), (BK, BT), (0, 1))
        p_h = tl.make_block_ptr(
            h + (i_bh * NT + i_t) * K * V, (K, V), (V, 1), (i_k * BK, i_v * BV), (BK, BV), (1, 0)
        )
        b_q = tl.load(p_q, boundary_check=(0, 1))
        b_o += tl.dot(b_q, tl.load(p_h, boundary_check=(0, 1)), allow_tf32=False)
        b_s += tl.dot(b_q, tl.load(p_k, boundary_check=(0, 1)), allow_tf32=False)

    steps = tl.arange(0, BT)
    b_s = tl.where(steps[:, None] >= steps[None, :], b_s, 0)
    p_v = tl.make_block_ptr(v + i_bh * T * V, (T, V), (V, 1), (i_t * BT, i_v * BV), (BT, BV), (1, 0))
    p_o = tl.make_block_ptr(o + i_bh * T * V, (T, V), (V, 1), (i_t * BT, i_v * BV), (BT, BV), (1, 0))
    b_v = tl.load(p_v, boundary_check=(0, 1))
    b_o = (b_o + tl.dot(b_s.to(b_v.dtype), b_v, allow_tf32=False)) * scale
    tl.store(p_o, b_o.to(p_o.dtype.element_ty), boundary_check=(0, 1))


def chunk_linear_attention(q, k, v, scale=None, initial_state=None, output_final_state=False):
    q, k, v = (x.contiguous() for x in (q, k, v))
    B, H, T, K, V = *q.shape, v.shape[-1]
    BT = 64
    BK, BV = min(64, triton.next_power_of_2(K)), min(64, triton.next_power_of_2(V))
    NT, NK, NV = triton.cdiv(T, BT), triton.cdiv(K, BK), triton.cdiv(V, BV)
    if scale is None:
        scale = K**-0.5

    h = q.new_empty(B, H, NT, K, V)
    final_state = q.new_empty(B, H, K, V, dtype=torch.float32) if output_final_state else None
    chunk_state_kernel[(NK, NV, B * H)](
        k,
        v,
        h,
        initial_state,
        final_state,
        T,
        K=K,
        V=V,
        BT=BT,
        BK=BK,
        BV=BV,
        num_warps=4 if BK == 64 else 2,
        num_stages=1,
    )
    o = torch.empty_like(v)
    chunk_output_kernel[(NV, NT, B * H)](q, k, v, h, o, scale, T, K=K, V=V, BT=BT, BK=BK, BV=BV)
    return o, final_state


def test_chunk_linear_attention():
    results = {}

    q, k = torch.randn(2, 1, 2, 75, 24, device="cuda")
    v = torch.randn(1, 2, 75, 40, device="cuda")
    state = torch.randn(1, 2, 24, 40, device="cuda")
    results["with_state"] = chunk_linear_attention(q, k, v, initial_state=state, output_final_state=True)

    q, k, v = (torch.randn(2, 8, 2048, 128, device="cuda", dtype=torch.float16) / 4 for _ in range(3))
    results["long"] = chunk_linear_attention(q, k, v)[0]
    return results


results = test_chunk_linear_attention()
