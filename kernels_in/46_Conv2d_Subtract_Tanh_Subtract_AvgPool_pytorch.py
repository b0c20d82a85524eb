import torch
import torch.nn as nn


class Model(nn.Module):
    """2-D convolution, a subtraction, tanh, a subtraction and average pooling."""

    def __init__(
        self, in_channels, out_channels, kernel_size, subtract1_value, subtract2_value, pool_kernel_size
    ):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.subtract1_value = subtract1_value
        self.subtract2_value = subtract2_value
        self.avg_pool = nn.AvgPool2d(kernel_size=pool_kernel_size)

    def forward(self, x):
        x = self.conv(x)
        x = x - self.subtract1_value
        x = torch.tanh(x)
        x = x - self.subtract2_value
        return self.avg_pool(x)


batch_size = 128
height, width = 128, 128
in_channels = 64
out_channels = 128
kernel_size = 3
subtract1_value = 0.5
subtract2_value = 0.2
pool_kernel_size = 2


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, subtract1_value, subtract2_value, pool_kernel_size]
