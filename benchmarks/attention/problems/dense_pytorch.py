import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """Attention, causal or not. Several query heads may share a key head."""

    def __init__(self, causal):
        super().__init__()
        self.causal = causal

    def forward(self, q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=self.causal, enable_gqa=True)
