import torch
import torch.nn as nn


class Model(nn.Module):
    """3-D convolution, a minimum over depth and channel softmax."""

    def __init__(self, in_channels, out_channels, kernel_size):
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size)

    def forward(self, x):
        x = self.conv(x)
        x = torch.min(x, dim=2).values
        return torch.softmax(x, dim=1)


batch_size = 128
depth, height, width = 24, 32, 32
in_channels = 3
out_channels = 24
kernel_size = 3


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size]
