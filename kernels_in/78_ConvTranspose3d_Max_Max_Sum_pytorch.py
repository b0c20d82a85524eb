import torch
import torch.nn as nn


class Model(nn.Module):
    """3-D transposed convolution, max pooling, max pooling and a sum over channels."""

    def __init__(self, in_channels, out_channels, kernel_size, stride, padding):
        super().__init__()
        self.conv_transpose = nn.ConvTranspose3d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding
        )
        self.max_pool = nn.MaxPool3d(kernel_size=2)
        self.max_pool2 = nn.MaxPool3d(kernel_size=3)

    def forward(self, x):
        x = self.conv_transpose(x)
        x = self.max_pool(x)
        x = self.max_pool2(x)
        return torch.sum(x, dim=1, keepdim=True)


batch_size = 16
depth, height, width = 32, 32, 32
in_channels = 32
out_channels = 64
kernel_size = 5
stride = 2
padding = 2


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding]
