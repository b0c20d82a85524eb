import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def add_term_kernel(x_ptr, y_ptr, out_ptr, count, BS: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BS + tl.arange(0, BS)
    valid = i < count
    a = tl.load(x_ptr + i, mask=valid, other=0.0).to(tl.float32)
    y = tl.load(y_ptr + i, mask=valid, other=0.0).to(tl.float32)
    a = a + y
    tl.store(out_ptr + i, a, mask=valid)


@triton.jit
def hardswish_kernel(x_ptr, out_ptr, count, BS: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BS + tl.arange(0, BS)
    valid = i < count
    a = tl.load(x_ptr + i, mask=valid, other=0.0).to(tl.float32)
    a = a * (a * tl.minimum(tl.maximum(a + 3.0, 0.0), 6.0) / 6.0)
    tl.store(out_ptr + i, a, mask=valid)


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, stride, padding, output_padding):
        super().__init__()
        self.deconv = nn.ConvTranspose3d(
            in_channels,
            out_channels,
            kernel_size,
            stride=stride,
            padding=padding,
            output_padding=output_padding,
        )

    def forward(self, x, y):
        conv_out = self.deconv(x).contiguous()

        act = torch.empty_like(conv_out)
        y = y.expand_as(conv_out).contiguous()
        add_term_kernel[(triton.cdiv(conv_out.numel(), 1024),)](conv_out, y, act, conv_out.numel(), BS=1024)

        out = torch.empty_like(act)
        hardswish_kernel[(triton.cdiv(act.numel(), 1024),)](act, out, act.numel(), BS=1024)
        return out


batch_size = 128
depth, height, width = 16, 16, 16
in_channels = 32
out_channels = 64
kernel_size = 3
stride = 2
padding = 1
output_padding = 1


def get_inputs():
    return [
        torch.rand(batch_size, in_channels, depth, height, width),
        torch.rand(batch_size, out_channels, depth * stride, height * stride, width * stride),
    ]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding, output_padding]
