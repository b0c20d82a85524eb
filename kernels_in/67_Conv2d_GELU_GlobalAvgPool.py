import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _gelu_fwd(x_ptr, n_elements, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(0).to(tl.int64) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    val = tl.load(x_ptr + offsets, mask=mask, other=0.0).to(tl.float32)
    val = 0.5 * val * (1.0 + tl.erf(val * 0.7071067811865476))
    tl.store(x_ptr + offsets, val, mask=mask)


@triton.jit
def _global_avg_pool_fwd(x_ptr, out_ptr, rows, length, ROWS: tl.constexpr, BLOCK_SIZE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    acc = tl.zeros((ROWS, BLOCK_SIZE), dtype=tl.float32)
    for start in range(0, length, BLOCK_SIZE):
        col = start + tl.arange(0, BLOCK_SIZE)
        mask = (row < rows)[:, None] & (col < length)[None, :]
        val = tl.load(x_ptr + row[:, None] * length + col[None, :], mask=mask, other=0.0).to(tl.float32)
        acc += val
    tl.store(out_ptr + row, tl.sum(acc, axis=1) / length, mask=row < rows)


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)

    def forward(self, x):
        if not x.is_cuda:
            raise RuntimeError("expected a CUDA tensor")
        conv_out = self.conv(x).contiguous()

        _gelu_fwd[(triton.cdiv(conv_out.numel(), 4096),)](conv_out, conv_out.numel(), BLOCK_SIZE=4096)

        rows = conv_out.shape[0] * conv_out.shape[1]
        length = conv_out.numel() // rows
        out = torch.empty(conv_out.shape[:2], device=conv_out.device, dtype=conv_out.dtype)
        _global_avg_pool_fwd[(triton.cdiv(rows, 4),)](conv_out, out, rows, length, ROWS=4, BLOCK_SIZE=512)
        return out


batch_size = 128
height, width = 256, 256
in_channels = 8
out_channels = 64
kernel_size = 3


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size]
