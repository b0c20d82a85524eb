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
    """A BERT encoder layer with a BigBird mask."""

    def __init__(self, hidden, heads, length):
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(hidden, hidden)
        self.key = nn.Linear(hidden, hidden)
        self.value = nn.Linear(hidden, hidden)
        self.project = nn.Linear(hidden, hidden)
        self.attention_norm = nn.LayerNorm(hidden, eps=1e-12)
        self.up = nn.Linear(hidden, 4 * hidden)
        self.down = nn.Linear(4 * hidden, hidden)
        self.output_norm = nn.LayerNorm(hidden, eps=1e-12)
        self.register_buffer("mask", bigbird_mask(length))

    def forward(self, x):
        batch, length, hidden = x.shape
        q, k, v = (
            layer(x).view(batch, length, self.heads, -1).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        scores = q @ k.transpose(-1, -2) / math.sqrt(q.shape[-1])
        context = scores.masked_fill(~self.mask, float("-inf")).softmax(-1) @ v
        x = self.attention_norm(x + self.project(context.transpose(1, 2).reshape(batch, length, hidden)))
        return self.output_norm(x + self.down(F.gelu(self.up(x))))
