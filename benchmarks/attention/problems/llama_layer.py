import torch
import torch.nn as nn
import torch.nn.functional as F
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


class RMSNorm(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(hidden))

    def forward(self, x):
        wide = x.float()
        return self.weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)).to(x.dtype)


def rotate(x, cos, sin):
    half = x.shape[-1] // 2
    return x * cos + torch.cat((-x[..., half:], x[..., :half]), dim=-1) * sin


class Model(nn.Module):
    """A LLaMA block: RMS norms, rotary positions, grouped queries and a gated MLP."""

    def __init__(self, hidden, inner, heads, kv_heads, length):
        super().__init__()
        self.heads, self.kv_heads = heads, kv_heads
        head = hidden // heads
        self.attention_norm = RMSNorm(hidden)
        self.query = nn.Linear(hidden, heads * head, bias=False)
        self.key = nn.Linear(hidden, kv_heads * head, bias=False)
        self.value = nn.Linear(hidden, kv_heads * head, bias=False)
        self.project = nn.Linear(heads * head, hidden, bias=False)
        self.mlp_norm = RMSNorm(hidden)
        self.gate = nn.Linear(hidden, inner, bias=False)
        self.up = nn.Linear(hidden, inner, bias=False)
        self.down = nn.Linear(inner, hidden, bias=False)
        pairs = torch.arange(head) % max(head // 2, 1)
        angles = torch.outer(torch.arange(length), 10000.0 ** (-2 * pairs / head))
        self.register_buffer("cos", angles.cos())
        self.register_buffer("sin", angles.sin())

    def forward(self, x):
        batch, length, _ = x.shape
        normed = self.attention_norm(x)
        q = self.query(normed).view(batch, length, self.heads, -1).transpose(1, 2)
        k = self.key(normed).view(batch, length, self.kv_heads, -1).transpose(1, 2)
        v = self.value(normed).view(batch, length, self.kv_heads, -1).transpose(1, 2)
        q, k = (rotate(each, self.cos[:length], self.sin[:length]) for each in (q, k))
        context = attention(q, k, v, True)
        x = x + self.project(context.transpose(1, 2).reshape(batch, length, -1))
        normed = self.mlp_norm(x)
        return x + self.down(F.silu(self.gate(normed)) * self.up(normed))
