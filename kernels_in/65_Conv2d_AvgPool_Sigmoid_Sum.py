import torch
import torch.nn as nn
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def _avg_pool2d_fwd(p_x, p_out, n_elements, H, W, OH, OW, POOL: tl.constexpr, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(0).to(tl.int64) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    ow = offsets % OW
    oh = offsets // OW % OH
    plane = offsets // (OW * OH)
    corner = (plane * H + oh * POOL) * W + ow * POOL
    acc = tl.zeros((BLOCK_SIZE,), dtype=tl.float32)
    for kh in range(POOL):
        for kw in range(POOL):
            val = tl.load(p_x + corner + kh * W + kw, mask=mask, other=0.0).to(tl.float32)
            acc += val
    tl.store(p_out + offsets, acc / (POOL * POOL), mask=mask)


@triton.jit
def _sigmoid_fwd(p_x, p_out, n_elements, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(0).to(tl.int64) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    val = tl.load(p_x + offsets, mask=mask, other=0.0).to(tl.float32)
    val = tl.sigmoid(val)
    tl.store(p_out + offsets, val, mask=mask)


@triton.jit
def _sample_sum_fwd(p_x, p_out, length, BLOCK_SIZE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    acc = tl.zeros((BLOCK_SIZE,), dtype=tl.float32)
    for chunk in range(tl.cdiv(length, BLOCK_SIZE)):
        col = chunk * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
        mask = col < length
        val = tl.load(p_x + row * length + col, mask=mask, other=0.0).to(tl.float32)
        acc += val
    tl.store(p_out + row, tl.sum(acc, axis=0))


def kernel_function(x, conv_weight, conv_bias, pool_kernel_size):
    assert x.is_cuda
    conv_out = F.conv2d(x, conv_weight, conv_bias).contiguous()

    batch, channels, in_h, in_w = conv_out.shape
    out_h, out_w = in_h // pool_kernel_size, in_w // pool_kernel_size
    pooled = torch.empty((batch, channels, out_h, out_w), device=conv_out.device, dtype=conv_out.dtype)
    _avg_pool2d_fwd[(triton.cdiv(pooled.numel(), 512),)](
        conv_out, pooled, pooled.numel(), in_h, in_w, out_h, out_w, POOL=pool_kernel_size, BLOCK_SIZE=512
    )

    h = torch.empty_like(pooled)
    _sigmoid_fwd[(triton.cdiv(pooled.numel(), 1024),)](pooled, h, pooled.numel(), BLOCK_SIZE=1024)

    rows = h.shape[0]
    length = h.numel() // rows
    out = torch.empty((rows,), device=h.device, dtype=h.dtype)
    _sample_sum_fwd[(rows,)](h, out, length, BLOCK_SIZE=2048)
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, pool_kernel_size):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.pool_kernel_size = pool_kernel_size

    def forward(self, x):
        return kernel_function(x, self.conv.weight, self.conv.bias, self.pool_kernel_size)


batch_size = 128
height, width = 384, 384
in_channels = 8
out_channels = 64
kernel_size = 3
pool_kernel_size = 4


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, pool_kernel_size]
