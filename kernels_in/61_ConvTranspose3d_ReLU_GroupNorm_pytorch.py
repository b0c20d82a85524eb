import torch
import torch.nn as nn


class Model(nn.Module):
    """3-D transposed convolution, ReLU and group norm."""

    def __init__(self, in_channels, out_channels, kernel_size, num_groups):
        super().__init__()
        self.conv_transpose = nn.ConvTranspose3d(in_channels, out_channels, kernel_size, bias=False)
        self.group_norm = nn.GroupNorm(num_groups, out_channels)

    def forward(self, x):
        x = self.conv_transpose(x)
        x = torch.relu(x)
        return self.group_norm(x)


batch_size = 16
depth, height, width = 32, 32, 32
in_channels = 64
out_channels = 128
kernel_size = 3
num_groups = 8


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, num_groups]
