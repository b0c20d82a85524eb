import math

import torch
import torch.nn as nn
import torch.nn.functional as F


def bigbird_mask(length):
    """A window, global tokens and a tenth of all blocks, each as wide as the length's square root."""
    width = int(length**0.5)
    position = torch.arange(length, device="cpu")
    row, column = position[:, None], position[None, :]
    count = length // width + 1
    blocks = torch.rand(count, count, generator=torch.Generator().manual_seed(0), device="cpu") < 0.1
    near = (row - column).abs() <= width
    return near | (row < width) | (column < width) | blocks[row // width, column // width]


class Model(nn.Module):
    """A GPT-2 block with the causal half of a BigBird mask."""

    def __init__(self, hidden, heads, length):
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(hidden)
        self.qkv = nn.Linear(hidden, 3 * hidden)
        self.project = nn.Linear(hidden, hidden)
        self.mlp_norm = nn.LayerNorm(hidden)
        self.up = nn.Linear(hidden, 4 * hidden)
        self.down = nn.Linear(4 * hidden, hidden)
        self.register_buffer("mask", bigbird_mask(length).tril())

    def forward(self, x):
        batch, length, hidden = x.shape
        q, k, v = (
            part.view(batch, length, self.heads, hidden // self.heads).transpose(1, 2)
            for part in self.qkv(self.attention_norm(x)).split(hidden, dim=2)
        )
        scores = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1)))
        scores = scores.masked_fill(self.mask[:length, :length] == 0, float("-inf"))
        context = F.softmax(scores, dim=-1) @ v
        x = x + self.project(context.transpose(1, 2).contiguous().view(batch, length, hidden))
        return x + self.down(F.gelu(self.up(self.mlp_norm(x)), approximate="tanh"))
