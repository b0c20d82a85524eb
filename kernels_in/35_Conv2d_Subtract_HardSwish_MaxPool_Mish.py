import torch
import torch.nn as nn
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def triton_subtract_hardswish(X, Out, size, subtract_value, XBLOCK: tl.constexpr):
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < size
    u = tl.load(X + index, mask=inside, other=0.0).to(tl.float32)
    u = u - subtract_value
    u = u * tl.minimum(tl.maximum(u + 3.0, 0.0), 6.0) / 6.0
    tl.store(Out + index, u, mask=inside)


@triton.jit
def triton_max_pool2d(X, Out, size, H, W, OH, OW, POOL: tl.constexpr, XBLOCK: tl.constexpr):
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < size
    ow = index % OW
    oh = index // OW % OH
    plane = index // (OW * OH)
    corner = (plane * H + oh * POOL) * W + ow * POOL
    best = tl.full((XBLOCK,), float("-inf"), tl.float32)
    for kh in range(POOL):
        for kw in range(POOL):
            u = tl.load(X + corner + kh * W + kw, mask=inside, other=0.0).to(tl.float32)
            best = tl.maximum(best, u)
    tl.store(Out + index, best, mask=inside)


@triton.jit
def triton_mish(X, Out, size, XBLOCK: tl.constexpr):
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < size
    u = tl.load(X + index, mask=inside, other=0.0).to(tl.float32)
    soft = tl.maximum(u, 0.0) + tl.log(1.0 + tl.exp(-tl.abs(u)))
    decay = tl.exp(-2.0 * tl.abs(soft))
    u = u * (tl.where(soft < 0, -1.0, 1.0) * (1.0 - decay) / (1.0 + decay))
    tl.store(Out + index, u, mask=inside)


def fused_forward(x, conv_weight, conv_bias, subtract_value, pool_kernel_size):
    assert x.is_cuda
    conv_out = F.conv2d(x, conv_weight, conv_bias).contiguous()

    h = torch.empty_like(conv_out)
    triton_subtract_hardswish[(triton.cdiv(conv_out.numel(), 1024),)](
        conv_out, h, conv_out.numel(), subtract_value, XBLOCK=1024
    )

    batch, channels, in_h, in_w = h.shape
    out_h, out_w = in_h // pool_kernel_size, in_w // pool_kernel_size
    pooled = torch.empty((batch, channels, out_h, out_w), device=h.device, dtype=h.dtype)
    triton_max_pool2d[(triton.cdiv(pooled.numel(), 1024),)](
        h, pooled, pooled.numel(), in_h, in_w, out_h, out_w, POOL=pool_kernel_size, XBLOCK=1024
    )

    out = torch.empty_like(pooled)
    triton_mish[(triton.cdiv(pooled.numel(), 1024),)](pooled, out, pooled.numel(), XBLOCK=1024)
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, subtract_value, pool_kernel_size):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.subtract_value = subtract_value
        self.pool_kernel_size = pool_kernel_size

    def forward(self, x):
        return fused_forward(x, self.conv.weight, self.conv.bias, self.subtract_value, self.pool_kernel_size)


batch_size = 128
height, width = 128, 128
in_channels = 64
out_channels = 128
kernel_size = 3
subtract_value = 0.5
pool_kernel_size = 2


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, subtract_value, pool_kernel_size]
