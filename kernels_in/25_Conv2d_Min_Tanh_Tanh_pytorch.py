import torch
import torch.nn as nn


class Model(nn.Module):
    """2-D convolution, a minimum over channels, tanh and tanh."""

    def __init__(self, in_channels, out_channels, kernel_size):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)

    def forward(self, x):
        x = self.conv(x)
        x = torch.min(x, dim=1, keepdim=True).values
        x = torch.tanh(x)
        return torch.tanh(x)


batch_size = 128
height, width = 256, 256
in_channels = 16
out_channels = 64
kernel_size = 3


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size]
