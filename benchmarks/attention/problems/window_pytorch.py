import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """Each query sees the keys within `width` places of it."""

    def __init__(self, width):
        super().__init__()
        self.width = width

    def forward(self, q, k, v):
        position = torch.arange(q.shape[2], device=q.device)
        row, column = position[:, None], position[None, :]
        mask = (row - column).abs() <= self.width
        return F.scaled_dot_product_attention(q, k, v, attn_mask=mask)
