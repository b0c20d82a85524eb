import torch
import torch.nn as nn


class Model(nn.Module):
    """3-D convolution, a division, max pooling, global average pooling, a bias and a sum over channels."""

    def __init__(self, in_channels, out_channels, kernel_size, divisor, pool_size, bias_shape):
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size)
        self.divisor = divisor
        self.max_pool = nn.MaxPool3d(kernel_size=pool_size)
        self.global_pool = nn.AdaptiveAvgPool3d((1, 1, 1))
        self.bias = nn.Parameter(torch.randn(bias_shape))

    def forward(self, x):
        x = self.conv(x)
        x = x / self.divisor
        x = self.max_pool(x)
        x = self.global_pool(x)
        x = x + self.bias
        return torch.sum(x, dim=1)


batch_size = 128
depth, height, width = 16, 64, 64
in_channels = 8
out_channels = 16
kernel_size = 3
divisor = 2.0
pool_size = 2
bias_shape = (16, 1, 1, 1)


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, divisor, pool_size, bias_shape]
