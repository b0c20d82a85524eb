import torch
import torch.nn as nn


class Model(nn.Module):
    """Average pooling, 3-D transposed convolution, a clamp, spatial softmax and a scale."""

    def __init__(
        self,
        in_channels,
        out_channels,
        kernel_size,
        stride,
        padding,
        output_padding,
        pool_kernel_size,
        clamp_min,
        clamp_max,
        scale_shape,
    ):
        super().__init__()
        self.avg_pool = nn.AvgPool3d(kernel_size=pool_kernel_size)
        self.conv_transpose = nn.ConvTranspose3d(
            in_channels,
            out_channels,
            kernel_size,
            stride=stride,
            padding=padding,
            output_padding=output_padding,
        )
        self.clamp_min = clamp_min
        self.clamp_max = clamp_max
        self.scale = nn.Parameter(torch.randn(scale_shape))

    def forward(self, x):
        x = self.avg_pool(x)
        x = self.conv_transpose(x)
        x = torch.clamp(x, min=self.clamp_min, max=self.clamp_max)
        b, c, d, h, w = x.shape
        x = torch.softmax(x.view(b, c, -1), dim=2)
        x = x.view(b, c, d, h, w)
        return x * self.scale


batch_size = 32
depth, height, width = 32, 64, 64
in_channels = 32
out_channels = 64
kernel_size = 3
stride = 2
padding = 1
output_padding = 1
pool_kernel_size = 2
clamp_min = 0.0
clamp_max = 1.0
scale_shape = (1, 64, 1, 1, 1)


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [
        in_channels,
        out_channels,
        kernel_size,
        stride,
        padding,
        output_padding,
        pool_kernel_size,
        clamp_min,
        clamp_max,
        scale_shape,
    ]
