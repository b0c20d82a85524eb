import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def attention_kernel(
    q_ptr, k_ptr, v_ptr, out_ptr, queries, keys, group, scale, CAUSAL: tl.constexpr,
    HEAD: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
):  # fmt: skip
    tile = tl.program_id(0)
    head = tl.program_id(1).to(tl.int64)
    rows = tile * BLOCK_M + tl.arange(0, BLOCK_M)
    dims = tl.arange(0, BLOCK_D)
    q_offsets = head * queries * HEAD + rows[:, None] * HEAD + dims[None, :]
    q_mask = (rows[:, None] < queries) & (dims[None, :] < HEAD)
    q = tl.load(q_ptr + q_offsets, mask=q_mask, other=0.0)
    kv_start = head // group * keys * HEAD

    peak = tl.full([BLOCK_M], -1e30, tl.float32)
    total = tl.zeros([BLOCK_M], tl.float32)
    acc = tl.zeros([BLOCK_M, BLOCK_D], tl.float32)
    end = keys
    if CAUSAL:
        end = tl.minimum(keys, (tile + 1) * BLOCK_M)
    for start in range(0, end, BLOCK_N):
        cols = start + tl.arange(0, BLOCK_N)
        kv_offsets = kv_start + cols[:, None] * HEAD + dims[None, :]
        kv_mask = (cols[:, None] < keys) & (dims[None, :] < HEAD)
        k = tl.load(k_ptr + kv_offsets, mask=kv_mask, other=0.0)
        scores = tl.dot(q, tl.trans(k)) * scale
        scores = tl.where(cols[None, :] < keys, scores, float("-inf"))
        if CAUSAL:
            scores = tl.where(cols[None, :] <= rows[:, None], scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp(scores - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        total = total * decay + tl.sum(weights, 1)
        v = tl.load(v_ptr + kv_offsets, mask=kv_mask, other=0.0)
        acc = acc * decay[:, None] + tl.dot(weights.to(v.dtype), v)
        peak = new_peak
    tl.store(out_ptr + q_offsets, acc / total[:, None], mask=q_mask)


def attention(q, k, v, causal):
    q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
    batch, heads, queries, head = q.shape
    out = torch.empty_like(q)
    attention_kernel[(triton.cdiv(queries, 64), batch * heads)](
        q, k, v, out, queries, k.shape[2], heads // k.shape[1], head**-0.5, CAUSAL=causal,
        HEAD=head, BLOCK_D=max(triton.next_power_of_2(head), 16), BLOCK_M=64, BLOCK_N=32,
    )  # fmt: skip
    return out


class Model(nn.Module):
    """Attention, causal or not. Several query heads may share a key head."""

    def __init__(self, causal):
        super().__init__()
        self.causal = causal

    def forward(self, q, k, v):
        return attention(q, k, v, self.causal)
