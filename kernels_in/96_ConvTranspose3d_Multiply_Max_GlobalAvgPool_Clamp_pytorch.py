import torch
import torch.nn as nn


class Model(nn.Module):
    """3-D transposed convolution, a scale, max pooling, global average pooling and a clamp."""

    def __init__(self, in_channels, out_channels, kernel_size, stride, padding, scale, pool_kernel_size):
        super().__init__()
        self.conv_transpose = nn.ConvTranspose3d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding
        )
        self.scale = scale
        self.max_pool = nn.MaxPool3d(kernel_size=pool_kernel_size)
        self.global_pool = nn.AdaptiveAvgPool3d((1, 1, 1))

    def forward(self, x):
        x = self.conv_transpose(x)
        x = x * self.scale
        x = self.max_pool(x)
        x = self.global_pool(x)
        return torch.clamp(x, min=0.0, max=1.0)


batch_size = 128
depth, height, width = 16, 32, 32
in_channels = 3
out_channels = 16
kernel_size = 3
stride = 2
padding = 1
scale = 0.5
pool_kernel_size = 2


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding, scale, pool_kernel_size]
