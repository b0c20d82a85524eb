import torch


class Model(torch.nn.Module):
    """The signs cancel, so the one output is often near zero."""

    def forward(self, x, y):
        return ((x - y) * (x - y).abs()).mean()
