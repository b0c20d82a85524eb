import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """3-D transposed convolution, leaky ReLU, a scale, leaky ReLU and max pooling."""

    def __init__(
        self, in_channels, out_channels, kernel_size, stride, padding, output_padding, multiplier_shape
    ):
        super().__init__()
        self.conv_transpose = nn.ConvTranspose3d(
            in_channels,
            out_channels,
            kernel_size,
            stride=stride,
            padding=padding,
            output_padding=output_padding,
        )
        self.multiplier = nn.Parameter(torch.randn(multiplier_shape))
        self.max_pool = nn.MaxPool3d(kernel_size=2)

    def forward(self, x):
        x = self.conv_transpose(x)
        x = F.leaky_relu(x, negative_slope=0.2)
        x = x * self.multiplier
        x = F.leaky_relu(x, negative_slope=0.2)
        return self.max_pool(x)


batch_size = 16
depth, height, width = 16, 32, 32
in_channels = 16
out_channels = 32
kernel_size = 3
stride = 2
padding = 1
output_padding = 1
multiplier_shape = (32, 1, 1, 1)


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding, output_padding, multiplier_shape]
