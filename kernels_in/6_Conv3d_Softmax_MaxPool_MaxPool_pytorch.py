import torch
import torch.nn as nn


class Model(nn.Module):
    """3-D convolution, channel softmax, max pooling and max pooling."""

    def __init__(self, in_channels, out_channels, kernel_size, pool_kernel_size):
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size)
        self.max_pool = nn.MaxPool3d(kernel_size=pool_kernel_size)
        self.max_pool2 = nn.MaxPool3d(kernel_size=pool_kernel_size)

    def forward(self, x):
        x = self.conv(x)
        x = torch.softmax(x, dim=1)
        x = self.max_pool(x)
        return self.max_pool2(x)


batch_size = 128
depth, height, width = 16, 32, 32
in_channels = 3
out_channels = 16
kernel_size = 3
pool_kernel_size = 2


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, pool_kernel_size]
