import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def tanh(x):
    decay = tl.exp(-2.0 * tl.abs(x))
    return tl.where(x < 0, -1.0, 1.0) * (1.0 - decay) / (1.0 + decay)


@triton.jit
def max_pool2d_kernel(src, dst, total, H, W, OH, OW, POOL: tl.constexpr, TILE: tl.constexpr):
    idx = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    ok = idx < total
    ow = idx % OW
    oh = idx // OW % OH
    plane = idx // (OW * OH)
    corner = (plane * H + oh * POOL) * W + ow * POOL
    best = tl.full((TILE,), float("-inf"), tl.float32)
    for kh in tl.static_range(POOL):
        for kw in tl.static_range(POOL):
            z = tl.load(src + corner + kh * W + kw, mask=ok, other=0.0).to(tl.float32)
            best = tl.maximum(best, z)
    tl.store(dst + idx, best, mask=ok)


@triton.jit
def hardtanh_kernel(src, total, hardtanh_min, hardtanh_max, TILE: tl.constexpr):
    idx = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    ok = idx < total
    z = tl.load(src + idx, mask=ok, other=0.0).to(tl.float32)
    z = tl.minimum(tl.maximum(z, hardtanh_min), hardtanh_max)
    tl.store(src + idx, z, mask=ok)


@triton.jit
def spatial_mean_kernel(src, dst, rows, length, ROWS: tl.constexpr, TILE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    acc = tl.zeros((ROWS, TILE), dtype=tl.float32)
    for start in range(0, length, TILE):
        col = start + tl.arange(0, TILE)
        ok = (row < rows)[:, None] & (col < length)[None, :]
        z = tl.load(src + row[:, None] * length + col[None, :], mask=ok, other=0.0).to(tl.float32)
        acc += z
    tl.store(dst + row, tl.sum(acc, axis=1) / length, mask=row < rows)


@triton.jit
def tanh_kernel(src, total, TILE: tl.constexpr):
    idx = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    ok = idx < total
    z = tl.load(src + idx, mask=ok, other=0.0).to(tl.float32)
    z = tanh(z)
    tl.store(src + idx, z, mask=ok)


def max_pool2d(x, pool_kernel_size):
    batch, channels, in_h, in_w = x.shape
    out_h, out_w = in_h // pool_kernel_size, in_w // pool_kernel_size
    out = torch.empty((batch, channels, out_h, out_w), device=x.device, dtype=x.dtype)
    max_pool2d_kernel[(triton.cdiv(out.numel(), 1024),)](
        x, out, out.numel(), in_h, in_w, out_h, out_w, POOL=pool_kernel_size, TILE=1024
    )
    return out


def hardtanh_(x, hardtanh_min, hardtanh_max):
    hardtanh_kernel[(triton.cdiv(x.numel(), 1024),)](x, x.numel(), hardtanh_min, hardtanh_max, TILE=1024)
    return x


def spatial_mean(x):
    rows = x.shape[0] * x.shape[1]
    length = x.numel() // rows
    out = torch.empty((*x.shape[:2], 1, 1), device=x.device, dtype=x.dtype)
    spatial_mean_kernel[(triton.cdiv(rows, 4),)](x, out, rows, length, ROWS=4, TILE=512)
    return out


def tanh_(x):
    tanh_kernel[(triton.cdiv(x.numel(), 1024),)](x, x.numel(), TILE=1024)
    return x


class Model(nn.Module):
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
        self.deconv = nn.ConvTranspose2d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding
        )
        self.pool_kernel_size = pool_kernel_size
        self.hardtanh_min = hardtanh_min
        self.hardtanh_max = hardtanh_max

    def forward(self, x):
        assert x.is_cuda
        x = self.deconv(x).contiguous()
        x = max_pool2d(x, self.pool_kernel_size)
        x = hardtanh_(x, self.hardtanh_min, self.hardtanh_max)
        x = spatial_mean(x)
        return tanh_(x)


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
