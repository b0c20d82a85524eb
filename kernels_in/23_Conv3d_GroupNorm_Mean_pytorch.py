import torch
import torch.nn as nn


class Model(nn.Module):
    """3-D convolution, group norm and the mean of each sample."""

    def __init__(self, in_channels, out_channels, kernel_size, num_groups):
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size)
        self.group_norm = nn.GroupNorm(num_groups, out_channels)

    def forward(self, x):
        x = self.conv(x)
        x = self.group_norm(x)
        return torch.mean(x, dim=[1, 2, 3, 4])


batch_size = 128
depth, height, width = 24, 32, 32
in_channels = 3
out_channels = 24
kernel_size = 3
num_groups = 8


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, num_groups]
