import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _relu_leaky_relu_gelu_kernel(p_x, p_out, total, TILE: tl.constexpr):
    idx = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = idx < total
    z = tl.load(p_x + idx, mask=ok, other=0.0).to(tl.float32)
    z = tl.maximum(z, 0.0)
    z = tl.where(z >= 0, z, z * 0.01)
    z = 0.5 * z * (1.0 + tl.erf(z * 0.7071067811865476))
    tl.store(p_out + idx, z, mask=ok)


@triton.jit
def _sigmoid_bias_kernel(
    p_x, p_bias, p_out, planes, channels, spatial, PLANES: tl.constexpr, TILE: tl.constexpr
):
    plane = tl.program_id(0) * PLANES + tl.arange(0, PLANES)
    pos = tl.program_id(1) * TILE + tl.arange(0, TILE)
    idx = plane[:, None] * spatial + pos[None, :]
    ok = (plane < planes)[:, None] & (pos < spatial)[None, :]
    ch = (plane % channels)[:, None]
    z = tl.load(p_x + idx, mask=ok, other=0.0).to(tl.float32)
    bias = tl.load(p_bias + ch).to(tl.float32)
    z = tl.sigmoid(z)
    z = z + bias
    tl.store(p_out + idx, z, mask=ok)


def relu_leaky_relu_gelu(x):
    out = torch.empty_like(x)
    _relu_leaky_relu_gelu_kernel[lambda meta: (triton.cdiv(x.numel(), meta["TILE"]),)](
        x, out, x.numel(), TILE=2048
    )
    return out


def sigmoid_bias(x, bias):
    out = torch.empty_like(x)
    planes = x.shape[0] * x.shape[1]
    spatial = x.numel() // planes
    grid = (triton.cdiv(planes, 4), triton.cdiv(spatial, 512))
    _sigmoid_bias_kernel[grid](x, bias, out, planes, x.shape[1], spatial, PLANES=4, TILE=512)
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, bias_shape):
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size)
        self.bias = nn.Parameter(torch.randn(bias_shape))

    def forward(self, x):
        assert x.is_cuda
        x = self.conv(x).contiguous()
        x = relu_leaky_relu_gelu(x)
        return sigmoid_bias(x, self.bias)


batch_size = 64
depth, height, width = 32, 64, 64
in_channels = 8
out_channels = 32
kernel_size = 3
bias_shape = (32, 1, 1, 1)


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, bias_shape]
