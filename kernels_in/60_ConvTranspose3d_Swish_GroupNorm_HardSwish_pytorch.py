import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """3-D transposed convolution, Swish, group norm and HardSwish."""

    def __init__(self, in_channels, out_channels, kernel_size, stride, padding, num_groups):
        super().__init__()
        self.conv_transpose = nn.ConvTranspose3d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding
        )
        self.group_norm = nn.GroupNorm(num_groups, out_channels)

    def forward(self, x):
        x = self.conv_transpose(x)
        x = torch.sigmoid(x) * x
        x = self.group_norm(x)
        return F.hardswish(x)


batch_size = 128
depth, height, width = 16, 32, 32
in_channels = 3
out_channels = 16
kernel_size = 3
stride = 2
padding = 1
num_groups = 4


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding, num_groups]
