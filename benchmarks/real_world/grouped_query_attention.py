"""Forward attention with shared KV heads, on block pointers. Only diagonal blocks are masked."""

import torch
import triton
import triton.language as tl


def is_hopper():
    return torch.cuda.is_available() and torch.cuda.get_device_capability() >= (9, 0)


@triton.jit
def _attend(
    acc,
    l_i,
    m_i,
    q,
    K_block_ptr,
    V_block_ptr,
    offs_m,
    lo,
    hi,
    qk_scale,
    BLOCK_N: tl.constexpr,
    DIAGONAL: tl.constexpr,
):
    K_block_ptr = tl.advance(K_block_ptr, (0, lo))
    V_block_ptr = tl.advance(V_block_ptr, (lo, 0))
    for start_n in range(lo, hi, BLOCK_N):
        k = tl.load(K_block_ptr, boundary_check=(1,), padding_option="zero")
        qk = tl.dot(q, k) * qk_scale
        if DIAGONAL:
            qk = tl.where(offs_m[:, None] >= start_n + tl.arange(0, BLOCK_N)[None, :], qk, -1.0e6)
        m_new = tl.maximum(m_i, tl.max(qk, 1))
        p = tl.math.exp2(qk - m_new[:, None])
        alpha = tl.math.exp2(m_i - m_new)
        l_i = l_i * alpha + tl.sum(p, 1)
        v = tl.load(V_block_ptr, boundary_check=(0,), padding_option="zero")
        acc = tl.dot(p.to(tl.float16), v, acc * alpha[:, None])
        m_i = m_new
        K_block_ptr = tl.advance(K_block_ptr, (0, BLOCK_N))
        V_block_ptr = tl.advance(V_block_ptr, (BLOCK_N, 0))
    return acc, l_i, m_i


@triton.jit
def _gqa_fwd(
    Q,
    K,
    V,
    Out,
    sm_scale,
    stride_qz,
    stride_qh,
    stride_qm,
    stride_qd,
    stride_kz,
    stride_kh,
    stride_kn,
    stride_kd,
    stride_vz,
    stride_vh,
    stride_vn,
    stride_vd,
    stride_oz,
    stride_oh,
    stride_om,
    stride_od,
    H,
    GROUP,
    N_CTX,
    HEAD_DIM: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
):
    start_m = tl.program_id(0)
    off_z = (tl.program_id(1) // H).to(tl.int64)
    off_h = (tl.program_id(1) % H).to(tl.int64)
    Q_block_ptr = tl.make_block_ptr(
        base=Q + off_z * stride_qz + off_h * stride_qh,
        shape=(N_CTX, HEAD_DIM),
        strides=(stride_qm, stride_qd),
        offsets=(start_m * BLOCK_M, 0),
        block_shape=(BLOCK_M, HEAD_DIM),
        order=(1, 0),
    )
    K_block_ptr = tl.make_block_ptr(
        base=K + off_z * stride_kz + (off_h // GROUP) * stride_kh,
        shape=(HEAD_DIM, N_CTX),
        strides=(stride_kd, stride_kn),
        offsets=(0, 0),
        block_shape=(HEAD_DIM, BLOCK_N),
        order=(0, 1),
    )
    V_block_ptr = tl.make_block_ptr(
        base=V + off_z * stride_vz + (off_h // GROUP) * stride_vh,
        shape=(N_CTX, HEAD_DIM),
        strides=(stride_vn, stride_vd),
        offsets=(0, 0),
        block_shape=(BLOCK_N, HEAD_DIM),
        order=(1, 0),
    )
    O_block_ptr = tl.make_block_ptr(
        base=Out + off_z * stride_oz + off_h * stride_oh,
        shape=(N_CTX, HEAD_DIM),
        strides=(stride_om, stride_od),
        offsets=(start_m * BLOCK_M, 0),
        block_shape=(BLOCK_M, HEAD_DIM),
        order=(1, 0),
    )
    offs_m = start_m * BLOCK_M + tl.arange(0, BLOCK_M)
    m_i = tl.full([BLOCK_M], float("-inf"), dtype=tl.float32)
    l_i = tl.zeros([BLOCK_M], dtype=tl.float32)
    acc = tl.zeros([BLOCK_M, HEAD_DIM], dtype=tl.float32)
    qk_scale = sm_scale * 1.44269504
    q = tl.load(Q_block_ptr, boundary_check=(0,), padding_option="zero")

    diagonal = start_m * BLOCK_M
    acc, l_i, m_i = _attend(
        acc, l_i, m_i, q, K_block_ptr, V_block_ptr, offs_m, 0, diagonal, qk_scale, BLOCK_N, False
    )
    acc, l_i, m_i = _attend(
        acc,
        l_i,
        m_i,
        q,
        K_block_ptr,
        V_block_ptr,
        offs_m,
        diagonal,
        diagonal + BLOCK_M,
        qk_scale,
        BLOCK_N,
        True,
    )
    tl.store(O_block_ptr, (acc / l_i[:, None]).to(Out.type.element_ty), boundary_check=(0,))


def causal_attention(q, k, v, sm_scale):
    Z, H, N_CTX, HEAD_DIM = q.shape
    assert H % k.shape[1] == 0 and k.shape == v.shape
    out = torch.empty_like(q)
    BLOCK_M, BLOCK_N = 128, 64
    _gqa_fwd[(triton.cdiv(N_CTX, BLOCK_M), Z * H, 1)](
        q,
        k,
        v,
        out,
        sm_scale,
        *q.stride(),
        *k.stride(),
        *v.stride(),
        *out.stride(),
        H,
        H // k.shape[1],
        N_CTX,
        HEAD_DIM=HEAD_DIM,
        BLOCK_M=BLOCK_M,
        BLOCK_N=BLOCK_N,
        num_warps=8,
        num_stages=3 if is_hopper() else 2,
        maxnreg=168,
    )
    return out


def test_causal_attention():
    results = {}
    for batch, heads, kv_heads, seqlen, dim in [(1, 2, 1, 141, 32), (1, 32, 8, 2048, 128)]:
        # As a model has them: sequence first, then viewed by head.
        q, k, v = (
            torch.randn(batch, seqlen, n, dim, dtype=torch.float16, device="cuda").transpose(1, 2)
            for n in (heads, kv_heads, kv_heads)
        )
        results[f"seqlen_{seqlen}"] = causal_attention(q, k, v, dim**-0.5)
    return results


results = test_causal_attention()
