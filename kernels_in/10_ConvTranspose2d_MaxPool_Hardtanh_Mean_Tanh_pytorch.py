import torch
import torch.nn as nn


class Model(nn.Module):
    """2-D transposed convolution, max pooling, Hardtanh, a spatial mean and tanh."""

    def __init__(
        self,
        in_channels,
        out_channels,
        kernel_size,
        stride,
        padding,
        pool_kernel_size,
        hardtanh_min,
        hardtanh_max,
    ):
        super().__init__()
        self.conv_transpose = nn.ConvTranspose2d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding
        )
        self.max_pool = nn.MaxPool2d(kernel_size=pool_kernel_size)
        self.hardtanh = nn.Hardtanh(min_val=hardtanh_min, max_val=hardtanh_max)

    def forward(self, x):
        x = self.conv_transpose(x)
        x = self.max_pool(x)
        x = self.hardtanh(x)
        x = torch.mean(x, dim=(2, 3), keepdim=True)
        return torch.tanh(x)


batch_size = 128
height, width = 256, 256
in_channels = 64
out_channels = 64
kernel_size = 3
stride = 1
padding = 1
pool_kernel_size = 2
hardtanh_min = -1.0
hardtanh_max = 1.0


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [
        in_channels,
        out_channels,
        kernel_size,
        stride,
        padding,
        pool_kernel_size,
        hardtanh_min,
        hardtanh_max,
    ]
