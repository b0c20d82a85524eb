"""The gated delta rule, token by token, with the L2 norm that its keys go through first."""

import torch
import triton
import triton.language as tl


@triton.autotune(configs=[triton.Config({}, num_warps=warps) for warps in [1, 2, 4, 8, 16, 32]], key=["D"])
@triton.jit
def l2norm_kernel(x, y, D, eps, BD: tl.constexpr):
    i_t = tl.program_id(0)
    x += i_t * D
    y += i_t * D
    cols = tl.arange(0, BD)
    b_x = tl.load(x + cols, mask=cols < D, other=0.0).to(tl.float32)
    b_y = b_x / tl.sqrt(tl.sum(b_x * b_x, axis=0) + eps)
    tl.store(y + cols, b_y, mask=cols < D)


@triton.heuristics({"USE_INITIAL_STATE": lambda args: args["h0"] is not None})
@triton.jit
def delta_rule_kernel(
    q,
    k,
    v,
    g,
    beta,
    o,
    h0,
    ht,
    scale,
    T,
    H: tl.constexpr,
    K: tl.constexpr,
    V: tl.constexpr,
    BK: tl.constexpr,
    BV: tl.constexpr,
    USE_INITIAL_STATE: tl.constexpr,
):
    i_v, i_bh = tl.program_id(0), tl.program_id(1)
    first = i_bh // H * T * H + i_bh % H
    o_k = tl.arange(0, BK)
    o_v = i_v * BV + tl.arange(0, BV)
    p_q, p_k = q + first * K + o_k, k + first * K + o_k
    p_v, p_o = v + first * V + o_v, o + first * V + o_v
    mask_k, mask_v = o_k < K, o_v < V
    mask_h = mask_k[:, None] & mask_v[None, :]
    o_h = i_bh * K * V + o_k[:, None] * V + o_v[None, :]

    b_h = tl.zeros([BK, BV], dtype=tl.float32)
    if USE_INITIAL_STATE:
        b_h += tl.load(h0 + o_h, mask=mask_h, other=0).to(tl.float32)
    for t in range(0, T):
        b_q = tl.load(p_q, mask=mask_k, other=0).to(tl.float32) * scale
        b_k = tl.load(p_k, mask=mask_k, other=0).to(tl.float32)
        b_v = tl.load(p_v, mask=mask_v, other=0).to(tl.float32)
        b_h *= tl.exp(tl.load(g + first + t * H).to(tl.float32))
        b_v = (b_v - tl.sum(b_h * b_k[:, None], 0)) * tl.load(beta + first + t * H).to(tl.float32)
        b_h += b_k[:, None] * b_v[None, :]
        tl.store(p_o, tl.sum(b_h * b_q[:, None], 0).to(p_o.dtype.element_ty), mask=mask_v)
        p_q += H * K
        p_k += H * K
        p_v += H * V
        p_o += H * V
    tl.store(ht + o_h, b_h, mask=mask_h)


def l2norm(x, eps=1e-6):
    D = x.shape[-1]
    y = torch.empty_like(x)
    with torch.cuda.device(x.device.index):
        l2norm_kernel[(x.numel() // D,)](x, y, D, eps, BD=triton.next_power_of_2(D))
    return y


def gated_delta_rule(q, k, v, g, beta, initial_state=None):
    """q and k are (B, T, H, K), v is (B, T, H, V); the log decay g and the rate beta are (B, T, H)."""
    q, k = l2norm(q.contiguous()), l2norm(k.contiguous())
    B, T, H, K, V = *k.shape, v.shape[-1]
    BK, BV = triton.next_power_of_2(K), min(triton.next_power_of_2(V), 8)
    o = torch.empty_like(v)
    final_state = q.new_empty(B, H, K, V, dtype=torch.float32)
    delta_rule_kernel[(triton.cdiv(V, BV), B * H)](
        q,
        k,
        v,
        g,
        beta,
        o,
        initial_state,
        final_state,
        K**-0.5,
        T,
        H=H,
        K=K,
        V=V,
        BK=BK,
        BV=BV,
        num_warps=1,
        num_stages=3,
    )
    return o, final_state


def test_gated_delta_rule():
    results = {}
    for B, T, H, K, V, resumes in [(1, 7, 2, 20, 12, True), (8, 256, 16, 128, 128, False)]:
        q, k = (torch.randn(B, T, H, K, device="cuda", dtype=torch.float16) for _ in range(2))
        v = torch.randn(B, T, H, V, device="cuda", dtype=torch.float16)
        g = torch.nn.functional.logsigmoid(torch.randn(B, T, H, device="cuda"))
        beta = torch.rand(B, T, H, device="cuda")
        state = torch.randn(B, H, K, V, device="cuda") if resumes else None
        results[f"T_{T}"] = gated_delta_rule(q, k, v, g, beta, state)
    return results


results = test_gated_delta_rule()
