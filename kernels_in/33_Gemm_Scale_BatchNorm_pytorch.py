import torch
import torch.nn as nn


class Model(nn.Module):
    """Linear layer, a learnt scale and batch norm."""

    def __init__(self, in_features, out_features, scale_shape):
        super().__init__()
        self.gemm = nn.Linear(in_features, out_features)
        self.scale = nn.Parameter(torch.randn(scale_shape))
        self.bn = nn.BatchNorm1d(out_features)

    def forward(self, x):
        x = self.gemm(x)
        x = x * self.scale
        return self.bn(x)


batch_size = 1024
in_features = 8192
out_features = 8192
scale_shape = (8192,)


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features, scale_shape]
