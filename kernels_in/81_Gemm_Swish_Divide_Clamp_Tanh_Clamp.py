import torch
import torch.nn as nn
import triton.language as tl
from triton import cdiv, jit


@jit
def linear_forward(
    inputs,
    weights,
    biases,
    outputs,
    height,
    width,
    depth,
    TILE_H: tl.constexpr,
    TILE_W: tl.constexpr,
    TILE_D: tl.constexpr,
):
    ys = tl.program_id(0) * TILE_H + tl.arange(0, TILE_H)
    xs = tl.program_id(1) * TILE_W + tl.arange(0, TILE_W)
    zs = tl.arange(0, TILE_D)
    left = inputs + ys[:, None] * depth + zs[None, :]
    right = weights + zs[:, None] + xs[None, :] * depth

    tile = tl.zeros((TILE_H, TILE_W), dtype=tl.float32)
    for z in range(0, depth, TILE_D):
        left_values = tl.load(left, mask=(ys[:, None] < height) & (zs[None, :] < depth - z), other=0.0)
        right_values = tl.load(right, mask=(zs[:, None] < depth - z) & (xs[None, :] < width), other=0.0)
        tile = tl.dot(left_values, right_values, tile, out_dtype=tl.float32)
        left = left + TILE_D
        right = right + TILE_D

    tile = tile + tl.load(biases + xs, mask=xs < width, other=0.0)[None, :]
    inside = (ys[:, None] < height) & (xs[None, :] < width)
    tl.store(outputs + ys[:, None] * width + xs[None, :], tile, mask=inside)


@jit
def swish_halve(source, target, length, SPAN: tl.constexpr):
    at = tl.program_id(0) * SPAN + tl.arange(0, SPAN)
    value = tl.load(source + at, mask=at < length, other=0.0).to(tl.float32)
    tl.store(target + at, value * tl.sigmoid(value) / 2.0, mask=at < length)


@jit
def clamp_tanh_clamp(source, target, length, SPAN: tl.constexpr):
    at = tl.program_id(0) * SPAN + tl.arange(0, SPAN)
    value = tl.load(source + at, mask=at < length, other=0.0).to(tl.float32)
    value = tl.clamp(value, -1.0, 1.0)
    # the clamp keeps this exponential small
    value = (tl.exp(2.0 * value) - 1.0) / (tl.exp(2.0 * value) + 1.0)
    tl.store(target + at, tl.clamp(value, -1.0, 1.0), mask=at < length)


class Model(nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.gemm = nn.Linear(in_features, out_features)

    @torch.no_grad()
    def forward(self, x):
        assert x.is_cuda, "CUDA only"
        x = x.contiguous()
        height, depth = x.shape
        width = self.gemm.out_features
        length = height * width

        first = torch.empty(height, width, dtype=x.dtype, device=x.device)
        second = torch.empty_like(first)
        third = torch.empty_like(first)
        linear_forward[cdiv(height, 64), cdiv(width, 128)](
            x, self.gemm.weight, self.gemm.bias, first, height, width, depth, TILE_H=64, TILE_W=128, TILE_D=32
        )
        swish_halve[(cdiv(length, 1024),)](first, second, length, SPAN=1024)
        clamp_tanh_clamp[(cdiv(length, 1024),)](second, third, length, SPAN=1024)
        return third


batch_size = 1024
in_features = 8192
out_features = 8192


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features]
