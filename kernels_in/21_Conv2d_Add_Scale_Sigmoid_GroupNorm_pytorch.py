import torch
import torch.nn as nn


class Model(nn.Module):
    """2-D convolution, a bias, a scale, sigmoid and group norm."""

    def __init__(self, in_channels, out_channels, kernel_size, bias_shape, scale_shape, num_groups):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.bias = nn.Parameter(torch.randn(bias_shape))
        self.scale = nn.Parameter(torch.randn(scale_shape))
        self.group_norm = nn.GroupNorm(num_groups, out_channels)

    def forward(self, x):
        x = self.conv(x)
        x = x + self.bias
        x = x * self.scale
        x = torch.sigmoid(x)
        return self.group_norm(x)


batch_size = 128
height, width = 256, 256
in_channels = 8
out_channels = 32
kernel_size = 3
bias_shape = (32, 1, 1)
scale_shape = (32, 1, 1)
num_groups = 8


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, bias_shape, scale_shape, num_groups]
