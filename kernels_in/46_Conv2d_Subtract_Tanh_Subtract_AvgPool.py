import torch
import torch.nn as nn
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def _tanh(x):
    decay = tl.exp(-2.0 * tl.abs(x))
    return tl.where(x < 0, -1.0, 1.0) * (1.0 - decay) / (1.0 + decay)


@triton.jit
def _apply_subtract_fwd(src, dst, total, subtract1_value, TILE: tl.constexpr):
    idx = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = idx < total
    z = tl.load(src + idx, mask=ok, other=0.0).to(tl.float32)
    z = z - subtract1_value
    tl.store(dst + idx, z, mask=ok)


@triton.jit
def _tanh_fwd(src, dst, total, TILE: tl.constexpr):
    idx = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = idx < total
    z = tl.load(src + idx, mask=ok, other=0.0).to(tl.float32)
    z = _tanh(z)
    tl.store(dst + idx, z, mask=ok)


@triton.jit
def _apply_subtract2_fwd(src, dst, total, subtract2_value, TILE: tl.constexpr):
    idx = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = idx < total
    z = tl.load(src + idx, mask=ok, other=0.0).to(tl.float32)
    z = z - subtract2_value
    tl.store(dst + idx, z, mask=ok)


@triton.jit
def _avg_pool2d_fwd(src, dst, total, H, W, OH, OW, POOL: tl.constexpr, TILE: tl.constexpr):
    idx = tl.program_id(0) * TILE + tl.arange(0, TILE)
    ok = idx < total
    ow = idx % OW
    oh = idx // OW % OH
    plane = idx // (OW * OH)
    corner = (plane * H + oh * POOL) * W + ow * POOL
    acc = tl.zeros((TILE,), dtype=tl.float32)
    for kh in range(POOL):
        for kw in range(POOL):
            z = tl.load(src + corner + kh * W + kw, mask=ok, other=0.0).to(tl.float32)
            acc += z
    tl.store(dst + idx, acc / (POOL * POOL), mask=ok)


class Model(nn.Module):
    def __init__(
        self, in_channels, out_channels, kernel_size, subtract1_value, subtract2_value, pool_kernel_size
    ):
        super().__init__()
        bound = (in_channels * kernel_size**2) ** -0.5
        shape = (out_channels, in_channels, kernel_size, kernel_size)
        self.conv_weight = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.conv_bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound))
        self.subtract1_value = subtract1_value
        self.subtract2_value = subtract2_value
        self.pool_kernel_size = pool_kernel_size

    def forward(self, x):
        assert x.is_cuda
        conv_out = F.conv2d(x, self.conv_weight, self.conv_bias).contiguous()

        h = torch.empty_like(conv_out)
        _apply_subtract_fwd[(triton.cdiv(conv_out.numel(), 4096),)](
            conv_out, h, conv_out.numel(), self.subtract1_value, TILE=4096
        )

        h2 = torch.empty_like(h)
        _tanh_fwd[(triton.cdiv(h.numel(), 4096),)](h, h2, h.numel(), TILE=4096)

        h3 = torch.empty_like(h2)
        _apply_subtract2_fwd[(triton.cdiv(h2.numel(), 4096),)](
            h2, h3, h2.numel(), self.subtract2_value, TILE=4096
        )

        batch, channels, in_h, in_w = h3.shape
        out_h, out_w = in_h // self.pool_kernel_size, in_w // self.pool_kernel_size
        out = torch.empty((batch, channels, out_h, out_w), device="cuda", dtype=h3.dtype)
        _avg_pool2d_fwd[(triton.cdiv(out.numel(), 512),)](
            h3, out, out.numel(), in_h, in_w, out_h, out_w, POOL=self.pool_kernel_size, TILE=512
        )
        return out


batch_size = 128
height, width = 128, 128
in_channels = 64
out_channels = 128
kernel_size = 3
subtract1_value = 0.5
subtract2_value = 0.2
pool_kernel_size = 2


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, subtract1_value, subtract2_value, pool_kernel_size]
