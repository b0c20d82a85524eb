import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """2-D convolution, group norm, tanh, HardSwish, a residual sum and a log-sum-exp over channels."""

    def __init__(self, in_channels, out_channels, kernel_size, num_groups):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.group_norm = nn.GroupNorm(num_groups, out_channels)

    def forward(self, x):
        x = self.conv(x)
        skip = x
        x = self.group_norm(x)
        x = torch.tanh(x)
        x = F.hardswish(x)
        x = skip + x
        return torch.logsumexp(x, dim=1, keepdim=True)


batch_size = 128
height, width = 128, 128
in_channels = 8
out_channels = 64
kernel_size = 3
num_groups = 16


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, num_groups]
