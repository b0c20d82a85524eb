import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def triton_clamp_divide(x_ptr, out_ptr, total, min_value, divisor, TILE: tl.constexpr):
    idx = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    ok = idx < total
    z = tl.load(x_ptr + idx, mask=ok, other=0.0).to(tl.float32)
    z = tl.maximum(z, min_value)
    z = z / divisor
    tl.store(out_ptr + idx, z, mask=ok)


def clamp_divide(x, min_value, divisor):
    out = torch.empty_like(x)
    triton_clamp_divide[lambda meta: (triton.cdiv(x.numel(), meta["TILE"]),)](
        x, out, x.numel(), min_value, divisor, TILE=1024
    )
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, stride, padding, min_value, divisor):
        super().__init__()
        self.conv_transpose = nn.ConvTranspose3d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding
        )
        self.min_value = min_value
        self.divisor = divisor

    def forward(self, x):
        if not x.is_cuda:
            raise RuntimeError("expected a CUDA tensor")
        x = self.conv_transpose(x).contiguous()
        return clamp_divide(x, self.min_value, self.divisor)


batch_size = 16
depth, height, width = 24, 48, 48
in_channels = 64
out_channels = 128
kernel_size = 3
stride = 2
padding = 1
min_value = -1.0
divisor = 2.0


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding, min_value, divisor]
