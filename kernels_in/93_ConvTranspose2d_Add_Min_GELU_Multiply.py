import torch
import torch.nn as nn
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def add_minimum_fwd(x_ptr, out_ptr, size, add_value, XBLOCK: tl.constexpr):
    index = tl.program_id(0).to(tl.int64) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < size
    u = tl.load(x_ptr + index, mask=inside, other=0.0).to(tl.float32)
    u = u + add_value
    u = tl.minimum(u, 0.0)
    tl.store(out_ptr + index, u, mask=inside)


@triton.jit
def gelu_scale_fwd(x_ptr, out_ptr, size, multiply_value, XBLOCK: tl.constexpr):
    index = tl.program_id(0).to(tl.int64) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < size
    u = tl.load(x_ptr + index, mask=inside, other=0.0).to(tl.float32)
    u = 0.5 * u * (1.0 + tl.erf(u * 0.7071067811865476))
    u = u * multiply_value
    tl.store(out_ptr + index, u, mask=inside)


def run(x, conv_weight, conv_bias, stride, add_value, multiply_value):
    conv_out = F.conv_transpose2d(x, conv_weight, conv_bias, stride=stride).contiguous()

    h = torch.empty_like(conv_out)
    add_minimum_fwd[(triton.cdiv(conv_out.numel(), 1024),)](
        conv_out, h, conv_out.numel(), add_value, XBLOCK=1024
    )

    out = torch.empty_like(h)
    gelu_scale_fwd[(triton.cdiv(h.numel(), 1024),)](h, out, h.numel(), multiply_value, XBLOCK=1024)
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, stride, add_value, multiply_value):
        super().__init__()
        self.conv_transpose = nn.ConvTranspose2d(in_channels, out_channels, kernel_size, stride=stride)
        self.stride = stride
        self.add_value = add_value
        self.multiply_value = multiply_value

    def forward(self, x):
        return run(
            x,
            self.conv_transpose.weight,
            self.conv_transpose.bias,
            self.stride,
            self.add_value,
            self.multiply_value,
        )


batch_size = 128
height, width = 64, 64
in_channels = 64
out_channels = 128
kernel_size = 4
stride = 2
add_value = 0.5
multiply_value = 2.0


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, add_value, multiply_value]
