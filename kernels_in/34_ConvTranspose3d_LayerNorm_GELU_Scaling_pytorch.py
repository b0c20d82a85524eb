import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """3-D transposed convolution, layer norm over the width, GELU and a scale."""

    def __init__(self, in_channels, out_channels, kernel_size, stride, padding, norm_width, scaling_factor):
        super().__init__()
        self.conv_transpose = nn.ConvTranspose3d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding
        )
        self.layer_norm = nn.LayerNorm(norm_width)
        self.scaling_factor = scaling_factor

    def forward(self, x):
        x = self.conv_transpose(x)
        x = self.layer_norm(x)
        x = F.gelu(x)
        return x * self.scaling_factor


batch_size = 32
depth, height, width = 16, 32, 32
in_channels = 32
out_channels = 64
kernel_size = 4
stride = 2
padding = 1
norm_width = 64
scaling_factor = 1.0


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding, norm_width, scaling_factor]
