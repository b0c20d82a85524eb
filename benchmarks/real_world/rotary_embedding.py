"""Rotary position embedding over groups of heads. The backward pass turns the other way."""

import torch
import triton
import triton.language as tl

HEADS_PER_PROGRAM = 4


@triton.heuristics({"BACKWARD": lambda args: bool(args["BACKWARD"])})
@triton.jit
def _rotate(
    Q,
    q_row_stride,
    cos,
    cos_row_stride,
    sin,
    sin_row_stride,
    seqlen,
    head_dim: tl.constexpr,
    n_heads: tl.constexpr,
    BACKWARD: tl.constexpr,
    GROUP: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
):
    token = tl.program_id(0)
    group = tl.program_id(1)
    half = head_dim // 2
    cols = tl.arange(0, BLOCK_SIZE)
    mask = cols < half

    c = tl.load(cos + (token % seqlen) * cos_row_stride + cols, mask=mask, other=0)
    s = tl.load(sin + (token % seqlen) * sin_row_stride + cols, mask=mask, other=0)
    if BACKWARD:
        s = -s

    first = group * GROUP
    for head in range(first, min(first + GROUP, n_heads)):
        low = token * q_row_stride + head * head_dim + cols
        q1 = tl.load(Q + low, mask=mask, other=0).to(s.dtype)
        q2 = tl.load(Q + low + half, mask=mask, other=0).to(s.dtype)
        tl.store(Q + low, q1 * c - q2 * s, mask=mask)
        tl.store(Q + low + half, q2 * c + q1 * s, mask=mask)


def rotate_(q, cos, sin, backward=False):
    """Rotates q, of shape (batch, seqlen, heads, head_dim), in place."""
    batch, seqlen, n_heads, head_dim = q.shape
    rows = q.view(batch * seqlen, n_heads * head_dim)
    with torch.cuda.device(q.device):
        _rotate[(batch * seqlen, triton.cdiv(n_heads, HEADS_PER_PROGRAM))](
            rows,
            rows.stride(0),
            cos,
            cos.stride(0),
            sin,
            sin.stride(0),
            seqlen,
            head_dim,
            n_heads,
            BACKWARD=backward,
            GROUP=HEADS_PER_PROGRAM,
            BLOCK_SIZE=triton.next_power_of_2(head_dim // 2),
            num_warps=4,
        )
    return q


class Rotary(torch.autograd.Function):
    @staticmethod
    def forward(ctx, q, cos, sin):
        ctx.cos, ctx.sin = cos, sin
        return rotate_(q.contiguous().clone(), cos, sin)

    @staticmethod
    def backward(ctx, dq):
        return rotate_(dq.contiguous().clone(), ctx.cos, ctx.sin, backward=True), None, None


def apply_rotary(q, k, cos, sin):
    return Rotary.apply(q, cos, sin), Rotary.apply(k, cos, sin)


def test_rotary():
    results = {}
    for batch, seqlen, heads, kv_heads, dim in [(2, 5, 6, 3, 24), (2, 1024, 32, 8, 128)]:
        q = torch.randn(batch, seqlen, heads, dim, device="cuda", dtype=torch.float16, requires_grad=True)
        k = torch.randn(batch, seqlen, kv_heads, dim, device="cuda", dtype=torch.float16, requires_grad=True)
        rates = 10000.0 ** (-torch.arange(0, dim, 2, device="cuda") / dim)
        angles = torch.arange(seqlen, device="cuda")[:, None] * rates
        q_out, k_out = apply_rotary(q, k, angles.cos(), angles.sin())
        torch.autograd.backward([q_out, k_out], [torch.randn_like(q), torch.randn_like(k)])
        results[f"seqlen_{seqlen}"] = (q_out, k_out, q.grad, k.grad)
    return results


results = test_rotary()
