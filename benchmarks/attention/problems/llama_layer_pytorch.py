import torch
import torch.nn as nn
import torch.nn.functional as F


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
        k, v = (each.repeat_interleave(self.heads // self.kv_heads, dim=1) for each in (k, v))
        context = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.project(context.transpose(1, 2).reshape(batch, length, -1))
        normed = self.mlp_norm(x)
        return x + self.down(F.silu(self.gate(normed)) * self.up(normed))
