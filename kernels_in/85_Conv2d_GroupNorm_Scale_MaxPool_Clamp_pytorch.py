import torch
import torch.nn as nn


class Model(nn.Module):
    """2-D convolution, group norm, a scale, max pooling and a clamp."""

    def __init__(
        self,
        in_channels,
        out_channels,
        kernel_size,
        num_groups,
        scale_shape,
        pool_kernel_size,
        clamp_min,
        clamp_max,
    ):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.group_norm = nn.GroupNorm(num_groups, out_channels)
        self.scale = nn.Parameter(torch.randn(scale_shape))
        self.max_pool = nn.MaxPool2d(kernel_size=pool_kernel_size)
        self.clamp_min = clamp_min
        self.clamp_max = clamp_max

    def forward(self, x):
        x = self.conv(x)
        x = self.group_norm(x)
        x = x * self.scale
        x = self.max_pool(x)
        return torch.clamp(x, min=self.clamp_min, max=self.clamp_max)


batch_size = 128
height, width = 128, 128
in_channels = 8
out_channels = 64
kernel_size = 3
num_groups = 16
scale_shape = (64, 1, 1)
pool_kernel_size = 4
clamp_min = 0.0
clamp_max = 1.0


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [
        in_channels,
        out_channels,
        kernel_size,
        num_groups,
        scale_shape,
        pool_kernel_size,
        clamp_min,
        clamp_max,
    ]
