import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _scale_leaky_relu_gelu_fwd(
    src, multiplier_ptr, planes, channels, spatial, PLANES: tl.constexpr, TILE: tl.constexpr
):
    plane = tl.program_id(0).to(tl.int64) * PLANES + tl.arange(0, PLANES)
    pos = tl.program_id(1) * TILE + tl.arange(0, TILE)
    idx = plane[:, None] * spatial + pos[None, :]
    ok = (plane < planes)[:, None] & (pos < spatial)[None, :]
    ch = (plane % channels)[:, None]
    z = tl.load(src + idx, mask=ok, other=0.0).to(tl.float32)
    multiplier = tl.load(multiplier_ptr + ch).to(tl.float32)
    z = z * multiplier
    z = tl.where(z >= 0, z, z * 0.01)
    z = 0.5 * z * (1.0 + tl.erf(z * 0.7071067811865476))
    tl.store(src + idx, z, mask=ok)


def scale_leaky_relu_gelu_(x, multiplier):
    planes = x.shape[0] * x.shape[1]
    spatial = x.numel() // planes
    grid = (triton.cdiv(planes, 4), triton.cdiv(spatial, 512))
    _scale_leaky_relu_gelu_fwd[grid](x, multiplier, planes, x.shape[1], spatial, PLANES=4, TILE=512)
    return x


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, multiplier_shape):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.multiplier = nn.Parameter(torch.randn(multiplier_shape))

    def forward(self, x):
        x = self.conv(x).contiguous()
        return scale_leaky_relu_gelu_(x, self.multiplier)


batch_size = 64
height, width = 256, 256
in_channels = 64
out_channels = 64
kernel_size = 3
multiplier_shape = (64, 1, 1)


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, multiplier_shape]
