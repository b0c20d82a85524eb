import torch
import torch.nn as nn


class Model(nn.Module):
    """2-D transposed convolution, batch norm, tanh, max pooling and group norm."""

    def __init__(self, in_channels, out_channels, kernel_size, stride, padding, num_groups):
        super().__init__()
        self.conv_transpose = nn.ConvTranspose2d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding
        )
        self.batch_norm = nn.BatchNorm2d(out_channels)
        self.max_pool = nn.MaxPool2d(kernel_size=2)
        self.group_norm = nn.GroupNorm(num_groups, out_channels)

    def forward(self, x):
        x = self.conv_transpose(x)
        x = self.batch_norm(x)
        x = torch.tanh(x)
        x = self.max_pool(x)
        return self.group_norm(x)


batch_size = 512
height, width = 32, 32
in_channels = 64
out_channels = 128
kernel_size = 5
stride = 1
padding = 1
num_groups = 8


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding, num_groups]
