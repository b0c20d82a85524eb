import torch
import torch.nn as nn
import torch.nn.functional as F


def random_blocks(length, width):
    count = -(-length // width)
    return torch.rand(count, count, generator=torch.Generator().manual_seed(0), device="cpu") < 0.1


class Model(nn.Module):
    """A window, global tokens, and a tenth of all blocks at random."""

    def __init__(self, length, width):
        super().__init__()
        self.width = width
        self.register_buffer("blocks", random_blocks(length, width))

    def forward(self, q, k, v):
        position = torch.arange(q.shape[2], device=q.device)
        row, column = position[:, None], position[None, :]
        mask = ((row - column).abs() <= self.width) | (row < self.width) | (column < self.width)
        chosen = self.blocks.repeat_interleave(self.width, 0).repeat_interleave(self.width, 1)
        mask = mask | chosen[: q.shape[2], : q.shape[2]]
        return F.scaled_dot_product_attention(q, k, v, attn_mask=mask)
