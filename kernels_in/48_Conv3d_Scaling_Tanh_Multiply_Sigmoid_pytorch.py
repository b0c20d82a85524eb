import torch
import torch.nn as nn


class Model(nn.Module):
    """3-D convolution, a scale, tanh, a scale and sigmoid."""

    def __init__(self, in_channels, out_channels, kernel_size, scale_shape, multiplier_shape):
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size)
        self.scale = nn.Parameter(torch.randn(scale_shape))
        self.multiplier = nn.Parameter(torch.randn(multiplier_shape))

    def forward(self, x):
        x = self.conv(x)
        x = x * self.scale
        x = torch.tanh(x)
        x = x * self.multiplier
        return torch.sigmoid(x)


batch_size = 128
depth, height, width = 16, 64, 64
in_channels = 3
out_channels = 16
kernel_size = 3
scale_shape = (16, 1, 1, 1)
multiplier_shape = (16, 1, 1, 1)


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, scale_shape, multiplier_shape]
